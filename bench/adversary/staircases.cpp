#include "bench/adversary/staircases.h"

#include <bit>
#include <set>

#include "core/byte_size.h"

namespace memplan::adversary {

/// A shape that wastes about the most of such a region, and whose own run needs no larger one.
Point Staircases::fittingRegion(int64_t region) {
  constexpr int kTries = 20;
  // With less than this left over, the pattern would get the whole region, and every later one would fit there.
  constexpr int64_t kLeastRest = 129 * kMiB;
  const auto mostPattern = static_cast<double>(std::max(region - kLeastRest, region / 2) + 1);
  const auto fillOf = [&](const Point& shape, double pattern) {
    const auto buffer = static_cast<double>(largestBufferOf(source_.sized(shape)));
    return std::max(pattern / mostPattern, buffer / static_cast<double>(region));
  };
  const auto missOf = [&](const Point& shape) {
    const double pattern = patternOf(shape);
    const double fill = fillOf(shape, pattern);
    return fill > 1 ? fill - 0.5 : 1 - pattern / mostPattern;
  };
  const Point from = source_.chance(0.5) ? source_.worstShape() : source_.heavyShape();
  Point best = source_.scaled(from, 1 / std::max(fillOf(from, patternOf(from)), 1.0));
  double leastMiss = missOf(best);
  for (int i = 0; i < kTries && leastMiss > 0.02; ++i) {
    Point other = leastMiss > 0.5 && i % 2 == 0 ? source_.anyShape() : source_.nudged(best, std::min(leastMiss, 0.4));
    if (const double miss = missOf(other); miss < leastMiss) best = std::move(other), leastMiss = miss;
  }
  return best;
}

Point Staircases::nextTop() {
  const size_t kind = made_++ % kKinds;
  Point worst = source_.worstShape();
  if (kind == 1) return worst;
  // Regions stop growing at a gibibyte, unless one request needs more.
  if (kind != 3) return fittingRegion(kGiB);
  const uint64_t region = std::bit_ceil(static_cast<uint64_t>(patternOf(worst))) >> source_.below(3);
  return fittingRegion(std::max(static_cast<int64_t>(region), kMiB));
}

/// By the size of their patterns. Each needs a key of its own, so a walk spreads along the shapes of about one size.
std::map<double, Point> Staircases::stepsBelow(const Point& top) {
  constexpr double kMostSteps = 400;
  const double count = std::min(static_cast<double>(capacity_) / kGiB * (1 + 0.6 * source_.fraction()) + 4, kMostSteps);
  const double most = patternOf(top);
  double band = 0.01 + 0.12 * source_.fraction() * source_.fraction();
  std::vector<Point> walked = {top};
  std::map<double, Point> steps = {{most, top}};
  std::set<int64_t> keys = {*runtime_.patternKey(top)};
  for (int attempt = 0; attempt < 10 * count && static_cast<double>(steps.size()) < count; ++attempt) {
    source_.trim();
    const Point& from = walked[source_.below(walked.size())];
    const Point shape = source_.nudged(from, 2 * band * source_.fraction());
    band = std::min(band * (1 + 0.3 / count), 0.45);
    const int64_t key = *runtime_.patternKey(shape);
    if (keys.contains(key)) continue;
    const double bytes = patternOf(shape);
    if (bytes > most || bytes < most * (1 - band)) continue;
    walked.push_back(shape);
    if (steps.emplace(bytes, shape).second) keys.insert(key);
  }
  return steps;
}

Move Staircases::next(const Process& start, size_t& runs) {
  constexpr size_t kMostSkipped = 8;
  const std::map<double, Point> steps = stepsBelow(nextTop());
  const double most = steps.rbegin()->first;
  std::unique_ptr<Process> process = start.clone();
  Move move;
  size_t skipped = 0;
  for (const auto& [bytes, shape] : steps) {
    if (bytes <= static_cast<double>(largestLeakOf(*process))) continue;
    source_.trim();
    std::unique_ptr<Process> after = process->clone();
    runs += 2;
    const bool fails = after->run(source_.sized(shape)).oom || after->run(source_.sized(shape)).oom;
    // Where two patterns end up side by side, their places merge into one that serves all the rest.
    if (!fails && static_cast<double>(largestLeakOf(*after)) > most) {
      if (++skipped == kMostSkipped) break;
      continue;
    }
    move.insert(move.end(), 2, shape);
    if (fails) break;
    process = std::move(after);
    skipped = 0;
  }
  return move;
}

}  // namespace memplan::adversary
