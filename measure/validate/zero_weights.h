#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace memplan {

/// SourceModel::externalFiles.
using ExternalFiles = std::map<std::string, int64_t>;

/// Those of `files` that are not beside the model, or are too short, as a Git LFS pointer is.
std::vector<std::string> absentWeightFiles(const std::string& modelPath, const ExternalFiles& files);

/// A model that a runtime can load. Where weights are absent it is a temporary folder, with links to what there is
/// and sparse files of zeros for the rest; nothing is written beside the user's model.
class LoadableModel {
 public:
  /// Throws BadInput for an absent file outside the model's folder, and where the folder cannot be made.
  LoadableModel(const std::string& modelPath, const ExternalFiles& files);
  LoadableModel(const LoadableModel&) = delete;
  LoadableModel& operator=(const LoadableModel&) = delete;
  ~LoadableModel() { discard(); }

  const std::string& path() const { return path_; }
  /// Removes the temporary folder. A session that has loaded the model does not need it.
  void discard();

 private:
  std::string path_;
  std::string folder_;
};

}  // namespace memplan
