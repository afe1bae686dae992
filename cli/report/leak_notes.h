#pragma once

#include "planner/buckets/bucket_plan.h"

/// What a report says of the versions of ONNX Runtime whose memory patterns leak. It belongs beside the verdict.
namespace memplan {

/// Empty unless the verdict leaves a leak out.
std::string leakWarning(const ReservedResult& reserved);
std::vector<std::string> leakNotes(const Plan& plan);
std::vector<std::string> leakNotes(const BucketPlan& plan);

}  // namespace memplan
