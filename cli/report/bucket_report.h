#pragma once

#include "cli/bucket_flags.h"
#include "cli/json_writer.h"

namespace memplan {

struct BucketReport {
  const std::string& path;
  const BucketedModel& bucketed;
  std::optional<int64_t> wantedBatch;

  /// Why it does not fit, a sentence each with the remedy. In bucket_text.cpp, as is `text`.
  std::vector<std::string> problems() const;
  std::string text(bool colour) const;
  /// Into an open object. In bucket_json.cpp, as are the two below.
  void write(JsonWriter& json) const;

  /// Why this sample has no bucket; null if it has one.
  const Unplaced* unplaced(const Sample& sample) const;
  std::vector<std::string> notes() const;
};

}  // namespace memplan
