#pragma once

#include "cli/bucket_flags.h"

namespace memplan {

/// Shapes that a plan allows: one bucket, or the whole range of a plain plan.
struct Profile {
  Domain shapes;
  int64_t batch = 1;
  int64_t samples = 0;

  /// Throws BadInput where a constraint cuts off that corner, since a format with ranges would allow it.
  Point largest() const;
};

/// What a plan or a set of buckets allows, as the config writers need it.
struct Deployment {
  const SizedModel& sized;
  std::string modelPath;
  std::string sizesPath;
  RuntimeOptions options;
  Budget budget;
  int effort = 1;
  bool isBatchGiven = false;
  std::shared_ptr<const Runtime> runtime;
  bool isBuckets = false;
  std::vector<Profile> profiles;  ///< Empty where nothing fits. A sample goes to the first that holds it.
  int64_t regionBytes = 0;
  int64_t workspaceBytes = 0;  ///< What kernels may take beside the plan: their allowance and the unused budget.

  /// Throws BadInput where the model has no clear image sides or length.
  const BucketAxes& axes() const;
  /// For a format that allows every shape from this one to the largest. Throws BadInput unless all were planned.
  Point spanStart(const Profile& profile) const;
  /// Whether the planned model has tensors of this type, as its file or --precision makes them.
  bool computesIn(DataType type) const;
  /// The largest sides of a profile.
  Extent sidesOf(const Profile& profile) const;
  /// For a format with one profile: the one that holds the others, with a note of that. Throws BadInput for none.
  const Profile& enclosing(std::vector<std::string>& notes) const;
};

Deployment deploymentOf(const SizedModel& sized, const std::string& sizesPath, const Plan& plan);
Deployment deploymentOf(const SizedModel& sized, const std::string& sizesPath, const BucketPlan& plan);

/// At its bound, where the data decides it.
std::vector<int64_t> shapeAt(const Tensor& tensor, const Point& point);

}  // namespace memplan
