#include "measure/diagnose/history.h"

#include <llvm/ADT/STLExtras.h>

#include <map>
#include <set>
#include <unordered_map>

#include "cost_models/torch/allocator/caching_allocator.h"

namespace memplan {
namespace {

using TraceAction = SnapshotEvent::Action;

/// The reserved stretches of address space.
class SegmentMap {
 public:
  SegmentMap(const std::vector<SnapshotSpan>& segments, bool joins) : joins_(joins) {
    for (const SnapshotSpan& segment : segments) add(segment.address, segment.bytes);
  }

  void apply(const SnapshotEvent& event, bool undoes = false) {
    if (event.action != TraceAction::Reserve && event.action != TraceAction::Release) return;
    (event.action == TraceAction::Reserve) != undoes ? add(event.address, event.bytes)
                                                     : remove(event.address, event.bytes);
  }

  /// Of the stretch that holds `address`; empty for none.
  std::optional<int64_t> endAround(int64_t address) const {
    const auto after = ends_.upper_bound(address);
    return after != ends_.begin() && std::prev(after)->second > address ? std::optional(std::prev(after)->second)
                                                                        : std::nullopt;
  }

  int64_t bytes() const { return bytes_; }
  std::vector<SnapshotSpan> spans() const {
    std::vector<SnapshotSpan> all;
    all.reserve(ends_.size());
    for (const auto& [start, end] : ends_) all.push_back({start, end - start});
    return all;
  }

 private:
  void add(int64_t start, int64_t bytes) {
    remove(start, bytes);
    if (bytes == 0) return;
    bytes_ += bytes;
    auto added = ends_.emplace(start, start + bytes).first;
    if (!joins_) return;
    if (const auto next = std::next(added); next != ends_.end() && next->first == added->second) {
      added->second = next->second;
      ends_.erase(next);
    }
    if (added != ends_.begin() && std::prev(added)->second == start) {
      std::prev(added)->second = added->second;
      ends_.erase(added);
    }
  }

  void remove(int64_t start, int64_t bytes) {
    const int64_t end = start + bytes;
    auto piece = ends_.upper_bound(start);
    if (piece != ends_.begin() && std::prev(piece)->second > start) --piece;
    while (piece != ends_.end() && piece->first < end) {
      const auto [from, to] = *piece;
      piece = ends_.erase(piece);
      bytes_ -= std::min(to, end) - std::max(from, start);
      if (from < start) ends_.emplace(from, start);
      if (to > end) ends_.emplace(end, to);
    }
  }

  std::map<int64_t, int64_t> ends_;
  bool joins_;
  int64_t bytes_ = 0;
};

class HistoryBuilder {
 public:
  HistoryBuilder(const DeviceSnapshot& device, const AllocatorSettings& settings)
      : device_(device), settings_(settings), segments_(device.segments, device.isExpandable) {}

  History build() && {
    for (const SnapshotEvent& event : llvm::reverse(device_.events)) segments_.apply(event, /*undoes=*/true);
    history_ = {.device = &device_, .firstSegments = segments_.spans()};
    findEarlierBlocks();
    history_.blockOf.assign(device_.events.size(), History::kNever);
    record();
    for (size_t e = 0; e < device_.events.size(); ++e) {
      apply(e);
      record();
    }
    return std::move(history_);
  }

 private:
  void record() {
    history_.allocated.push_back(allocated_);
    history_.reserved.push_back(segments_.bytes());
  }

  /// A block takes a remainder that is too small to split off.
  int64_t blockBytes(int64_t address, int64_t request, std::optional<int64_t> nextBlock) const {
    const int64_t rounded = CachingAllocator::rounded(settings_, request);
    const std::optional<int64_t> end = segments_.endAround(address);
    if (!end || device_.isExpandable || rounded <= CachingAllocator::kSmallRequestBytes) return rounded;
    const int64_t room = std::min(*end, nextBlock.value_or(kInfinity)) - address;
    const bool takesAll = room - rounded <= CachingAllocator::kSmallRequestBytes || rounded >= settings_.maxSplitBytes;
    return takesAll ? std::max(room, rounded) : rounded;
  }

