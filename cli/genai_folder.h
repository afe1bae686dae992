#pragma once

#include "job/job.h"
#include "onnx_import/source_model.h"

namespace memplan {

constexpr const char* kGenAiConfigName = "genai_config.json";

/// A model for ONNX Runtime GenAI, whose config says what each input is. Errors are BadInput or Undecided.
class GenAiFolder {
 public:
  /// `path` is the folder, or its config. Takes GenAI's own options out of `options`, and marks it as GenAI's.
  GenAiFolder(const std::string& path, RuntimeOptions& options);

  const std::string& modelPath() const { return modelPath_; }
  /// With a size for every axis but the batch. `seq` is the prompt's length, by default any that leaves room for
  /// `newTokens`.
  InputRequest complete(InputRequest request, const SourceModel& source, int64_t newTokens, bool hasSizeList) const;
  std::string describe() const;

 private:
  std::string modelPath_;
  std::string tokensName_;
  std::string maskName_;
  std::string firstPastName_;
  int64_t headSize_ = 0;
  int64_t maxLength_ = 0;
  bool sharesCache_ = false;
};

}  // namespace memplan
