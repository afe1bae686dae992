#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <cstddef>

namespace memplan {

/// Calls `work` for each index below `count`, on all cores. Throws what the lowest index threw, so that the outcome
/// never depends on timing. Only one thread at a time may build formulas of one pool.
void forEachInParallel(size_t count, llvm::function_ref<void(size_t)> work);

}  // namespace memplan
