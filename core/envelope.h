#pragma once

#include <string>

#include "core/expr.h"

/// Bounds of a data-dependent formula as formulas of the dimensions alone. Others come back unchanged.
namespace memplan {

/// At least `expr`, whatever the data. Empty where nothing bounds it.
std::optional<Expr> upperEnvelope(Expr expr);
std::optional<Expr> lowerEnvelope(Expr expr);

/// The name of a data-dependent symbol that leaves `expr` without an upper envelope.
std::string unboundedSymbolIn(Expr expr);

}  // namespace memplan
