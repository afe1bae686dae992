#include "planner/size_rule_text.h"

#include <fmt/format.h>

#include "core/text.h"

namespace memplan {
namespace {

constexpr int64_t kLongestPeriod = 4096;

std::string listWithOr(std::vector<std::string> items) {
  const std::string last = items.back();
  items.pop_back();
  return items.empty() ? last : join(items, ", ") + " or " + last;
}

enum class Residue : uint8_t { Unseen, Accepted, Rejected };

/// The verdict on each remainder, if it is the same for all the values with that remainder.
std::optional<std::vector<Residue>> residuesOf(const IntSet& asked, const IntSet& accepted, int64_t period) {
  std::vector<Residue> residues(period);
  for (const Interval piece : asked.intervals()) {
    for (int64_t value = piece.lo; value <= piece.hi; ++value) {
      const Residue verdict = accepted.contains(value) ? Residue::Accepted : Residue::Rejected;
      Residue& known = residues[value % period];
      if (known != Residue::Unseen && known != verdict) return std::nullopt;
      known = verdict;
    }
  }
  return residues;
}

std::string describeResidues(const std::string& name, const std::vector<Residue>& residues) {
  constexpr int64_t kListedRun = 4;
  const int64_t period = std::ssize(residues);
  const auto accepts = [&](int64_t at) { return residues[at % period] == Residue::Accepted; };
  // From 1 up to the period itself, so that 0 follows the remainders that it adjoins.
  std::vector<std::string> items;
  for (int64_t first = 1; first <= period; ++first) {
    if (!accepts(first)) continue;
    int64_t last = first;
    while (last + 1 < period && accepts(last + 1)) ++last;
    if (last - first < kListedRun) last = first;
    items.push_back(last > first ? fmt::format("{} to {}", first, last) : std::to_string(first % period));
    first = last;
  }
  if (items == std::vector<std::string>{"0"}) return fmt::format("{} is a multiple of {}", name, period);
  return fmt::format("{} mod {} is {}", name, period, listWithOr(items));
}

std::string describeGaps(const std::string& name, const IntSet& asked, const IntSet& accepted) {
  constexpr int64_t kMostValues = 1 << 22;
  constexpr size_t kListedPieces = 6;
  const int64_t span = accepted.hull().hi - accepted.hull().lo;
  for (int64_t period = 2; period <= std::min(span, kLongestPeriod) && asked.count() <= kMostValues; ++period) {
    if (const auto residues = residuesOf(asked, accepted, period)) return describeResidues(name, *residues);
  }
  std::vector<std::string> pieces;
  for (const Interval piece : accepted.intervals()) {
    if (pieces.size() == kListedPieces) {
      pieces.push_back(fmt::format("one of {} more intervals", accepted.intervals().size() - kListedPieces));
      break;
    }
    pieces.push_back(IntSet(piece).toString());
  }
  return fmt::format("{} is {}", name, listWithOr(pieces));
}

}  // namespace

std::string describeAccepted(const std::string& name, const IntSet& asked, const IntSet& accepted) {
  const Interval ends = accepted.hull();
  if (ends.isPoint()) return fmt::format("{} is {}", name, ends.lo);
  std::vector<std::string> parts;
  bool explainsLow = ends.lo == asked.hull().lo;
  bool explainsHigh = ends.hi == asked.hull().hi;
  if (asked.within(ends) != accepted) {
    // A periodic rule may account for the rejected ends too.
    const std::string inner = describeGaps(name, asked.within(ends), accepted);
    const bool periodic = !inner.starts_with(name + " is ") || inner.starts_with(name + " is a ");
    const auto covers = [&](Interval range) {
      return !periodic || describeGaps(name, asked.within(range), accepted) == inner;
    };
    explainsLow = explainsLow || covers({0, ends.hi});
    explainsHigh = explainsHigh || covers({ends.lo, kInfinity});
    parts.push_back(inner);
  }
  if (!explainsLow) parts.push_back(fmt::format("{} >= {}", name, ends.lo));
  if (!explainsHigh) parts.push_back(fmt::format("{} <= {}", name, ends.hi));
  return join(parts, " and ");
}

}  // namespace memplan
