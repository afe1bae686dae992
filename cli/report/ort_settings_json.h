#pragma once

#include "cli/json_writer.h"
#include "cost_models/runtime.h"

namespace memplan {

/// An ONNX Runtime session's settings, each where the runtime's API takes it: the keys "providers", "session_options",
/// "session_config", "run_config" and "arena_config". Both --emit ort and memplan.session apply these and no others.
void writeOrtSettings(JsonWriter& json, const Runtime& runtime);
/// "settings" and, for ONNX Runtime, the above under "ort".
void writeSettings(JsonWriter& json, const Runtime& runtime);

}  // namespace memplan
