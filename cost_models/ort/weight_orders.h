#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cost_models/ort/arena.h"
#include "cost_models/ort/graph/repacked_weight.h"

namespace memplan {

/// By default weights enter the arena in the order of a hash map, which changes from process to process.
/// A seed stands for one such order, and gives the same order on every machine.
struct WeightOrder {
  uint64_t seed;
  std::optional<Arena> loaded;  ///< On a device without bounds. Empty where the weights break the arena's limit.
};

/// The arena once the weights are in it; empty where they do not fit.
std::optional<Arena> loadWeights(const std::vector<int64_t>& weights, uint64_t seed, Arena arena,
                                 std::span<const RepackedWeight> repacked = {});

/// Likewise where the weights bypass the arena. Their repacked copies do not.
std::optional<Arena> reserveWeights(const std::vector<int64_t>& weights, Arena arena,
                                    std::span<const RepackedWeight> repacked);

/// Orders that leave the arena in different states: those that cost most and differ most come first.
std::vector<WeightOrder> sampleWeightOrders(const std::vector<int64_t>& weights, const ArenaConfig& config,
                                            std::span<const RepackedWeight> repacked = {});

}  // namespace memplan
