#pragma once

#include <string>

#include "core/int_set.h"

namespace memplan {

/// The shortest rule that picks `accepted` out of `asked`, such as "seq <= 512" or "height mod 32 is 29, 30, 31 or 0".
std::string describeAccepted(const std::string& name, const IntSet& asked, const IntSet& accepted);

}  // namespace memplan
