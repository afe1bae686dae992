# Runs at install time. Copies the shared libraries that `program` needs into the wheel, with their licences and those
# of `compiled_in`.
set(engine "${CMAKE_INSTALL_PREFIX}/memplan/engine")

# The C and C++ runtimes stay the system's: ONNX Runtime, which `validate` opens, may need newer ones than ours.
file(
  GET_RUNTIME_DEPENDENCIES
  EXECUTABLES "${program}"
  RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
foreach(library IN LISTS libraries)
  get_filename_component(soname "${library}" NAME)
  file(REAL_PATH "${library}" real)
  file(INSTALL "${real}" DESTINATION "${engine}/lib" RENAME "${soname}")
endforeach()

# Sets `result` to the copyright file of the Debian package that owns `path`, or to nothing.
function(find_copyright path result)
  file(REAL_PATH "${path}" real)
  string(REGEX REPLACE "^/usr/lib/" "/lib/" unmerged "${real}")
  execute_process(COMMAND dpkg-query --search "${real}" "${unmerged}" OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:, ]+" package "${owner}")
  set(${result} "" PARENT_SCOPE)
  if(package AND EXISTS "/usr/share/doc/${package}/copyright")
    set(${result} "/usr/share/doc/${package}/copyright" PARENT_SCOPE)
  endif()
endfunction()

foreach(path IN LISTS libraries compiled_in)
  find_copyright("${path}" copyright)
  if(NOT copyright)
    message(WARNING "No licence was found for ${path}. Add it before you pass this wheel on.")
    continue()
  endif()
  string(REGEX REPLACE "^/usr/share/doc/(.*)/copyright$" "\\1.txt" name "${copyright}")
  file(REAL_PATH "${copyright}" copyright)
  file(INSTALL "${copyright}" DESTINATION "${engine}/licenses" RENAME "${name}")
endforeach()
# Debian's files only refer to this text, which ONNX and LLVM are under.
if(EXISTS /usr/share/common-licenses/Apache-2.0)
  file(INSTALL /usr/share/common-licenses/Apache-2.0 DESTINATION "${engine}/licenses" RENAME Apache-2.0.txt)
endif()
