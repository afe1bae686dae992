#include "bench/adversary/explorer.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <set>

#include "bench/adversary/staircases.h"

namespace memplan::adversary {
namespace {

/// A search starts afresh after this many runs, which bounds its memory.
constexpr size_t kRunsInOneRound = 24'000;

class Explorer {
 public:
  Explorer(const Target& runtime, ShapeSource& source, const Exploration& exploration, Attack& result)
      : runtime_(runtime),
        source_(source),
        exploration_(exploration),
        result_(result),
        moves_(runtime, source),
        staircases_(runtime, source, exploration.capacity),
        mostLive_(source.sized(source.worstShape()).peakLiveBytes - runtime.program().weightBytes() + 1) {
    for (size_t variant = 0; variant < runtime.variantCount(); ++variant)
      if (runtime.leaks() && !moves_.hasOnePattern()) leaking_.push_back(variant);
  }

  void run(size_t runs) {
    const size_t first = result_.runsTried;
    const auto goesOn = [&] {
      // Nothing fails on a device that stays mostly empty.
      const bool isFarOff = result_.bytes < exploration_.capacity / 4;
      if (isFarOff && result_.runsTried > first + runs / 6) return false;
      return !result_.fails && result_.runsTried < first + runs;
    };
    if (goesOn()) replaySeed(exploration_.seed, runs / 8);
    // A large device takes long staircases, which must not crowd out the other moves.
    size_t staircaseRuns = 0;
    for (size_t kind = 0; kind < Staircases::kKinds && !leaking_.empty() && goesOn(); ++kind) {
      const size_t used = climbStaircase(/*fromStart=*/true);
      staircaseRuns += used;
      runs += used / 2;
    }
    while (goesOn()) {
      if (leaking_.empty() || 2 * staircaseRuns > result_.runsTried - first) {
        tryOneMove();
      } else {
        staircaseRuns += climbStaircase(source_.chance(0.7));
      }
    }
  }

 private:
  struct State {
    std::unique_ptr<Process> process;
    size_t variant = 0;
    std::optional<size_t> parent;
    Move move;     ///< From the parent to here.
    Move closest;  ///< From here, the one with the most strain.
    double strain = 0;
    double promise = 0;  ///< Stands for the strain until some moves have been tried.
    int visits = 0;
    int64_t firstLiveBytes = 0;  ///< Of the first run, where its pattern is the only one.
  };

  /// What reserved most often fails after a small change.
  void replaySeed(const RunOrder& seed, size_t runs) {
    Move move;
    std::map<Point, Point> inside;
    for (const Point& shape : seed.shapes) {
      if (!inside.contains(shape)) inside[shape] = source_.nudged(shape, 0);
      move.push_back(inside[shape]);
    }
    if (move.empty() || move.size() > runs) return;
    extend(root(seed.variant), move);
    for (size_t used = move.size(); used < runs / 2 && !result_.fails; used += move.size())
      extend(root(source_.chance(0.5) ? seed.variant : nextVariant()), moves_.varied(moves_.varied(move)));
  }

  /// Returns its number of runs.
  size_t climbStaircase(bool fromStart) {
    const size_t start = fromStart ? root(leaking_[source_.below(leaking_.size())]) : pick();
    const size_t before = result_.runsTried;
    Move move = staircases_.next(*states_[start].process, result_.runsTried);
    move.insert(move.end(), {source_.worstShape(), source_.heavyShape()});
    llvm::append_range(move, moves_.fresh());
    extend(start, move);
    return result_.runsTried - before;
  }

  void tryOneMove() {
    constexpr size_t kLeastStates = 4;
    if (states_.size() < kLeastStates || source_.chance(0.08)) {
      Move move;
      for (size_t count = 1 + source_.below(4); count > 0; --count) llvm::append_range(move, moves_.fresh());
      return extend(root(nextVariant()), move);
    }
    const size_t at = pick();
    State& state = states_[at];
    ++state.visits;
    const double choice = source_.fraction();
    if (choice < 0.2 && !state.closest.empty()) return extend(at, moves_.varied(state.closest));
    if (choice < 0.42 && state.parent) return varyHistory(at);
    const State& other = states_[choice < 0.58 ? pick() : at];
    const Move& borrowed = source_.chance(0.5) ? other.closest : other.move;
    extend(at, &other == &state || borrowed.empty() ? moves_.fresh() : Move(borrowed));
  }

