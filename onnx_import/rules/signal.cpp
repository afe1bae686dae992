#include "core/limits.h"
#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

/// The spectrum of a real signal is symmetric, so about half of it is kept.
Expr oneSidedBins(Expr length) { return floorDiv(length, 2) + 1; }

void dft(RuleContext& node) {
  Dims shape = node.shape(0, 2, limits::kRank);
  const int64_t fallback = node.opset() < 20 ? node.intAttribute("axis", 1) : -2;
  Expr& size = shape[node.axis(node.hasInput(2) ? node.constant(2) : fallback, shape.size())];
  const bool realResult = node.flag("onesided") && node.flag("inverse");
  if (node.hasInput(1)) {
    size = node.integer(1);
    node.require(less(0, size), "its length must be positive");
  } else if (realResult) {
    size = (size - 1) * 2;
  }
  if (node.flag("onesided") && !realResult) size = oneSidedBins(size);
  shape.back() = realResult ? 1 : 2;
  node.setOutput(0, node.type(0), shape);
}

void stft(RuleContext& node) {
  const Dims& signal = node.shape(0, 2, 3);
  const Expr step = node.integer(1);
  Expr frame = signal[1];
  if (node.hasInput(2)) {
    frame = node.shape(2, 1)[0];
  } else if (node.hasInput(3)) {
    frame = node.integer(3);
  }
  node.require(less(0, step), "its frame step must be positive");
  node.require(lessEqual(frame, signal[1]), "a frame must fit in the signal");
  const Expr frames = floorDiv(signal[1] - frame, maximum(step, 1)) + 1;
  node.setOutput(0, node.type(0), {signal[0], frames, node.flag("onesided", true) ? oneSidedBins(frame) : frame, 2});
}

DataType requestedType(const RuleContext& node) { return node.typeAttribute("output_datatype", DataType::Float32); }

void window(RuleContext& node) { node.setOutput(0, requestedType(node), {node.integer(0)}); }

void melWeightMatrix(RuleContext& node) {
  node.setOutput(0, requestedType(node), {oneSidedBins(node.integer(1)), node.integer(0)});
}

void rfft(RuleContext& node) {
  Dims shape = node.shape(0, 1, limits::kRank);
  shape.back() = oneSidedBins(shape.back());
  shape.push_back(2);
  node.setOutput(0, node.type(0), shape);
}

void irfft(RuleContext& node) {
  Dims shape = node.shape(0, 2, limits::kRank);
  shape.pop_back();
  shape.back() = (shape.back() - 1) * 2;
  node.setOutput(0, node.type(0), shape);
}

void unfoldTensor(RuleContext& node) {
  Dims shape = node.shape(0);
  const int64_t frame = node.positiveAttribute("size");
  Expr& size = shape[node.axisAttribute("dim", -1, shape.size())];
  node.require(lessEqual(frame, size), "a frame must fit in the signal");
  size = floorDiv(size - frame, node.positiveAttribute("step", 1)) + 1;
  shape.push_back(frame);
  node.setOutput(0, node.type(0), shape);
}

constexpr OperatorRule kSignalRules[] = {
    {"BlackmanWindow", window},
    {"DFT", dft},
    {"HammingWindow", window},
    {"HannWindow", window},
    {"MelWeightMatrix", melWeightMatrix},
    {"STFT", stft},
    {"Irfft", irfft, kMicrosoftDomain},
    {"Rfft", rfft, kMicrosoftDomain},
    {"UnfoldTensor", unfoldTensor, kMicrosoftDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> signalRules() { return kSignalRules; }

}  // namespace memplan
