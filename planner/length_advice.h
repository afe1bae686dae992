#pragma once

#include "planner/plan.h"

namespace memplan {

/// Adds to `plan` what other lengths would do: the longest prompt in generation, and half the length in training.
/// `wider` is the plan's model with those values of `dimension` too.
void adviseLengths(Plan& plan, const ModelView& wider, const std::string& dimension);

}  // namespace memplan
