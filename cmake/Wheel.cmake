# The wheel's copy of the program, as the install component "wheel":
#   memplan/engine/bin/memplan, memplan/engine/lib/*.so*, memplan/engine/licenses/*
add_executable(memplan_wheel EXCLUDE_FROM_ALL cli/main.cpp)
target_link_libraries(memplan_wheel PRIVATE memplan_cli)
set_target_properties(memplan_wheel PROPERTIES OUTPUT_NAME memplan RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/wheel
                                               BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../lib")
# RPATH, unlike RUNPATH, also serves the bundled libraries' own dependencies.
target_link_options(memplan_wheel PRIVATE LINKER:--disable-new-dtags LINKER:--as-needed)
install(TARGETS memplan_wheel DESTINATION memplan/engine/bin COMPONENT wheel EXCLUDE_FROM_ALL)

# One file of each library that is compiled into the program, to find its licence by.
set(compiled_in ${LLVM_SUPPORT_LIBRARY} ${RAPIDJSON_INCLUDE_DIR}/rapidjson/reader.h ${CLI11_DIR} ${nlohmann_json_DIR}
                ${TOML_INCLUDE_DIR}/toml++/toml.h)
install(
  CODE "set(program \"$<TARGET_FILE:memplan_wheel>\")
        set(compiled_in \"${compiled_in}\")
        include(\"${PROJECT_SOURCE_DIR}/cmake/BundleLibraries.cmake\")"
  COMPONENT wheel EXCLUDE_FROM_ALL)
