#include "cost_models/ort/weight_orders.h"

#include <bit>
#include <map>
#include <numeric>
#include <random>

namespace memplan {
namespace {

constexpr size_t kKeptOrders = 32;
/// Loading costs time in proportion to the number of weights, so models with many get fewer samples.
constexpr size_t kSampledWeights = 100'000;
constexpr size_t kMostSamples = 256;

/// What decides how an arena goes on: the size of its next region, and how much it holds.
std::pair<int64_t, int64_t> stateOf(const WeightOrder& order) {
  if (!order.loaded) return {kInfinity, kInfinity};
  return {order.loaded->nextRegionBytes(), order.loaded->heldBytes()};
}

/// Takes one from each list in turn.
std::vector<size_t> dealInTurn(const std::vector<std::vector<size_t>>& lists) {
  std::vector<size_t> dealt;
  for (size_t round = 0, before = SIZE_MAX; dealt.size() != before; ++round) {
    before = dealt.size();
    for (const std::vector<size_t>& list : lists)
      if (round < list.size()) dealt.push_back(list[round]);
  }
  return dealt;
}

/// The highest, the lowest, the second highest, and so on.
std::vector<std::vector<size_t>> fromBothEnds(std::vector<std::vector<size_t>> ascending) {
  std::vector<std::vector<size_t>> mixed;
  for (size_t low = 0, high = ascending.size(); low < high;)
    mixed.push_back(std::move(mixed.size() % 2 == 0 ? ascending[--high] : ascending[low++]));
  return mixed;
}

/// The gap that the weights leave decides which early requests need a new region. So the widest and the narrowest come
/// first, and then those halfway between the ones already taken.
std::vector<size_t> spreadByGap(std::vector<size_t> indices, const std::vector<WeightOrder>& samples) {
  std::ranges::stable_sort(indices, {},
                           [&](size_t i) { return samples[i].loaded ? samples[i].loaded->largestFreeBytes() : 0; });
  std::vector<size_t> spread = {indices.back()};
  indices.pop_back();
  for (size_t step = std::bit_ceil(indices.size()), first = 0; step > 0 && !indices.empty(); first = step /= 2)
    for (size_t i = first; i < indices.size(); i += 2 * step) spread.push_back(indices[i]);
  return spread;
}

/// Every size of next region comes before any comes twice; within one, every total likewise.
std::vector<size_t> mostTellingFirst(const std::vector<WeightOrder>& samples) {
  std::map<int64_t, std::map<int64_t, std::vector<size_t>>, std::greater<>> byState;
  for (size_t i = 0; i < samples.size(); ++i) {
    const auto [next, held] = stateOf(samples[i]);
    byState[next][held].push_back(i);
  }
  std::vector<std::vector<size_t>> byNext;
  for (auto& [next, byHeld] : byState) {
    std::vector<std::vector<size_t>> lists;
    for (auto& [held, list] : byHeld) lists.push_back(spreadByGap(std::move(list), samples));
    byNext.push_back(dealInTurn(fromBothEnds(std::move(lists))));
  }
  return dealInTurn(byNext);
}

/// The weights that stay, and then those that go once they are copied.
std::vector<int64_t> loadedSizes(std::vector<int64_t> weights, std::span<const RepackedWeight> repacked) {
  for (const RepackedWeight& copy : repacked)
    if (copy.dropsOriginal) weights.push_back(copy.bytes);
  return weights;
}

}  // namespace

std::optional<Arena> loadWeights(const std::vector<int64_t>& weights, uint64_t seed, Arena arena,
                                 std::span<const RepackedWeight> repacked) {
  // The standard fixes this engine's output, but not what std::shuffle makes of it.
  std::mt19937_64 random(seed);
  const std::vector<int64_t> sizes = loadedSizes(weights, repacked);
  std::vector<Arena::Chunk> chunks(sizes.size());
  std::vector<size_t> left(sizes.size());
  std::iota(left.begin(), left.end(), 0);
  for (; !left.empty(); left.pop_back()) {
    std::swap(left[random() % left.size()], left.back());
    const size_t next = left.back();
    if (sizes[next] > 0 && !(chunks[next] = arena.allocate(sizes[next], Arena::kUntagged))) return std::nullopt;
  }
  size_t original = weights.size();
  for (const RepackedWeight& copy : repacked) {
    if (!arena.allocate(copy.bytes, Arena::kUntagged)) return std::nullopt;
    if (copy.dropsOriginal) arena.free(chunks[original++], Arena::kUntagged);
  }
  return arena;
}

std::optional<Arena> reserveWeights(const std::vector<int64_t>& weights, Arena arena,
                                    std::span<const RepackedWeight> repacked) {
  for (const int64_t bytes : loadedSizes(weights, repacked))
    if (!arena.reserve(bytes)) return std::nullopt;
  for (const RepackedWeight& copy : repacked) {
    if (!arena.allocate(copy.bytes, Arena::kUntagged)) return std::nullopt;
    if (copy.dropsOriginal) arena.unreserve(copy.bytes);
  }
  return arena;
}

std::vector<WeightOrder> sampleWeightOrders(const std::vector<int64_t>& weights, const ArenaConfig& config,
                                            std::span<const RepackedWeight> repacked) {
  const std::vector<int64_t> sizes = loadedSizes(weights, repacked);
  // Under kSameAsRequested each weight gets a region of its own size, whatever the order.
  const bool orderMatters = config.strategy == ExtendStrategy::NextPowerOfTwo &&
                            std::adjacent_find(sizes.begin(), sizes.end(), std::not_equal_to()) != sizes.end();
  const size_t count = orderMatters ? std::clamp(kSampledWeights / sizes.size(), kKeptOrders, kMostSamples) : 1;
  std::vector<WeightOrder> samples;
  for (uint64_t seed = 0; seed < count; ++seed)
    samples.push_back({seed, loadWeights(weights, seed, Arena(config), repacked)});

  std::vector<WeightOrder> kept;
  for (const size_t index : mostTellingFirst(samples))
    if (kept.size() < kKeptOrders) kept.push_back(std::move(samples[index]));
  return kept;
}

}  // namespace memplan
