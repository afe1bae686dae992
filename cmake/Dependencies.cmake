find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(Protobuf REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(pugixml REQUIRED)
find_package(ZLIB REQUIRED)
if(NOT Protobuf_PROTOC_EXECUTABLE)
  message(FATAL_ERROR "protoc is missing; install protobuf-compiler")
endif()

# The packages below are found by their files: ONNX's and LLVM's own CMake files break on some distributions,
# and Z3 and RE2 have none there.
find_path(ONNX_INCLUDE_DIR onnx/onnx_pb.h REQUIRED)
find_library(ONNX_PROTO_LIBRARY onnx_proto REQUIRED)
add_library(onnx::proto INTERFACE IMPORTED)
target_include_directories(onnx::proto INTERFACE ${ONNX_INCLUDE_DIR})
target_compile_definitions(onnx::proto INTERFACE ONNX_NAMESPACE=onnx)
if(EXISTS ${ONNX_INCLUDE_DIR}/onnx/onnx-ml.pb.h)
  target_compile_definitions(onnx::proto INTERFACE ONNX_ML=1)
endif()
target_link_libraries(onnx::proto INTERFACE ${ONNX_PROTO_LIBRARY} protobuf::libprotobuf)

find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h REQUIRED)
add_library(rapidjson::headers INTERFACE IMPORTED)
target_include_directories(rapidjson::headers INTERFACE ${RAPIDJSON_INCLUDE_DIR})

find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
add_library(toml::headers INTERFACE IMPORTED)
target_include_directories(toml::headers INTERFACE ${TOML_INCLUDE_DIR})

find_path(Z3_INCLUDE_DIR z3.h PATH_SUFFIXES z3 REQUIRED)
find_library(Z3_LIBRARY z3 REQUIRED)
add_library(z3::z3 INTERFACE IMPORTED)
target_include_directories(z3::z3 INTERFACE ${Z3_INCLUDE_DIR})
target_link_libraries(z3::z3 INTERFACE ${Z3_LIBRARY})

find_path(RE2_INCLUDE_DIR re2/re2.h REQUIRED)
find_library(RE2_LIBRARY re2 REQUIRED)
add_library(re2::re2 INTERFACE IMPORTED)
target_include_directories(re2::re2 INTERFACE ${RE2_INCLUDE_DIR})
target_link_libraries(re2::re2 INTERFACE ${RE2_LIBRARY})

# LLVMSupport is linked statically: loading the shared LLVM slows every start.
file(GLOB llvm_prefixes /usr/lib/llvm-*)
find_library(LLVM_SUPPORT_LIBRARY libLLVMSupport.a HINTS ${llvm_prefixes} PATH_SUFFIXES lib REQUIRED)
cmake_path(GET LLVM_SUPPORT_LIBRARY PARENT_PATH llvm_lib_dir)
find_library(LLVM_DEMANGLE_LIBRARY libLLVMDemangle.a HINTS ${llvm_lib_dir} REQUIRED)
find_path(LLVM_INCLUDE_DIR llvm/ADT/SmallVector.h HINTS ${llvm_lib_dir}/../include REQUIRED)
find_library(TERMINFO_LIBRARY tinfo)
add_library(llvm::support INTERFACE IMPORTED)
target_include_directories(llvm::support INTERFACE ${LLVM_INCLUDE_DIR})
target_link_libraries(llvm::support INTERFACE ${LLVM_SUPPORT_LIBRARY} ${LLVM_DEMANGLE_LIBRARY} Threads::Threads
                                              ${CMAKE_DL_LIBS} $<$<BOOL:${TERMINFO_LIBRARY}>:${TERMINFO_LIBRARY}>)
