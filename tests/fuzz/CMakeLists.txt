add_executable(fuzz_importer fuzz_importer.cpp mutate_model.cpp)
target_link_libraries(fuzz_importer PRIVATE memplan_onnx_import memplan_cost_models onnx::proto -fsanitize=fuzzer)

add_executable(fuzz_flags fuzz_flags.cpp)
target_link_libraries(fuzz_flags PRIVATE memplan_onnx_import memplan_cost_models onnx::proto -fsanitize=fuzzer)

add_executable(fuzz_evidence fuzz_evidence.cpp)
target_link_libraries(fuzz_evidence PRIVATE memplan_measure -fsanitize=fuzzer)

add_executable(fuzz_size_lists fuzz_size_lists.cpp)
target_link_libraries(fuzz_size_lists PRIVATE memplan_size_lists -fsanitize=fuzzer)

add_executable(fuzz_triton fuzz_triton.cpp)
target_link_libraries(fuzz_triton PRIVATE memplan_triton memplan_cost_models -fsanitize=fuzzer)

add_executable(fuzz_language fuzz_language.cpp)
target_link_libraries(fuzz_language PRIVATE memplan_cli -fsanitize=fuzzer)
