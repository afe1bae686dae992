#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/SmallVector.h>

#include <cstdint>
#include <vector>

#include "cost_models/packing/packer.h"

namespace memplan {

/// Which bytes of a block are taken at which times: a segment tree over time, with merged byte ranges at each node.
/// Merging keeps a query short even where thousands of buffers are alive at once.
class Occupancy {
 public:
  explicit Occupancy(uint32_t duration);

  /// Takes the lowest offset that is free for the item's whole life, and returns it.
  int64_t place(const PackItem& item);
  void clear();

 private:
  struct Span {
    int64_t begin;
    int64_t end;
  };
  /// Ascending, and never touching.
  using Spans = llvm::SmallVector<Span, 1>;
  struct TimeNode {
    Spans throughout;  ///< Of items stored here, which live for all of the node's time.
    Spans sometime;    ///< Of items stored here or below.
  };

  /// False where `spans` held all of it already.
  static bool merge(Spans& spans, Span added);
  int64_t lowestGap(int64_t bytes);

  size_t leaves_;
  std::vector<TimeNode> nodes_;
  std::vector<llvm::ArrayRef<Span>> obstacles_;
};

}  // namespace memplan
