# -O3 compiles more slowly here and runs no faster.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

add_library(memplan_options INTERFACE)
target_include_directories(memplan_options INTERFACE ${PROJECT_SOURCE_DIR})
# Designated initializers leave fields at their defaults on purpose. GCC 12 sees faults in std::string and
# std::optional that are not there.
target_compile_options(
  memplan_options INTERFACE -Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${MEMPLAN_WERROR}>:-Werror>
                            "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-maybe-uninitialized>")
if(MEMPLAN_SANITIZE)
  target_compile_options(memplan_options INTERFACE -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(memplan_options INTERFACE -fsanitize=address,undefined)
endif()
if(MEMPLAN_FUZZ)
  target_compile_options(memplan_options INTERFACE -fsanitize=fuzzer-no-link)
  target_link_options(memplan_options INTERFACE -fsanitize=fuzzer-no-link)
endif()

# Names that are local to a file must then differ within its folder.
function(memplan_unite_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${MEMPLAN_UNITY} UNITY_BUILD_MODE GROUP)
  foreach(source ${ARGN})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# One static library from every source file in this folder and below; the arguments go to target_link_libraries.
function(memplan_folder_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(${name} STATIC ${sources})
  memplan_unite_by_folder(${name} ${sources})
  target_link_libraries(${name} PUBLIC memplan_options ${ARGN})
endfunction()

# Makes the text of each file a string literal, for `#include "NAME.inc"`.
function(memplan_embed target)
  foreach(source ${ARGN})
    cmake_path(GET source FILENAME name)
    file(READ ${source} content)
    file(CONFIGURE OUTPUT embedded/${name}.inc CONTENT "R\"embedded(@content@)embedded\"\n" @ONLY)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  endforeach()
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
endfunction()
