#include "cost_models/ort/graph/passes/transpose_handlers.h"

#include "cost_models/op_table.h"
#include "cost_models/ort/graph/passes/matching.h"

namespace memplan::ort {
namespace {

bool pushLeaving(const Push& p, const Ints& outputPerm) {
  for (const size_t slot : p.slots) p.moves.transposeInput(p.node, slot, inverseOf(p.perm));
  p.moves.transposeOutputs(p.node, outputPerm);
  return true;
}

/// The axes of the untransposed input that these axes of the transposed one are.
std::optional<Ints> originalAxes(const Push& p, const std::optional<Ints>& listed) {
  if (!listed) return std::nullopt;
  Ints axes;
  for (const int64_t axis : *listed) {
    const auto index = normalAxis(axis, p.perm.size());
    if (!index || llvm::is_contained(axes, p.perm[*index])) return std::nullopt;
    axes.push_back(p.perm[*index]);
  }
  return axes;
}

std::optional<Ints> constantList(const Push& p, std::string_view attribute, size_t slot) {
  return p.graph.in(p.node, slot).producer == nullptr ? listOf(p.graph, p.node, attribute, slot) : std::nullopt;
}

bool pushPlain(const Push& p) { return pushLeaving(p, p.perm); }
bool pushNever(const Push& /*push*/) { return false; }

bool pushBroadcast(const Push& p) {
  for (const size_t slot : p.slots) {
    if (!p.graph.in(p.node, slot).weak || p.graph.in(p.node, slot).rank() > p.perm.size()) return false;
  }
  for (const size_t slot : p.slots) p.moves.raiseRank(p.node, slot, p.perm.size());
  return pushPlain(p);
}

bool pushAlongAxis(const Push& p, int64_t defaultAxis, bool dropsAxis) {
  const auto axes = originalAxes(p, Ints{p.node.integerAttribute("axis", defaultAxis)});
  if (!axes) return false;
  p.node.setAttribute({.name = "axis", .integer = axes->front()});
  return pushLeaving(p, dropsAxis ? withoutAxes(p.perm, *axes) : p.perm);
}

bool pushConcatOrSplit(const Push& p) { return pushAlongAxis(p, 0, false); }
bool pushArgReduce(const Push& p) { return pushAlongAxis(p, 0, p.node.integerAttribute("keepdims", 1) == 0); }

bool pushGather(const Push& p) {
  const WorkValue& index = p.graph.in(p.node, 1);
  return index.isConstant() && index.rank() == 0 && pushAlongAxis(p, 0, true);
}

// Before opset 13 it flattens the axes on either side of `axis`, so none may cross.
bool pushSoftmax(const Push& p) {
  if (p.node.opset >= 13) return pushAlongAxis(p, -1, false);
  const auto axis = normalAxis(p.node.integerAttribute("axis", 1), p.perm.size());
  const auto isBefore = [&](int64_t other) { return static_cast<size_t>(other) < *axis; };
  return axis && llvm::all_of(llvm::ArrayRef<int64_t>(p.perm).take_front(*axis), isBefore) && pushPlain(p);
}

bool pushShape(const Push& p) {
  const auto rank = static_cast<int64_t>(p.perm.size());
  const auto [begin, end] = shapeSlice(p.node, rank);
  p.moves.transposeInput(p.node, 0, inverseOf(p.perm));
  const TensorId result = p.node.output(0);
  const TensorId whole =
      p.graph.addValue(p.graph[result].name, DataType::Int64, {rank}, WeakDims{WeakDim::number(rank)});
  p.graph[whole].elements = p.graph.in(p.node, 0).shape;
  p.node.attributes = nullptr;
  p.graph.setOutput(p.node, 0, whole);
  p.graph.addNode("Gather", p.node, {whole, p.graph.addInts(Ints(p.perm.begin() + begin, p.perm.begin() + end))},
                  {result});
  return true;
}

bool pushPad(const Push& p) {
  Ints order = inverseOf(p.perm);
  for (const int64_t axis : inverseOf(p.perm)) order.push_back(axis + static_cast<int64_t>(p.perm.size()));
  if (p.node.input(3) != kNoTensor) return false;
  if (p.node.opset >= 11) {
    p.moves.reorderList(p.node, 1, order);
  } else {
    const Ints pads = constantList(p, "pads", 1).value_or(Ints());
    if (pads.size() != order.size()) return false;
    setList(p.graph, p.node, "pads", 1, 11, composed(pads, order));
  }
  return pushPlain(p);
}

bool pushTile(const Push& p) {
  p.moves.reorderList(p.node, 1, inverseOf(p.perm));
  return pushPlain(p);
}

bool pushReduce(const Push& p) {
  auto axes = originalAxes(p, constantList(p, "axes", 1));
  if (!axes) return false;
  const bool keepsRank = p.node.integerAttribute("keepdims", 1) != 0;
  if (axes->empty())
    return pushLeaving(p, keepsRank || p.node.integerAttribute("noop_with_empty_axes", 0) != 0 ? p.perm : Ints());
  llvm::sort(*axes);
  setList(p.graph, p.node, "axes", 1, p.node.is("ReduceSum") ? 13 : 18, *axes);
  return pushLeaving(p, keepsRank ? p.perm : withoutAxes(p.perm, *axes));
}

bool pushSqueeze(const Push& p) {
  auto axes = originalAxes(p, constantList(p, "axes", 1));
  if (!axes || axes->empty()) return false;
  llvm::sort(*axes);
  setList(p.graph, p.node, "axes", 1, 13, *axes);
  return pushLeaving(p, withoutAxes(p.perm, *axes));
}

bool pushUnsqueeze(const Push& p) {
  const auto listed = constantList(p, "axes", 1);
  if (!listed) return false;
  Ints axes;
  for (const int64_t axis : *listed) {
    const auto index = normalAxis(axis, p.perm.size() + listed->size());
    if (!index || llvm::is_contained(axes, static_cast<int64_t>(*index))) return false;
    axes.push_back(static_cast<int64_t>(*index));
  }
  return pushLeaving(p, withNewAxes(p.perm, axes));
}

bool pushSlice(const Push& p) {
  auto axes = originalAxes(p, constantList(p, "axes", 3));
  if (!axes) return false;
  if (axes->empty()) {
    const WeakShape& starts = p.graph.in(p.node, 1).weak;
    const size_t count =
        hasRank(starts, 1) ? starts->front().code() : constantList(p, "starts", 1).value_or(Ints()).size();
    if (count == 0 || count > p.perm.size()) return false;
    axes->assign(p.perm.begin(), p.perm.begin() + count);
  }
  setList(p.graph, p.node, "axes", 3, 10, *axes);
  return pushPlain(p);
}

bool pushTranspose(const Push& p) {
  const Ints perm = statedPermutation(&p.node);
  if (perm.size() != p.perm.size()) return false;
  p.moves.merge(p.transpose, p.node, perm);
  return true;
}

/// A Reshape that only moves axes of size 1 is a Transpose.
bool mergeWithReshape(const Push& p, Ints from, const Ints& to) {
  Ints perm;
  for (const int64_t size : to) {
    auto* const source = llvm::find_if(from, [&](int64_t other) { return other == size || (other > 1 && size != 1); });
    if (source == from.end() || *source != size) return false;
    perm.push_back(source - from.begin());
    *source = -1;
  }
  p.moves.merge(p.transpose, p.node, perm);
  return true;
}

/// A Reshape that only splits axes can split them before they are transposed.
bool pushSplittingReshape(const Push& p, const Ints& from, const Ints& to) {
  llvm::SmallVector<Ints, 6> pieces(from.size());
  size_t next = 0;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    int64_t size = 1;
    do {
      if (next == to.size()) return false;
      pieces[p.perm[axis]].push_back(static_cast<int64_t>(next));
      size = saturatingMul(size, to[next++]);
    } while (size < from[axis]);
    if (size != from[axis]) return false;
  }
  if (next != to.size()) return false;
  Ints order;
  for (const Ints& piece : pieces) order.append(piece);
  p.graph.setInput(p.node, 0, p.transpose.input(0));
  p.graph.setInput(p.node, 1, p.graph.addInts(composed(to, order)));
  p.moves.transposeOutputs(p.node, inverseOf(order));
  removeIfIdle(p.graph, p.transpose);
  return true;
}

bool pushReshape(const Push& p) {
  const auto from = staticSizes(p.graph.in(p.node, 0).weak);
  const auto to = staticSizes(p.graph.out(p.node).weak);
  if (!from || !to || !p.graph.in(p.node, 1).isConstant() || !p.graph.in(p.transpose, 0).weak ||
      llvm::is_contained(*to, 0))
    return false;
  if (to->size() == from->size()) return mergeWithReshape(p, *from, *to);
  return to->size() > from->size() && pushSplittingReshape(p, *from, *to);
}

}  // namespace

