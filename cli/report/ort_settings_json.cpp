#include "cli/report/ort_settings_json.h"

#include "cost_models/ort/ort_settings.h"

namespace memplan {

void writeOrtSettings(JsonWriter& json, const Runtime& runtime) {
  const bool cuda = !runtime.options().runsOnHost();
  const auto writePlace = [&](OrtPlace place) {
    for (const auto& [key, value] : runtime.facts().settings) {
      if (ortPlaceOf(key, cuda) != place) continue;
      place == OrtPlace::SessionOption&& key.starts_with("enable_") ? json.field(key, value == "1")
                                                                    : json.field(key, value);
    }
  };
  json.array("providers", [&] {
    json.array([&] {
      json.value(cuda ? "CUDAExecutionProvider" : "CPUExecutionProvider");
      json.object([&] { writePlace(OrtPlace::Provider); });
    });
  });
  json.object("session_options", [&] { writePlace(OrtPlace::SessionOption); });
  json.object("session_config", [&] { writePlace(OrtPlace::SessionConfig); });
  json.object("run_config", [&] { writePlace(OrtPlace::RunConfig); });
  json.object("arena_config", [&] { writePlace(OrtPlace::Arena); });
}

void writeSettings(JsonWriter& json, const Runtime& runtime) {
  json.object("settings", [&] {
    for (const auto& [key, value] : runtime.facts().settings) json.field(key, value);
  });
  if (runtime.options().isOrt()) json.object("ort", [&] { writeOrtSettings(json, runtime); });
}

}  // namespace memplan
