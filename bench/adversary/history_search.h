#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <stop_token>

#include "bench/adversary/attack.h"

namespace memplan {

struct HistorySearch {
  int64_t capacity = kInfinity;
  size_t runs = 0;
  bool isLeastBatch = false;
  const RunOrder* hint = nullptr;  ///< An order that failed with larger batches.
  std::stop_token stop;
};

/// Shares the runs between `plainOrders`, which replays about as many as it is given, and an exploration.
ReservedResult searchHistory(const Runtime& runtime, ShapeSource& source, const HistorySearch& search,
                             llvm::function_ref<ReservedResult(size_t runs)> plainOrders);

}  // namespace memplan
