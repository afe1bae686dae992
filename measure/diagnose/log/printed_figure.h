#pragma once

#include <string_view>

#include "measure/diagnose/log/logged_failure.h"

/// Numbers and names as a log has them: broken over lines, or with other output glued on.
namespace memplan {

/// `number` is all of it, with any separators. `unit` is in lower case: "gib", "mb", "bytes", or "" for a count.
/// Every runtime means powers of 1024, also by "MB".
Figure readFigure(std::string_view number, std::string_view unit);

/// The whole number at the start of `text`, where no known words end it. It is a multiple of `granule`, which helps to
/// tell its own digits from those that follow.
Figure readUnendedNumber(std::string_view text, int64_t granule);

/// The name at the start of `text`: between quotes, or else to the end of its clause or the next space.
std::string readName(std::string_view text);

}  // namespace memplan
