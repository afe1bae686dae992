#include "planner/buckets/corner_search.h"

namespace memplan {
namespace {

constexpr int64_t kWorkPerKick = 2'000'000;

}  // namespace

CornerSearch::CornerSearch(const CornerGrid& grid, std::vector<Corner> cover) : grid_(grid), best_(std::move(cover)) {
  for (const CornerGrid::Cell& cell : grid.cells) penalty_ += 2 * cell.weight * (grid.costs.back() + 1);
  bestCost_ = costOf(best_);
  tryFrom(best_);
}

double CornerSearch::costOf(const std::vector<Corner>& corners) const {
  const std::vector<double> prices = grid_.pricesUnder(corners, penalty_);
  double cost = 0;
  for (size_t i = 0; i < prices.size(); ++i) cost += grid_.cells[i].weight * prices[i];
  return cost;
}

std::optional<Corner> CornerSearch::bestAddition(const std::vector<Corner>& corners) {
  const std::vector<double> gains = grid_.gainsAt(grid_.pricesUnder(corners, penalty_), work_);
  std::optional<Corner> best;
  for (Corner corner = 0; corner < gains.size(); ++corner)
    if (gains[corner] > (best ? gains[*best] : 0) && grid_.allowed[corner]) best = corner;
  return best;
}

void CornerSearch::tryFrom(std::vector<Corner> corners) {
  double cost = costOf(corners);
  for (size_t turn = 0, settled = 0; settled < corners.size(); ++turn, ++settled) {
    std::vector<Corner> moved = corners;
    const size_t place = turn % corners.size();
    moved.erase(moved.begin() + static_cast<ptrdiff_t>(place));
    const std::optional<Corner> replacement = bestAddition(moved);
    if (!replacement || *replacement == corners[place]) continue;
    moved.insert(moved.begin() + static_cast<ptrdiff_t>(place), *replacement);
    if (const double movedCost = costOf(moved); movedCost < cost) {
      corners = std::move(moved);
      cost = movedCost;
      settled = 0;
    }
  }
  if (cost >= bestCost_) return;
  best_ = std::move(corners);
  bestCost_ = cost;
}

void CornerSearch::growTo(size_t count) {
  while (best_.size() < count) {
    const std::optional<Corner> added = bestAddition(best_);
    if (!added) break;
    best_.push_back(*added);
  }
  bestCost_ = costOf(best_);
  tryFrom(best_);
}

void CornerSearch::kick(int times) {
  const int64_t workLimit = work_ + times * kWorkPerKick;
  const auto randomCell = [&] { return grid_.cells[random_() % grid_.cells.size()]; };
  for (int time = 0; time < times && work_ < workLimit; ++time) {
    std::vector<Corner> corners = best_;
    for (size_t moves = 1 + random_() % 4; moves > 0; --moves) {
      const CornerGrid::Cell a = randomCell();
      const CornerGrid::Cell b = randomCell();
      const Corner joined = grid_.cornerOf({std::max(a.row, b.row), std::max(a.column, b.column), 0});
      if (!grid_.allowed[joined]) continue;
      // The newcomer moves last, once the others have made room for it.
      corners.erase(corners.begin() + static_cast<ptrdiff_t>(random_() % corners.size()));
      corners.push_back(joined);
    }
    tryFrom(std::move(corners));
  }
}

}  // namespace memplan
