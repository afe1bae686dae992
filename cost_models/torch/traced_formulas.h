#pragma once

#include "job/trace.h"

namespace memplan {

/// The trace's formulas over the model's dimensions, with `later` more tokens in the one that grows.
std::vector<Expr> bindFormulas(const Trace& trace, const Named<Expr>& dimensions, int64_t later);

}  // namespace memplan
