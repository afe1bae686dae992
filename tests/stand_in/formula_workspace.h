// A workspace that grows with the convolution as cuDNN's does: nothing, a copy of the input and the filter, or one of
// the output too. It keeps within memplan's envelope, so it tests what is planned around that, and not the envelope.
#pragma once

#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "convolution.h"
#include "device.h"

namespace stand_in {

/// How often the workspace holds each tensor: 0 or 1.
struct Copies {
  int64_t input = 0, output = 0, filter = 0;
};

struct EnvelopeRow {
  struct Condition {
    std::string trait;
    char sign;
    int64_t value;
  };
  Copies most;
  std::vector<Condition> conditions;
};

inline std::vector<EnvelopeRow> readEnvelope() {
  const char* path = std::getenv("STAND_IN_ENVELOPE");
  std::ifstream table(path != nullptr ? path : "");
  std::vector<EnvelopeRow> rows;
  for (std::string line; std::getline(table, line);) {
    std::istringstream cells(line);
    EnvelopeRow row;
    int64_t unused = 0;
    if (!(cells >> row.most.input >> row.most.output >> row.most.filter >> unused >> unused >> unused)) continue;
    for (std::string text; cells >> text;) {
      const size_t sign = text.find_first_of("<=>");
      row.conditions.push_back({text.substr(0, sign), text.at(sign), std::stoll(text.substr(text.find('=') + 1))});
    }
    rows.push_back(row);
  }
  if (rows.empty()) giveUp("STAND_IN_ENVELOPE must name convolution_envelope.tsv");
  return rows;
}

/// In the table's words. A trait that is left out may have any value.
inline std::map<std::string, int64_t> traitsOf(const Convolution& call, bool tf32) {
  const int64_t groups = call.input[1] / call.filter[1];
  const int64_t inputs = call.filter[1];
  const int64_t outputs = call.filter[0] / groups;
  const int64_t taps = product(std::span(call.filter).subspan(2));
  const int64_t vector = 16 / call.width();
  std::map<std::string, int64_t> traits{{"pass", call.pass},
                                        {"capability", capability()},
                                        {"heuristic_b", call.asksHeuristicB},
                                        {"tf32", tf32 || call.width() != 4},
                                        {"width", call.width()},
                                        {"groups", groups},
                                        {"inputs", inputs},
                                        {"outputs", outputs},
                                        {"aligned", inputs % vector == 0 && outputs % vector == 0},
                                        {"taps", taps},
                                        {"depth", taps * (call.pass == Convolution::kBackwardData ? outputs : inputs)},
                                        {"stride", std::ranges::max(call.strides)},
                                        {"dilation", std::ranges::max(call.dilations)},
                                        {"uneven", call.padsUnevenly}};
  // A line comes as an image of one row or column, and the strides of a single channel or pixel show no layout.
  if (std::ranges::min(std::span(call.input).subspan(2)) > 1) traits["rank"] = std::ssize(call.input) - 2;
  if (call.input[1] > 1 && product(std::span(call.input).subspan(2)) > 1) traits["channels_last"] = call.channelsLast;
  return traits;
}

/// The same for a layer at every batch and size. Half of the layers copy all, and a quarter nothing.
inline Copies copiesByGeometry(const Convolution& call) {
  uint64_t mixed = call.pass;
  for (const Sizes* sizes : {&call.filter, &call.strides, &call.dilations})
    for (const int64_t size : *sizes) mixed = (mixed ^ (mixed >> 29) ^ size) * 0x9E3779B97F4A7C15;
  const uint64_t quarter = mixed >> 62;
  return {.input = quarter >= 1, .output = quarter >= 2, .filter = quarter >= 1};
}

inline int64_t formulaBytes(const Convolution& call, bool tf32) {
  static const std::vector<EnvelopeRow> kEnvelope = readEnvelope();
  const std::map<std::string, int64_t> traits = traitsOf(call, tf32);
  const auto mayHold = [&](const EnvelopeRow::Condition& condition) {
    const auto found = traits.find(condition.trait);
    return found == traits.end() || found->second == condition.value ||
           condition.sign == (found->second < condition.value ? '<' : '>');
  };
  Copies copies = copiesByGeometry(call);
  for (const EnvelopeRow& row : kEnvelope) {
    if (!std::ranges::all_of(row.conditions, mayHold)) continue;
    if (row.most.input == 0 || row.most.filter == 0) return 0;
    copies.output = std::min(copies.output, row.most.output);
  }
  return call.width() * (copies.input * product(call.input) + copies.output * product(call.output) +
                         copies.filter * product(call.filter));
}

inline Workspace formulaWorkspace(const Convolution& call) {
  return {.usual = formulaBytes(call, true), .withoutTf32 = formulaBytes(call, false)};
}

}  // namespace stand_in
