#include <llvm/ADT/STLExtras.h>

#include "bench/adversary/history_search.h"

namespace memplan::adversary {
namespace {

using Runs = std::vector<const SizedRun*>;

/// An allocator suffers most when small shapes leave it regions too small for large ones, and when a cached pattern is
/// held beside a run that cannot use it. So each order is a history, followed by a finale of heavy shapes.
class OrderSearch {
 public:
  OrderSearch(const Target& runtime, ShapeSamples& samples, int64_t capacity, size_t mostRuns)
      : runtime_(runtime), samples_(samples), capacity_(capacity), mostRuns_(mostRuns) {}

  /// Two searches of one domain differ in their samples and in `firstVariant`.
  Attack run(size_t firstVariant) {
    const auto goesOn = [&](size_t runs) { return !result_.fails && result_.runsTried < runs; };
    const size_t variants = runtime_.variantCount();
    // One shape gives every order the same runs, and only the variants are left to try.
    if (samples_.all(1)) {
      for (size_t variant = 0; variant < variants && goesOn(mostRuns_); ++variant)
        replay(finale(variant), variant, /*probes=*/false);
      return std::move(result_);
    }
    lives_ = 16 * firstVariant;
    for (size_t index = 0; goesOn(mostRuns_); ++index) {
      Runs order = history(index);
      llvm::append_range(order, finale(index));
      replay(order, (index + firstVariant) % variants, /*probes=*/false);
      // Long lives get a third of the runs, once the short orders have had their first turn.
      if (index >= 6 && 3 * longRuns_ < result_.runsTried && goesOn(mostRuns_)) liveLong();
    }
    return std::move(result_);
  }

 private:
  static Runs eachTwice(const Runs& runs) {
    Runs doubled;
    for (const SizedRun* run : runs) doubled.insert(doubled.end(), 2, run);
    return doubled;
  }

  Runs drawn(size_t count) {
    Runs runs;
    for (size_t i = 0; i < count; ++i) runs.push_back(&samples_.draw(1));
    return runs;
  }

  /// The period is odd, so that each kind of history meets each variant.
  Runs history(size_t index) {
    const size_t round = index / 7;
    const size_t length = 3 + static_cast<size_t>(samples_.fraction() * 10);
    switch (index % 7) {
      case 0:
        return eachTwice(samples_.ladder(round == 0 ? 6 : length, /*growsBatch=*/true));
      case 1:
        return eachTwice(samples_.ladder(round == 0 ? 6 : length, /*growsBatch=*/false));
      case 2:
        return round % 2 == 0 ? drawn(round / 2 % 3) : samples_.ladder(2 * length, round % 4 == 1);
      case 3:
      case 4: {
        Runs runs = drawn(length);
        llvm::sort(runs, [](const SizedRun* a, const SizedRun* b) {
          return std::tie(a->peakLiveBytes, a->point) < std::tie(b->peakLiveBytes, b->point);
        });
        return index % 7 == 3 ? eachTwice(runs) : runs;
      }
      default: {
        Runs runs;
        for (const SizedRun* run : drawn(length)) {
          runs.push_back(run);
          const double choice = samples_.fraction();
          if (choice < 0.25) runs.push_back(run);
          if (choice > 0.6) addCollision(runs, *run, 0.3 * samples_.fraction());
        }
        return runs;
      }
    }
  }

  void liveLong() {
    const size_t before = result_.runsTried;
    const size_t variant = lives_ % runtime_.variantCount();
    replay(longLife(lives_++), variant, /*probes=*/true);
    longRuns_ += result_.runsTried - before;
  }

