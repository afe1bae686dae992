#pragma once

#include <string_view>

namespace memplan {

/// Says on standard error what long work has reached: on a terminal after a second, on one line that each call writes
/// over, and in a log as a new line every ten seconds. Quick work prints nothing. Any thread may call it.
void showProgress(std::string_view reached);
/// Clears that line, before anything else is printed.
void endProgress();

}  // namespace memplan
