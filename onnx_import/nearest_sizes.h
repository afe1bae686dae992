#pragma once

#include <string>

#include "core/domain.h"
#include "core/graph.h"

namespace memplan {

/// The sizes on either side of `rejected` that meet `requirements`, as "height=592 and height=607". Empty if none is
/// found. `around` is the domain that the requirements were derived for.
std::string describeNearestSizes(const Domain& around, llvm::ArrayRef<Requirement> requirements, const Point& rejected);

}  // namespace memplan