  /// Goes back a few states, and comes to the closest move again by a slightly different way.
  void varyHistory(size_t at) {
    Move tail = states_[at].closest;
    do {
      tail.insert(tail.begin(), states_[at].move.begin(), states_[at].move.end());
      at = *states_[at].parent;
    } while (states_[at].parent && (moves_.hasOnePattern() || source_.chance(0.6)));
    extend(at, moves_.varied(std::move(tail)));
  }

  /// The best of a few. A state loses its appeal as moves from it come to nothing.
  size_t pick() {
    const auto appeal = [&](size_t at) {
      const State& state = states_[at];
      return std::max(state.strain, state.visits < 3 ? 1.15 * state.promise : 0) - 0.04 * std::sqrt(state.visits);
    };
    size_t best = source_.below(states_.size());
    for (size_t rivals = std::min<size_t>(3 + states_.size() / 4, 96); rivals > 0; --rivals)
      if (const size_t rival = source_.below(states_.size()); appeal(rival) > appeal(best)) best = rival;
    return best;
  }

  /// Mostly in the runtime's order, which has the most telling first.
  size_t nextVariant() {
    return source_.chance(0.5) ? turn_++ % runtime_.variantCount() : source_.below(runtime_.variantCount());
  }

  size_t root(size_t variant) {
    const auto [entry, isNew] = roots_.try_emplace(variant, states_.size());
    if (isNew) states_.push_back({runtime_.start({exploration_.capacity, variant}), variant});
    return entry->second;
  }

  /// Sizes count to a tenth, and small ones not at all, so that the conditions are few.
  std::vector<int64_t> coarseCondition(const Process& process, int64_t firstLiveBytes) const {
    const auto level = [](int64_t bytes) { return std::llround(8 * std::log2(static_cast<double>(bytes) + 1)); };
    std::vector<int64_t> levels = {level(firstLiveBytes)};
    for (const int64_t bytes : conditionOf(process))
      if (bytes > mostLive_ / 12) levels.push_back(level(bytes));
    return levels;
  }

  void extend(size_t at, const Move& move) {
    const auto process = states_[at].process->clone();
    const size_t variant = states_[at].variant;
    int64_t firstLiveBytes = states_[at].firstLiveBytes;
    Move since;
    for (const Point& shape : move) {
      source_.trim();
      const SizedRun& run = source_.sized(shape);
      if (firstLiveBytes == 0 && moves_.hasOnePattern()) firstLiveBytes = run.peakLiveBytes;
      const RunOutcome outcome = process->run(run);
      ++result_.runsTried;
      since.push_back(shape);
      if (outcome.oom || outcome.peakReservedBytes > result_.bytes) keepOrder(at, since, outcome);
      if (outcome.oom) return;
      State& state = states_[at];
      const double strain = outcome.strain;
      if (strain > state.strain) {
        state.strain = strain;
        state.closest.assign(since.end() - std::min<ptrdiff_t>(std::ssize(since), 2), since.end());
      }
      if (!conditions_.insert(coarseCondition(*process, firstLiveBytes)).second) continue;
      states_.push_back(
          {process->clone(), variant, at, std::exchange(since, {}), {shape}, 0, state.strain, 0, firstLiveBytes});
      at = states_.size() - 1;
    }
  }

  void keepOrder(size_t at, const Move& since, const RunOutcome& outcome) {
    result_.order = {since, states_[at].variant};
    Move& shapes = result_.order.shapes;
    for (; states_[at].parent; at = *states_[at].parent)
      shapes.insert(shapes.begin(), states_[at].move.begin(), states_[at].move.end());
    result_.bytes = std::max(result_.bytes, outcome.peakReservedBytes);
    result_.fails = outcome.oom;
  }

  const Target& runtime_;
  ShapeSource& source_;
  const Exploration& exploration_;
  Attack& result_;
  MoveMaker moves_;
  Staircases staircases_;
  int64_t mostLive_;
  std::vector<size_t> leaking_;  ///< The variants that a staircase can harm.
  size_t turn_ = 0;
  std::vector<State> states_;
  std::map<size_t, size_t> roots_;  ///< By variant.
  std::set<std::vector<int64_t>> conditions_;
};

}  // namespace

void explore(const Target& runtime, ShapeSource& source, const Exploration& exploration, Attack& result) {
  for (size_t done = 0; done < exploration.runs && !result.fails; done += kRunsInOneRound)
    Explorer(runtime, source, exploration, result).run(std::min(exploration.runs - done, kRunsInOneRound));
}

}  // namespace memplan::adversary