  /// A server's life. Each cached pattern can take a little more of the allocator for good, so failures come late.
  /// The kinds are a fine ladder, a coarse one again and again, one with a heavy shape after each rung, and a shuffle.
  Runs longLife(size_t index) {
    const size_t most = std::clamp<size_t>(mostRuns_ / 10, 16, 200);
    const size_t length = most / 4 + static_cast<size_t>(samples_.fraction() * static_cast<double>(most) * 0.75);
    // Without a leak, it is the collisions of a shuffle that wear a process out.
    const size_t kind = runtime_.leaks() || index % 3 == 2 ? index % 5 : 4;
    if (kind == 0 || kind == 3) return eachTwice(samples_.ladder(length / 2, /*growsBatch=*/index % 20 == 18));
    const Runs pool =
        kind == 4 ? drawn(length / 3) : samples_.ladder(length / (kind == 1 ? 10 : 3) + 2, /*growsBatch=*/false);
    Runs runs;
    for (size_t i = 0; runs.size() < length; ++i) {
      if (kind == 1) runs.insert(runs.end(), 2, &samples_.around(pool[i % pool.size()]->point, 0.1));
      if (kind == 2) runs.insert(runs.end(), {pool[i % pool.size()], pool[i % pool.size()], &samples_.draw(0.07)});
      if (kind != 4) continue;
      runs.push_back(pool[static_cast<size_t>(samples_.fraction() * static_cast<double>(pool.size()))]);
      llvm::append_range(runs, collidingPair(1));
    }
    return runs;
  }

  /// Two shapes from the top `share` of the range with one key, in either order; or one, where nothing collides.
  Runs collidingPair(double share) {
    Runs pair = {&samples_.draw(share * samples_.fraction())};
    addCollision(pair, *pair.front(), share * samples_.fraction() * samples_.fraction());
    if (samples_.fraction() < 0.5) std::swap(pair.front(), pair.back());
    return pair;
  }

  void addCollision(Runs& runs, const SizedRun& first, double share) {
    if (const SizedRun* partner = samples_.collidingWith(first, share, runtime_)) runs.push_back(partner);
  }

  /// A heavy shape records its pattern, and then others with its key run beside that pattern's block.
  Runs finale(size_t index) {
    const SizedRun& worst = samples_.worst();
    const SizedRun* first =
        index % 3 == 0 ? nullptr : samples_.collidingWith(worst, 0.25 * samples_.fraction(), runtime_);
    Runs runs = {first != nullptr ? first : &worst, &worst};
    addCollision(runs, worst, 0.04 * samples_.fraction());
    const SizedRun& other = samples_.draw(0.1);
    runs.push_back(&other);
    addCollision(runs, other, 0.05 * samples_.fraction());
    return runs;
  }

  /// With `probes`, a copy of the process is sent heavy shapes every few runs, which leaves its history as it was.
  void replay(const Runs& order, size_t variant, bool probes) {
    const auto process = runtime_.start({.capacity = capacity_, .variant = variant});
    RunOrder tried{.variant = variant};
    for (const SizedRun* run : order) {
      if (!result_.tryRun(*process, *run, tried)) return;
      if (!probes || tried.shapes.size() % 4 != 0) continue;
      const auto copy = process->clone();
      const size_t length = tried.shapes.size();
      for (const SizedRun* probe : length % 16 == 0 ? Runs{&samples_.worst()} : collidingPair(0.4))
        if (!result_.tryRun(*copy, *probe, tried)) return;
      tried.shapes.resize(length);
      tried.outcomes.resize(length);
    }
    samples_.trim();
  }

  const Target& runtime_;
  ShapeSamples& samples_;
  int64_t capacity_;
  size_t mostRuns_;
  size_t lives_ = 0;
  size_t longRuns_ = 0;
  Attack result_;
};

}  // namespace

Attack attackWithOrders(const Target& runtime, ShapeSamples& samples, int64_t capacity, size_t effort) {
  const size_t runs = affordableRuns(runtime.program(), effort);
  const auto search = [&](size_t firstVariant) {
    return searchHistory(runtime, samples, capacity, runs, [&](size_t mostRuns) {
      return OrderSearch(runtime, samples, capacity, mostRuns).run(firstVariant);
    });
  };
  Attack first = search(0);
  if (first.fails) return first;
  samples.varyWorkspace();
  Attack second = search(1);
  second.runsTried += first.runsTried;
  return second;
}

}  // namespace memplan::adversary
