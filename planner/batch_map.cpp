#include "planner/batch_map.h"

#include <llvm/ADT/STLExtras.h>

#include "core/error.h"

namespace memplan {
namespace {

std::vector<int64_t> evenlySpaced(const IntSet& values, int64_t most) {
  const int64_t count = std::min(values.count(), most);
  std::vector<int64_t> picked;
  picked.reserve(count);
  for (int64_t i = 0; i < count; ++i) picked.push_back(values.nth((values.count() - 1) * i / (count - 1)));
  return picked;
}

bool holdsTwice(const Runtime& runtime, const SizedRun& run, int64_t capacity) {
  if (run.peakLiveBytes > capacity) return false;
  constexpr size_t kVariants = 2;
  const int64_t region = runtime.wantsRegion() ? (capacity - runtime.program().weightBytes()) / 256 * 256 : 0;
  for (size_t variant = 0; variant < std::min(runtime.variantCount(), kVariants); ++variant) {
    const auto process = runtime.start({capacity, variant, region});
    if (process->run(run).oom || (runtime.hasHistory() && process->run(run).oom)) return false;
  }
  return true;
}

}  // namespace

std::optional<BatchMap> mapLargestBatch(const Runtime& runtime, const Domain& accepted, const Point& worst,
                                        int64_t capacity) {
  const auto batch = accepted.find(AxisRole::Batch);
  std::vector<size_t> varying;
  for (size_t i = 0; i < worst.size(); ++i)
    if (i != batch && accepted.dimensions[i].values.count() > 1) varying.push_back(i);
  if (varying.empty()) return std::nullopt;
  const auto rank = [&](size_t i) {
    return std::pair(accepted.dimensions[i].role, accepted.dimensions[i].values.count());
  };
  llvm::stable_sort(varying, [&](size_t a, size_t b) { return rank(a) > rank(b); });
  BatchMap map{.columnDimension = varying[0], .rows = {0}};
  if (varying.size() > 1) map.rowDimension = varying[1];
  const int64_t side = map.rowDimension ? 14 : 28;
  map.columns = evenlySpaced(accepted.dimensions[varying[0]].values, side);
  if (map.rowDimension) map.rows = evenlySpaced(accepted.dimensions[varying[1]].values, side);

  const ProgramSizer sizer(runtime.program());
  const IntSet batches = batch ? accepted.dimensions[*batch].values : IntSet(Interval::of(1));
  Point point = worst;
  const auto fits = [&](int64_t index) {
    if (batch) point[*batch] = batches.nth(index);
    try {
      return accepted.contains(point) && holdsTwice(runtime, sizer.at(point), capacity);
    } catch (const Overflow&) {
      return false;
    }
  };
  for (const int64_t row : map.rows) {
    for (const int64_t column : map.columns) {
      if (map.rowDimension) point[*map.rowDimension] = row;
      point[map.columnDimension] = column;
      int64_t fitting = 0;
      for (int64_t failing = batches.count() + 1; failing - fitting > 1;) {
        const int64_t middle = std::min(2 * fitting + 8, fitting + (failing - fitting) / 2);
        (fits(middle - 1) ? fitting : failing) = middle;
      }
      if (batch) point[*batch] = batches.hull().lo;
      map.batches.push_back(fitting > 0                ? batches.nth(fitting - 1)
                            : accepted.contains(point) ? 0
                                                       : BatchMap::kRejected);
    }
  }
  return map;
}

}  // namespace memplan
