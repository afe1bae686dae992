#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "bench/adversary/attack.h"

namespace memplan::adversary {

/// Shares the runs between `plainOrders`, which replays about as many as it is given, and an exploration.
Attack searchHistory(const Target& runtime, ShapeSource& source, int64_t capacity, size_t runs,
                     llvm::function_ref<Attack(size_t runs)> plainOrders);

}  // namespace memplan::adversary
