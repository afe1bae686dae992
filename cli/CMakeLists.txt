memplan_folder_library(memplan_cli memplan_size_lists memplan_onnx_import memplan_planner memplan_measure memplan_triton
                       PRIVATE CLI11::CLI11 re2::re2 nlohmann_json::nlohmann_json pugixml::pugixml rapidjson::headers toml::headers)
target_compile_definitions(memplan_cli PRIVATE MEMPLAN_VERSION="${PROJECT_VERSION}")
memplan_embed(memplan_cli html/report.html html/report.css html/charts.js html/report.js)

add_executable(memplan main.cpp)
target_link_libraries(memplan PRIVATE memplan_cli)
set_target_properties(memplan PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS memplan)
