#pragma once

#include "measure/diagnose/diagnosis.h"

namespace memplan {

/// What to change, in the terms of the program that failed. The best first; none for a warning of no weight.
std::vector<std::string> remediesFor(Cause cause, const LoggedFailure& failure, RequestIdentity identity);

}  // namespace memplan
