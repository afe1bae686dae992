#include "planner/batch_map.h"

#include <llvm/ADT/STLExtras.h>

#include "planner/batch_decision.h"

namespace memplan {
namespace {

constexpr int64_t kMapSide = 10;

std::vector<int64_t> evenlySpaced(const IntSet& values, int64_t most) {
  const int64_t count = std::min(values.count(), most);
  std::vector<int64_t> picked;
  picked.reserve(count);
  for (int64_t i = 0; i < count; ++i) picked.push_back(values.nth((values.count() - 1) * i / (count - 1)));
  return picked;
}

}  // namespace

std::optional<BatchMap> mapLargestBatch(std::shared_ptr<const Runtime> runtime, const Domain& accepted,
                                        const Point& worst, int64_t capacity) {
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
  const int64_t side = map.rowDimension ? kMapSide : 2 * kMapSide;
  map.columns = evenlySpaced(accepted.dimensions[varying[0]].values, side);
  if (map.rowDimension) map.rows = evenlySpaced(accepted.dimensions[varying[1]].values, side);

  Judge judge(std::move(runtime), accepted, /*effort=*/1);
  Point point = worst;
  if (batch) point[*batch] = batchesOf(accepted).hull().lo;
  std::vector<int64_t> mostInColumn(map.columns.size(), kInfinity);
  for (const int64_t row : map.rows) {
    int64_t most = kInfinity;
    for (size_t c = 0; c < map.columns.size(); ++c) {
      if (map.rowDimension) point[*map.rowDimension] = row;
      point[map.columnDimension] = map.columns[c];
      most = std::min(most, mostInColumn[c]);
      if (!accepted.contains(point)) {
        map.batches.push_back(BatchMap::kRejected);
        continue;
      }
      Domain cell = accepted;
      for (const size_t i : varying) cell = cell.within(i, Interval::of(point[i]));
      const auto upTo = [&](int64_t size) { return std::vector{upToBatch(cell, size)}; };
      most = mostInColumn[c] = judge.largest(batchesOf(cell).within({0, most}), upTo, capacity);
      map.batches.push_back(most);
    }
  }
  return map;
}

}  // namespace memplan
