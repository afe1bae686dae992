#pragma once

#include <nlohmann/json.hpp>

#include "job/trace.h"

/// Traces as the tracer sends them and as a file stores them. docs/formats.md has the format.
/// The readers throw nlohmann::json::exception or BadInput where it is broken.
namespace memplan {

nlohmann::json toJson(const TracedJob& job);
nlohmann::json toJson(const TraceScope& scope);
nlohmann::json toJson(const Named<Interval>& ranges);

TraceOutline outlineFromJson(const nlohmann::json& json);
Named<Interval> rangesFromJson(const nlohmann::json& json);
Trace traceFromJson(const nlohmann::json& json);

}  // namespace memplan
