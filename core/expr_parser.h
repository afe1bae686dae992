#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/expr.h"

/// Reads formulas as users write them: + - * / // % **, min, max, abs, comparisons, and, or, not, 1.5 and 1e6.
/// `/` is exact, so `height / width <= 1.5` means what it says. Errors are BadInput, and name `flag`.
namespace memplan {

/// Names may hold any characters: the longest that matches is taken.
using NamedExprs = std::vector<std::pair<std::string, Expr>>;

/// A fraction is rounded up.
Expr parseSize(std::string_view text, const NamedExprs& names, std::string_view flag);
Expr parseCondition(std::string_view text, const NamedExprs& names, std::string_view flag);

}  // namespace memplan
