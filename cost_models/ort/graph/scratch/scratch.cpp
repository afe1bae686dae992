#include "cost_models/ort/graph/scratch/scratch.h"

namespace memplan::ort {

Expr sizeOf(const Value& value, int64_t axis) {
  const auto index = normalAxis(axis, value.rank());
  if (!index) return 1;
  return value.shape[*index].isDataDependent() ? value.boundedShape()[*index] : value.shape[*index];
}

Expr countOf(const Value& value) { return value.form == Value::Form::Absent ? 0 : product(value.boundedShape()); }

Scratch onlyIf(Expr condition, Scratch scratch) {
  for (Expr& bytes : scratch.bytes) bytes = select(condition, bytes, 0);
  return scratch;
}

// From opset 13, an axis other than the last is moved there and back.
Scratch softmaxScratch(const KernelCall& call) {
  const size_t rank = call.in(0).rank();
  if (call.node.opset < 13 || normalAxis(call.node.integerAttribute("axis", -1), rank) == rank - 1) return {};
  return {{call.in(0).bytes(), call.in(0).bytes()}};
}

// The runtime replaces these operators by their definitions, which keep a few tensors of the input's size at once.
Scratch expandedFunctionScratch(const KernelCall& call) {
  const Expr inFloat = countOf(call.in(0)) * std::max<int64_t>(call.width(), 4);
  return {.bytes = Dims(3, inFloat),
          .caveat = "The runtime expands some operators into several; their intermediate tensors are estimated."};
}

// Weights are unpacked for one matrix product, and newer versions do large ones in parts.
Scratch quantizedWeightScratch(const KernelCall& call) {
  constexpr int64_t kLargestWhole = int64_t{256} << 20;
  constexpr int64_t kPartRows = 32768;
  const Expr block = std::max<int64_t>(call.node.integerAttribute("block_size", 1), 1);
  const Expr rowBytes = ceilDiv(call.node.integerAttribute("K", 0), block) * block * call.width();
  const int64_t rows = call.node.integerAttribute("N", 0);
  const bool inParts = call.node.is("MatMulNBits") && !call.node.onCpu && call.graph.options().minorVersion >= 30 &&
                       !call.has(4) && rows > 2 * kPartRows && (rowBytes * rows).value() > kLargestWhole;
  return {.bytes = {rowBytes * (inParts ? kPartRows : rows)},
          .caveat =
              "Quantised matrix products count an unpacked copy of their weights, which kernels for a few "
              "rows do without."};
}

}  // namespace memplan::ort
