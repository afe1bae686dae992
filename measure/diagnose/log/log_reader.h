#pragma once

#include "core/text_reader.h"
#include "measure/diagnose/log/logged_failure.h"

namespace memplan {

/// The failures in a log of any length, in bounded memory. It judges nothing.
LogFacts readLog(TextReader& text);

}  // namespace memplan
