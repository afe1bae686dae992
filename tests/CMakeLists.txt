find_package(GTest REQUIRED)
find_library(ONNX_LIBRARY onnx REQUIRED)

# The tests spend their time in the libraries, and compile several times faster unoptimised.
add_compile_options(-O0)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(memplan_test_support STATIC ${support_sources})
target_link_libraries(memplan_test_support PUBLIC memplan_onnx_import GTest::gmock PRIVATE ${ONNX_LIBRARY} onnx::proto)
target_compile_definitions(memplan_test_support PRIVATE MEMPLAN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# One program for each folder, from tests/FOLDER/*.cpp.
foreach(folder core job size_lists onnx_import cost_models planner measure cli)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    add_executable(${folder}_test ${sources})
    memplan_unite_by_folder(${folder}_test ${sources})
    target_link_libraries(${folder}_test PRIVATE memplan_${folder} memplan_test_support GTest::gmock_main)
    add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  endif()
endforeach()

# Without libFuzzer its targets are still compiled, so that they are linted and cannot rot.
if(NOT MEMPLAN_FUZZ)
  file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
  add_library(fuzz_sources OBJECT ${fuzz_sources})
  target_link_libraries(fuzz_sources PRIVATE memplan_onnx_import onnx::proto)
endif()
