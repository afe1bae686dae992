#include "cost_models/packing/occupancy.h"

#include <bit>

namespace memplan {

Occupancy::Occupancy(uint32_t duration) : leaves_(std::bit_ceil<size_t>(duration)), nodes_(2 * leaves_) {}

void Occupancy::clear() {
  for (TimeNode& node : nodes_) {
    node.throughout.clear();
    node.sometime.clear();
  }
}

bool Occupancy::merge(Spans& spans, Span added) {
  auto* first = std::partition_point(spans.begin(), spans.end(), [&](Span span) { return span.end < added.begin; });
  auto* last = first;
  while (last != spans.end() && last->begin <= added.end) ++last;
  if (first == last) {
    spans.insert(first, added);
    return true;
  }
  if (first->begin <= added.begin && added.end <= first->end) return false;
  *first = {std::min(first->begin, added.begin), std::max((last - 1)->end, added.end)};
  spans.erase(first + 1, last);
  return true;
}

int64_t Occupancy::lowestGap(int64_t bytes) {
  int64_t offset = 0;
  for (bool moved = true; moved;) {
    moved = false;
    for (llvm::ArrayRef<Span>& spans : obstacles_) {
      for (; !spans.empty() && spans.front().begin < offset + bytes; spans = spans.drop_front()) {
        if (spans.front().end <= offset) continue;
        offset = spans.front().end;
        moved = true;
      }
    }
  }
  return offset;
}

int64_t Occupancy::place(const PackItem& item) {
  const size_t first = leaves_ + item.start;
  const size_t last = leaves_ + item.end - 1;
  llvm::SmallVector<size_t, 32> cover;
  for (size_t lo = first, hi = last + 1; lo < hi; lo /= 2, hi /= 2) {
    if (lo % 2 == 1) cover.push_back(lo++);
    if (hi % 2 == 1) cover.push_back(--hi);
  }

  obstacles_.clear();
  const auto avoid = [&](const Spans& spans) {
    if (!spans.empty()) obstacles_.emplace_back(spans);
  };
  for (const size_t node : cover) avoid(nodes_[node].sometime);
  for (size_t lo = first / 2, hi = last / 2; lo > 0; lo /= 2, hi /= 2) {
    avoid(nodes_[lo].throughout);
    if (hi != lo) avoid(nodes_[hi].throughout);
  }

  const int64_t offset = lowestGap(item.bytes);
  const Span taken{offset, offset + item.bytes};
  for (size_t node : cover) {
    if (node < leaves_) merge(nodes_[node].throughout, taken);
    while (node > 0 && merge(nodes_[node].sometime, taken)) node /= 2;
  }
  return offset;
}

}  // namespace memplan
