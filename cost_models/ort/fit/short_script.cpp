#include "cost_models/ort/fit/short_script.h"

#include <llvm/ADT/STLExtras.h>

#include <set>
#include <utility>

namespace memplan {
namespace {

using Script = std::vector<ReplayScript::Instruction>;

/// A request under this share of the run's largest tensor is left out.
constexpr double kNegligibleShare = 1.0 / 200;
/// One of this share can open a region wherever it stands.
constexpr double kLargeShare = 0.6;
/// One of this share counts beside a large one, or while this share of the most so far is live; and any, this near to
/// that most.
constexpr double kMiddlingShare = 1.0 / 16;
constexpr double kHighPressure = 0.6;
constexpr double kPeakPressure = 0.95;
/// A repeated layer starts from other holes than the first, and by this many times it has met them all.
constexpr size_t kKeptRepeats = 2;
/// How many later places that look alike are tried as the start of a repeat.
constexpr size_t kMostPeriods = 16;

bool isRequest(const ReplayScript::Instruction& instruction) {
  using enum ReplayScript::Action;
  return instruction.action == Allocate || instruction.action == AllocateInPattern ||
         instruction.action == UseWorkspace;
}

/// Marks the requests that matter at this shape, and their releases.
void markTelling(const Script& script, size_t slotCount, const Rung& rung, int effort, std::vector<bool>& kept) {
  using enum ReplayScript::Action;
  // A workspace may be nothing at all, so it sets no scale.
  double largest = 0;
  for (const ReplayScript::Instruction& instruction : script)
    if (isRequest(instruction) && instruction.action != UseWorkspace)
      largest = std::max(largest, static_cast<double>(rung.sizes[instruction.sizeClass]) / effort);
  int largeCount = 0;
  std::vector<size_t> requestOf(slotCount, script.size());
  size_t lastTelling = 0;
  double live = 0;
  double mostLive = 0;
  for (size_t i = 0; i < script.size(); ++i) {
    const ReplayScript::Instruction& instruction = script[i];
    if (!isRequest(instruction) && instruction.action != Free) continue;
    const auto bytes = static_cast<double>(rung.sizes[instruction.sizeClass]);
    if (bytes <= kNegligibleShare * largest) continue;
    const bool isLarge = bytes >= kLargeShare * largest;
    if (instruction.action == Free) {
      live -= bytes, largeCount -= isLarge ? 1 : 0;
      if (const size_t request = std::exchange(requestOf[instruction.slot], script.size()); request <= lastTelling)
        kept[request] = kept[i] = true;
      continue;
    }
    const double pressure = (live + bytes) / std::max(mostLive, live + bytes) * effort;
    const bool isMiddling = bytes >= kMiddlingShare * largest;
    if (isLarge || pressure >= kPeakPressure || (isMiddling && (largeCount > 0 || pressure >= kHighPressure)))
      lastTelling = i, kept[i] = true;
    if (instruction.action == UseWorkspace) continue;
    live += bytes, largeCount += isLarge ? 1 : 0;
    mostLive = std::max(mostLive, live);
    requestOf[instruction.slot] = i;
  }
  for (const size_t request : requestOf)
    if (request <= lastTelling) kept[request] = true;
}

/// An instruction in a form that is the same in each repeat of a layer.
struct Token {
  ReplayScript::Action action;
  uint32_t sizeClass = 0;
  uint32_t age = 0;  ///< Of a release: how many of the live buffers are younger.
  uint32_t liveCount = 0;

  bool operator==(const Token&) const = default;
};

std::vector<Token> tokensOf(const Script& script, const std::vector<bool>& kept) {
  using enum ReplayScript::Action;
  std::vector<Token> tokens;
  std::vector<uint32_t> live;
  for (size_t i = 0; i < script.size(); ++i) {
    if (!kept[i]) continue;
    const ReplayScript::Instruction& instruction = script[i];
    Token& token =
        tokens.emplace_back(Token{instruction.action, instruction.sizeClass, 0, static_cast<uint32_t>(live.size())});
    if (instruction.action == Allocate || instruction.action == AllocateInPattern) live.push_back(instruction.slot);
    if (instruction.action != Free) continue;
    token.age = std::find(live.rbegin(), live.rend(), instruction.slot) - live.rbegin();
    live.erase(live.end() - 1 - token.age);
  }
  return tokens;
}

void collapseRepeats(std::vector<Token>& tokens, size_t keptRepeats) {
  constexpr size_t kLongestLayer = 2000;
  for (size_t start = 0; start < tokens.size(); ++start) {
    const auto first = tokens.begin() + static_cast<ptrdiff_t>(start);
    const size_t left = tokens.size() - start;
    for (size_t period = 1, tried = 0;
         period <= std::min(left / (keptRepeats + 2), kLongestLayer) && tried < kMostPeriods; ++period) {
      if (first[period] != *first) continue;
      ++tried;
      const size_t repeats = (std::mismatch(first + period, tokens.end(), first).first - first) / period;
      // Tensors take turns in two places, so one repeat less would leave them in the other.
      const size_t dropped = repeats > keptRepeats ? (repeats - keptRepeats) / 2 * 2 : 0;
      if (dropped == 0) continue;
      tokens.erase(first, first + dropped * period);
      break;
    }
  }
}

Script scriptOf(const std::vector<Token>& tokens) {
  using enum ReplayScript::Action;
  Script script;
  std::vector<uint32_t> live;
  std::vector<uint32_t> idle;
  for (const Token& token : tokens) {
    ReplayScript::Instruction& instruction =
        script.emplace_back(ReplayScript::Instruction{.sizeClass = token.sizeClass, .action = token.action});
    if (token.action == Free) {
      instruction.slot = idle.emplace_back(live[live.size() - 1 - token.age]);
      live.erase(live.end() - 1 - token.age);
    } else if (token.action == Allocate || token.action == AllocateInPattern) {
      if (idle.empty()) idle.push_back(live.size() + 1);
      instruction.slot = live.emplace_back(idle.back());
      idle.pop_back();
    }
  }
  return script;
}

}  // namespace

Script shortenScript(const ReplayScript& script, const AllocationProgram& program, const Ladders& grid, int effort) {
  using enum ReplayScript::Action;
  const Script& whole = script.instructions();
  if (whole.empty()) return {};
  // Sizes change their order down a ladder, so its middle has a say too.
  std::set<size_t> rungs;
  for (const std::vector<size_t>& path : grid.paths)
    rungs.insert({path.front(), path[path.size() / 4], path[path.size() / 2]});
  std::vector<bool> kept(whole.size());
  for (const size_t rung : rungs) markTelling(whole, script.slotCount(), grid.rungs[rung], effort, kept);
  for (size_t i = 0; i < whole.size(); ++i) {
    // An input is the first request, so even a small one can open a region.
    const bool isInput = (whole[i].action == Allocate || whole[i].action == Free) &&
                         program.buffers[whole[i].buffer].kind == Buffer::Kind::Input;
    if (isInput || whole[i].action == TakePatternBlock) kept[i] = true;
  }
  std::vector<Token> tokens = tokensOf(whole, kept);
  collapseRepeats(tokens, kKeptRepeats * effort);
  return scriptOf(tokens);
}

}  // namespace memplan
