#pragma once

#include "cli/bucket_flags.h"
#include "cli/json_writer.h"
#include "planner/simulate.h"

namespace memplan {

/// --html: one file that works offline.
struct HtmlFlag {
  std::string path;

  void declare(std::vector<Flag>& flags);
  /// Does nothing without the flag. `report` is the command's text, and `charts` writes the keys that report.js draws.
  void write(const std::string& report, llvm::function_ref<void(JsonWriter&)> charts) const;
};

/// One run, or one stretch of a recorded job.
struct TimelinePoint {
  std::string label;
  int64_t liveBytes = 0;
  int64_t reservedBytes = 0;
  std::string mark;  ///< What happened here, if it deserves a marker.
};

// In chart_data.cpp.
void writeTimeline(JsonWriter& json, std::string_view title, const std::vector<TimelinePoint>& points,
                   int64_t capacity);
void writePlanCharts(JsonWriter& json, const PlannedModel& planned);
void writeBucketCharts(JsonWriter& json, const BucketedModel& bucketed);
void writeSimulationCharts(JsonWriter& json, const SizedModel& sized, const Runtime& runtime,
                           const Simulation& simulation, const Budget& budget);

}  // namespace memplan