  /// Those that the trace frees without having allocated them, and those at the end that it never touched.
  void findEarlierBlocks() {
    std::map<int64_t, History::Block> earlier;
    std::unordered_map<int64_t, size_t> firstTouch;
    for (size_t e = 0; e < device_.events.size(); ++e) {
      const SnapshotEvent& event = device_.events[e];
      if (event.action != TraceAction::Allocate && event.action != TraceAction::Free) continue;
      if (firstTouch.try_emplace(event.address, e).second && event.action == TraceAction::Free)
        earlier[event.address] = {{event.address, 0, event.stream}, event.bytes};
    }
    for (const SnapshotSpan& block : device_.blocks)
      if (!firstTouch.contains(block.address) && block.bytes > 0) earlier[block.address] = {block, block.bytes};
    std::set<int64_t> boundaries;
    for (const auto& [address, block] : earlier) boundaries.insert(address);
    for (size_t e = 0; e < device_.events.size() && !earlier.empty(); ++e) {
      const SnapshotEvent& event = device_.events[e];
      if (event.action == TraceAction::Allocate) boundaries.insert(event.address);
      const auto block = event.action == TraceAction::Free ? earlier.find(event.address) : earlier.end();
      if (block == earlier.end() || block->second.bytes > 0) continue;
      const auto next = boundaries.upper_bound(event.address);
      block->second.bytes =
          blockBytes(event.address, event.bytes, next != boundaries.end() ? std::optional(*next) : std::nullopt);
    }
    for (const auto& [address, block] : earlier) add(block);
  }

  void add(const History::Block& block) {
    alive_[block.address] = history_.blocks.size();
    history_.blocks.push_back(block);
    allocated_ = saturatingAdd(allocated_, block.bytes);
  }

  void apply(size_t e) {
    const SnapshotEvent& event = device_.events[e];
    segments_.apply(event);
    if (event.action != TraceAction::Allocate && event.action != TraceAction::Free) return;
    auto next = alive_.lower_bound(event.address);
    if (next != alive_.end() && next->first == event.address) {
      History::Block& block = history_.blocks[history_.blockOf[e] = next->second];
      block.freedAt = e;
      allocated_ -= block.bytes;
      next = alive_.erase(next);
    }
    if (event.action == TraceAction::Free) return;
    const int64_t bytes =
        blockBytes(event.address, event.bytes, next != alive_.end() ? std::optional(next->first) : std::nullopt);
    history_.blockOf[e] = history_.blocks.size();
    add({{event.address, bytes, event.stream, event.site}, event.bytes, e});
  }

  const DeviceSnapshot& device_;
  const AllocatorSettings& settings_;
  SegmentMap segments_;
  History history_;
  std::map<int64_t, size_t> alive_;
  int64_t allocated_ = 0;
};

}  // namespace

int64_t History::peakAllocated() const { return std::ranges::max(allocated); }
int64_t History::peakReserved() const { return std::ranges::max(reserved); }

int64_t History::strandedBytes(size_t events) const {
  // Expandable segments give back every free page.
  if (device->isExpandable) return 0;
  SegmentMap segments(firstSegments, /*joins=*/false);
  for (size_t e = 0; e < events; ++e) segments.apply(device->events[e]);
  std::set<int64_t> pinnedEnds;
  for (const Block& block : blocks) {
    const bool isAlive = events > 0 ? block.isAliveAfter(events - 1) : block.allocatedAt == kNever;
    if (const auto end = isAlive ? segments.endAround(block.address) : std::nullopt) pinnedEnds.insert(*end);
  }
  int64_t pinned = 0;
  for (const SnapshotSpan& segment : segments.spans())
    pinned += pinnedEnds.contains(segment.address + segment.bytes) ? segment.bytes : 0;
  return std::max<int64_t>(pinned - allocated[events], 0);
}

History reconstructHistory(const DeviceSnapshot& device, const AllocatorSettings& settings) {
  return HistoryBuilder(device, settings).build();
}

}  // namespace memplan
