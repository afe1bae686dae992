#include "cost_models/kernels/convolution_envelope.h"

#include <llvm/ADT/STLExtras.h>

#include "core/byte_size.h"
#include "core/text.h"
#include "cost_models/kernels/convolution_call.h"

namespace memplan {
namespace {

constexpr std::string_view kEnvelopeTable =
#include "convolution_envelope.tsv.inc"
    ;
/// Heuristic B asks for up to several times as much on a B200 as on any of these.
constexpr int kCommonCapabilities[] = {75, 80, 86, 89, 90, 120};

/// The table's columns of numbers, in order: how often each term of a ConvolutionCall counts.
enum Multiple : uint8_t { kInputs, kOutputs, kFilters, kPartialSums, kSlices, kMostSliceMiB, kMultipleCount };
using Multiples = std::array<int64_t, kMultipleCount>;

struct EnvelopeRow {
  Multiples multiples{};
  decltype(ConvolutionCall::traits) traits;
};

EnvelopeRow parseEnvelopeRow(std::string_view line) {
  const auto number = [](std::string_view text) { return parseInteger(text, "convolution_envelope.tsv"); };
  const std::vector<std::string_view> cells = split(line, '\t');
  EnvelopeRow row;
  for (size_t column = 0; column < kMultipleCount; ++column) row.multiples[column] = number(cells.at(column));
  for (const std::string_view condition : split(cells.at(kMultipleCount), ' ')) {
    const size_t sign = condition.find_first_of("<=>");
    Interval& range =
        row.traits.at(llvm::find(kConvolutionTraits, condition.substr(0, sign)) - kConvolutionTraits.begin());
    const int64_t value = number(condition.substr(condition.find('=') + 1));
    if (condition[sign] != '<') range.lo = value;
    if (condition[sign] != '>') range.hi = value;
  }
  return row;
}

const std::vector<EnvelopeRow>& envelopeRows() {
  static const std::vector<EnvelopeRow> kRows = [] {
    std::vector<EnvelopeRow> rows;
    for (const std::string_view line : split(kEnvelopeTable, '\n'))
      if (!line.empty() && !line.starts_with('#')) rows.push_back(parseEnvelopeRow(line));
    return rows;
  }();
  return kRows;
}

bool mayApply(const EnvelopeRow& row, const ConvolutionCall& call) {
  return std::ranges::equal(row.traits, call.traits,
                            [](Interval a, Interval b) { return a.lo <= b.hi && b.lo <= a.hi; });
}

Multiples worstMultiples(const ConvolutionCall& call, llvm::ArrayRef<int> capabilities) {
  if (capabilities.empty()) capabilities = kCommonCapabilities;
  const auto isFor = [](const EnvelopeRow& row, int capability) {
    return row.traits[kCapabilityTrait].contains(capability);
  };
  const bool areSurveyed = llvm::all_of(capabilities, [&](int capability) {
    return llvm::any_of(envelopeRows(), [&](const EnvelopeRow& row) { return isFor(row, capability); });
  });
  Multiples worst{};
  for (const EnvelopeRow& row : envelopeRows()) {
    if (!mayApply(row, call)) continue;
    if (areSurveyed && llvm::none_of(capabilities, [&](int capability) { return isFor(row, capability); })) continue;
    std::ranges::transform(worst, row.multiples, worst.begin(), std::ranges::max);
  }
  return worst;
}

}  // namespace

Expr convolutionWorkspaceBytes(const Convolution& convolution, CudnnPass pass, const WorkspaceTarget& target) {
  const ConvolutionCall call = callOf(convolution, pass, target);
  const Multiples times = worstMultiples(call, target.capabilities);
  // cuDNN cuts the sums into many slices only to fill the device, so only while the result is small.
  const Expr slices = minimum(times[kSlices] * call.partialSums, times[kMostSliceMiB] * kMiB);
  return sum({call.base, times[kInputs] * call.input, times[kOutputs] * call.output, times[kFilters] * call.filter,
              times[kPartialSums] * call.partialSums, slices});
}

}  // namespace memplan
