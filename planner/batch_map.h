#pragma once

#include "core/domain.h"
#include "cost_models/runtime.h"

namespace memplan {

/// The largest batch at each point of a grid, for a process that is sent no other size. A larger size never has a
/// larger batch: it gets at most that of its smaller neighbours.
struct BatchMap {
  static constexpr int64_t kRejected = -1;

  size_t columnDimension = 0;
  std::optional<size_t> rowDimension;
  std::vector<int64_t> columns;
  std::vector<int64_t> rows;     ///< One dummy without a row dimension.
  std::vector<int64_t> batches;  ///< Row by row; 0 where not even the least fits.
};

/// Over height and width, or else the dimensions with the widest ranges. The others are as in `worst`.
/// Empty where no dimension but the batch varies.
std::optional<BatchMap> mapLargestBatch(std::shared_ptr<const Runtime> runtime, const Domain& accepted,
                                        const Point& worst, int64_t capacity);

}  // namespace memplan
