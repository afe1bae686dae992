#include "planner/buckets/lagrangian_bound.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <map>

namespace memplan {
namespace {

constexpr int64_t kBoundWork = 300'000'000;
constexpr int64_t kBranchingWork = 60'000'000;
constexpr int kRootRounds = 3000;
constexpr int kBranchRounds = 150;
/// Covers the rounding of the sums, so that the bound stays a bound.
constexpr double kBoundSlack = 1e-11;

/// The layouts that have the corners in `opened`, and otherwise only `undecided` ones.
struct CornerChoices {
  std::vector<Corner> opened;
  std::vector<Corner> undecided;
  std::vector<double> prices;
};

struct Relaxed {
  double bound = 0;
  std::vector<Corner> corners;  ///< The opened ones, then the others by falling gain.
  std::vector<double> gains;
};

class PriceAscent {
 public:
  PriceAscent(const CornerGrid& grid, size_t count) : grid_(grid), count_(count) {}

  CornerChoices root() const {
    CornerChoices all;
    for (Corner corner = 0; corner < grid_.costs.size(); ++corner)
      if (grid_.allowed[corner]) all.undecided.push_back(corner);
    all.prices = grid_.pricesUnder(all.undecided, grid_.costs.back());
    return all;
  }

  /// Leaves the best prices in `choices`.
  Relaxed raise(CornerChoices& choices, double known, int rounds, int64_t workLimit) {
    constexpr double kAveraging = 0.1, kSmallestStep = 1e-5, kLeastMarkup = 0.01;
    constexpr int kPatience = 10;
    Relaxed best = relax(choices, choices.prices);
    std::vector<double> direction = shortfall(best, choices.prices);
    std::vector<double> prices(direction.size());
    std::vector<double> moves(direction.size());
    double step = 0.1;
    for (int round = 0, idle = 0; round < rounds && work < workLimit && step > kSmallestStep; ++round) {
      // Prices move in proportion to their markup, since a rare, large size needs a thousand times the usual one.
      double norm = 0;
      for (size_t i = 0; i < prices.size(); ++i) {
        const double own = grid_.costs[grid_.cornerOf(grid_.cells[i])];
        moves[i] = direction[i] * (std::abs(choices.prices[i] - own) + kLeastMarkup * own);
        norm += grid_.cells[i].weight * direction[i] * moves[i];
      }
      if (norm == 0 || closes(best.bound, known)) break;
      const double length = step * (known - best.bound) / norm;
      for (size_t i = 0; i < prices.size(); ++i) prices[i] = choices.prices[i] + length * moves[i];

      Relaxed tried = relax(choices, prices);
      const std::vector<double> slope = shortfall(tried, prices);
      const double share = kAveraging * std::clamp(10 * step, 0.2, 1.0);
      for (size_t i = 0; i < prices.size(); ++i) direction[i] += share * (slope[i] - direction[i]);
      if (tried.bound > best.bound) {
        best = std::move(tried);
        choices.prices = prices;
        step = std::min(step * 1.1, 2.0);
        idle = 0;
      } else if (++idle % kPatience == 0) {
        step *= 0.66;
      }
    }
    return best;
  }

  static bool closes(double bound, double known) { return bound >= known * (1 - 1e-9); }

  int64_t work = 0;

 private:
  Relaxed relax(const CornerChoices& choices, const std::vector<double>& prices) {
    Relaxed relaxed{.corners = choices.opened, .gains = grid_.gainsAt(prices, work)};
    const size_t opened = choices.opened.size();
    relaxed.corners.resize(std::min(count_, opened + choices.undecided.size()));
    const auto gainsMore = [&](Corner a, Corner b) {
      return std::pair(relaxed.gains[a], b) > std::pair(relaxed.gains[b], a);
    };
    std::partial_sort_copy(choices.undecided.begin(), choices.undecided.end(),
                           relaxed.corners.begin() + static_cast<ptrdiff_t>(opened), relaxed.corners.end(), gainsMore);
    for (size_t i = 0; i < prices.size(); ++i) relaxed.bound += grid_.cells[i].weight * prices[i];
    for (const Corner corner : relaxed.corners) relaxed.bound -= relaxed.gains[corner];
    return relaxed;
  }

  /// For each cell, 1 less the number of chosen corners that it gains from.
  std::vector<double> shortfall(const Relaxed& relaxed, const std::vector<double>& prices) {
    std::vector<double> slope(prices.size(), 1);
    for (const Corner corner : relaxed.corners) {
      const size_t row = corner / grid_.widths.size();
      const size_t column = corner % grid_.widths.size();
      for (size_t i = 0; i < prices.size() && grid_.cells[i].row <= row; ++i)
        slope[i] -=
            static_cast<int>(grid_.cells[i].column <= column) & static_cast<int>(grid_.costs[corner] < prices[i]);
    }
    work += std::ssize(prices) * std::ssize(relaxed.corners) / 4;
    return slope;
  }

  const CornerGrid& grid_;
  size_t count_;
};

}  // namespace

double lagrangianBound(const CornerGrid& grid, size_t count, double known) {
  PriceAscent ascent(grid, count);
  CornerChoices all = ascent.root();
  return ascent.raise(all, known, kRootRounds, kBoundWork).bound * (1 - kBoundSlack);
}

double boundAndImprove(const CornerGrid& grid, size_t count, CornerSearch& search) {
  PriceAscent ascent(grid, count);
  std::multimap<double, CornerChoices> pending = {{0, ascent.root()}};
  int64_t workLimit = kBoundWork;
  for (bool isRoot = true; !pending.empty() && ascent.work < workLimit; isRoot = false) {
    auto node = pending.extract(pending.begin());
    CornerChoices& choices = node.mapped();
    if (!isRoot && PriceAscent::closes(node.key(), search.bestCost())) continue;
    const Relaxed relaxed = ascent.raise(choices, search.bestCost(), isRoot ? kRootRounds : kBranchRounds, workLimit);
    if (isRoot) workLimit = ascent.work + kBranchingWork;
    if (PriceAscent::closes(relaxed.bound, search.bestCost())) continue;
    search.tryFrom(relaxed.corners);
    if (relaxed.corners.size() == choices.opened.size()) continue;

    // A corner is out where taking it, in place of the weakest one chosen, lifts the bound past the best layout.
    const Corner strongest = relaxed.corners[choices.opened.size()];
    const double weakest = relaxed.gains[relaxed.corners.back()];
    std::erase_if(choices.undecided, [&](Corner corner) {
      return corner == strongest || relaxed.bound + weakest - relaxed.gains[corner] > search.bestCost();
    });
    const double bound = std::max(relaxed.bound, node.key());
    pending.emplace(bound, choices);
    choices.opened.push_back(strongest);
    pending.emplace(bound, std::move(choices));
  }
  const double open = pending.empty() ? kUncovered : pending.begin()->first;
  return PriceAscent::closes(open, search.bestCost()) ? search.bestCost() : open * (1 - kBoundSlack);
}

}  // namespace memplan