TransposeHandler transposeHandlerOf(const WorkNode& node) {
  using Inputs = TransposeHandler::Inputs;
  static const OpTable<TransposeHandler> kHandlers{
      {"Abs Acos Acosh Asin Asinh Atan Atanh Cast Ceil Celu Clip Cos Cosh DequantizeLinear Erf Exp Floor Gelu "
       "HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Neg Not QuantizeLinear Reciprocal Relu Round Selu "
       "Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh ThresholdedRelu",
       {pushPlain}},
      {"Add And BitShift Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or PRelu Pow Sub Sum "
       "Where Xor",
       {pushBroadcast, Inputs::NonScalar}},
      {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
       "ReduceSumSquare",
       {pushReduce}},
      // The runtime counts on these, and then passes them only in rare cases on the CPU.
      {"MaxPool Resize", {pushNever}},
      {"ArgMax ArgMin", {pushArgReduce}},
      {"Concat", {pushConcatOrSplit, Inputs::All}},
      {"Gather", {pushGather}},
      {"Hardmax LogSoftmax Softmax", {pushSoftmax}},
      {"Pad", {pushPad}},
      {"Reshape", {pushReshape, Inputs::First, false}},
      {"Shape", {pushShape, Inputs::First, false}},
      {"Slice", {pushSlice}},
      {"Split", {pushConcatOrSplit}},
      {"Squeeze", {pushSqueeze}},
      {"Tile", {pushTile}},
      {"Transpose", {pushTranspose, Inputs::First, false}},
      {"Unsqueeze", {pushUnsqueeze}},
  };
  return node.domain.empty() && !node.channelsLast ? kHandlers.find(node.op) : TransposeHandler{};
}

}  // namespace memplan::ort
