#include "cost_models/ort/graph/weak_rules.h"

#include "cost_models/op_table.h"
#include "cost_models/ort/graph/weak_inference.h"

namespace memplan::ort {

WeakDim WeakQuery::dim(size_t input, int64_t axis) const {
  const auto index = in(input) ? normalAxis(axis, in(input)->size()) : std::nullopt;
  return index ? (*in(input))[*index] : WeakDim();
}

WeakDim WeakQuery::numberIf(bool computable, size_t axis) const {
  if (!computable || axis >= rank()) return {};
  return WeakDim::number(graph.out(node, slot).shape[axis].constant().value_or(-1));
}

WeakDims WeakQuery::numbersIf(bool computable) const {
  WeakDims dims;
  for (size_t axis = 0; axis < rank(); ++axis) dims.push_back(numberIf(computable, axis));
  return dims;
}

bool WeakQuery::knowsFrom(size_t first) const {
  for (size_t input = first; input < node.inputs.size(); ++input) {
    if (node.inputs[input] != kNoTensor && !knows(input)) return false;
  }
  return true;
}

namespace {

using Query = const WeakQuery&;
using DimsRef = llvm::ArrayRef<WeakDim>;

bool allNumbers(DimsRef dims) {
  return llvm::all_of(dims, [](WeakDim dim) { return dim.isNumber(); });
}

bool listsAxis(const Ints& axes, size_t axis, size_t rank) {
  return llvm::any_of(axes, [&](int64_t listed) { return normalAxis(listed, rank) == axis; });
}

WeakDims broadcastDims(llvm::ArrayRef<DimsRef> shapes) {
  size_t rank = 0;
  for (const DimsRef shape : shapes) rank = std::max(rank, shape.size());
  WeakDims result(rank, WeakDim::number(1));
  for (const DimsRef shape : shapes) {
    for (size_t i = 0; i < shape.size(); ++i) {
      WeakDim& dim = result[rank - shape.size() + i];
      if (shape[i].is(1) || (dim.isNumber() && !dim.is(1))) continue;
      dim = dim.is(1) || shape[i].isNumber() || dim == shape[i] ? shape[i] : WeakDim();
    }
  }
  return result;
}

/// The shape that a tensor spells out. Of one that is computed, inference takes only the length.
WeakShape spelledShape(Query q, size_t input) {
  if (const auto sizes = q.graph.in(q.node, input).knownInts()) {
    WeakDims dims;
    for (const int64_t size : *sizes) dims.push_back(WeakDim::number(size));
    return dims;
  }
  if (!hasRank(q.in(input), 1) || !q.dim(input, 0).isNumber()) return std::nullopt;
  return WeakDims(static_cast<size_t>(q.dim(input, 0).code()));
}

/// For operators without a rule: all is known where every shape, and every input that may hold sizes, is known.
WeakShape staticOnly(Query q) {
  for (const TensorId input : q.node.inputs) {
    const WorkValue& value = q.graph[input];
    if (input == kNoTensor || value.isConstant()) continue;
    if (!isStatic(value.weak) || (isInteger(value.type) && value.rank() <= 1)) return std::nullopt;
  }
  return q.numbersIf(true);
}

WeakShape nothing(Query /*query*/) { return std::nullopt; }
WeakShape likeInput(Query q) { return q.in(0); }
WeakShape firstLikeInput(Query q) { return q.slot == 0 ? q.in(0) : staticOnly(q); }
WeakShape dynamicQuantize(Query q) { return q.slot == 0 ? q.in(0) : WeakDims(); }
WeakShape skipNorm(Query q) { return q.slot == 0 || q.slot == 3 ? q.in(0) : std::nullopt; }
WeakShape swiGlu(Query q) { return q.node.input(1) != kNoTensor ? q.in(0) : staticOnly(q); }
WeakShape likeIndices(Query q) { return q.in(1); }
WeakShape scalar(Query /*query*/) { return WeakDims(); }
WeakShape shapeOf(Query q) { return q.numbersIf(q.in(0).has_value()); }
WeakShape constantOfShape(Query q) { return spelledShape(q, 0); }
WeakShape range(Query q) { return q.numbersIf(q.knowsFrom(0)); }
WeakShape nonZero(Query q) { return WeakDims{q.numberIf(q.in(0).has_value(), 0), {}}; }
WeakShape selectedBoxes(Query /*query*/) { return WeakDims{{}, WeakDim::number(3)}; }

WeakShape broadcast(Query q) {
  llvm::SmallVector<DimsRef, 3> shapes;
  for (size_t input = 0; input < q.node.inputs.size(); ++input) {
    if (!q.in(input)) return std::nullopt;
    shapes.push_back(*q.in(input));
  }
  return broadcastDims(shapes);
}

WeakShape expand(Query q) {
  const WeakShape target = spelledShape(q, 1);
  if (!q.in(0) || !target) return std::nullopt;
  return broadcastDims({*q.in(0), *target});
}

WeakShape matMul(Query q) {
  const size_t right = q.node.is("QLinearMatMul") ? 3 : 1;
  if (!q.in(0) || !q.in(right) || q.in(0)->empty() || q.in(right)->empty()) return std::nullopt;
  const auto matrices = [&](size_t input, std::string_view transposed, std::string_view batchTransposed) {
    WeakDims dims = *q.in(input);
    if (dims.size() > 2 && q.node.integerAttribute(batchTransposed, 0) != 0)
      std::rotate(dims.begin(), dims.begin() + 1, dims.end() - 1);
    if (dims.size() > 1 && q.node.integerAttribute(transposed, 0) != 0) std::swap(dims[dims.size() - 2], dims.back());
    return dims;
  };
  const WeakDims a = matrices(0, "transA", "transBatchA");
  const WeakDims b = matrices(right, "transB", "transBatchB");
  const auto batchOf = [](DimsRef dims) { return dims.drop_back(std::min<size_t>(2, dims.size())); };
  WeakDims result = broadcastDims({batchOf(a), batchOf(b)});
  if (a.size() > 1) result.push_back(a[a.size() - 2]);
  if (b.size() > 1) result.push_back(b.back());
  return result;
}

/// Keeps all axes but the last, whose size follows from weights or attributes.
WeakShape projection(Query q) {
  WeakShape dims = q.in(0);
  if (q.slot != 0 || !dims || dims->empty()) return std::nullopt;
  dims->back() = q.numberIf(dims->back().isNumber() || !q.node.is("GroupQueryAttention"), dims->size() - 1);
  return dims;
}

WeakShape embedding(Query q) {
  if (!q.in(0)) return std::nullopt;
  return q.slot == 1 ? WeakDims{q.dim(0, 0)} : WeakDims{q.dim(0, 0), q.dim(0, 1), q.numberIf(true, 2)};
}

WeakShape window(Query q) {
  if (!hasRank(q.in(0), q.rank()) || q.rank() < 2) return std::nullopt;
  WeakDims dims = *q.in(0);
  if (q.node.inputs.size() > 1) {
    const size_t weights = q.node.is("QLinearConv") ? 3 : 1;
    if (!q.in(weights)) return std::nullopt;
    dims[1] = q.numberIf(isStatic(q.in(weights)), 1);
  }
  const bool global = q.node.op.starts_with("Global");
  for (size_t axis = 2; axis < dims.size(); ++axis) dims[axis] = q.numberIf(global || dims[axis].isNumber(), axis);
  return dims;
}

WeakShape reshape(Query q) {
  const auto target = q.graph.in(q.node, 1).knownInts();
  if (q.node.opset < 14 && !q.graph.in(q.node, 1).isConstant()) return std::nullopt;
  if (!target) return spelledShape(q, 1);
  const bool copiesZeros = q.node.integerAttribute("allowzero", 0) == 0;
  const auto copies = [&](size_t axis) { return copiesZeros && axis < target->size() && (*target)[axis] == 0; };
  bool restIsKnown = q.in(0).has_value();
  for (size_t axis = 0; restIsKnown && axis < q.in(0)->size(); ++axis)
    restIsKnown = copies(axis) || (*q.in(0))[axis].isNumber();
  WeakDims dims;
  for (size_t axis = 0; axis < target->size(); ++axis) {
    dims.push_back(copies(axis) ? q.dim(0, static_cast<int64_t>(axis))
                                : q.numberIf((*target)[axis] >= 0 || restIsKnown, axis));
  }
  return dims;
}

WeakShape flatten(Query q) {
  if (!q.in(0)) return std::nullopt;
  const DimsRef dims = *q.in(0);
  const size_t axis = normalAxis(q.node.integerAttribute("axis", 1), dims.size()).value_or(dims.size());
  const auto merged = [&](DimsRef part, size_t outputAxis) {
    const auto isOne = [](WeakDim dim) { return dim.is(1); };
    if (static_cast<size_t>(llvm::count_if(part, isOne)) + 1 == part.size()) return *llvm::find_if_not(part, isOne);
    return q.numberIf(allNumbers(part), outputAxis);
  };
  return WeakDims{merged(dims.take_front(axis), 0), merged(dims.drop_front(axis), 1)};
}

WeakShape dropAxes(Query q, const Ints& axes, bool keep) {
  WeakDims dims;
  for (size_t axis = 0; axis < q.in(0)->size(); ++axis) {
    if (!axes.empty() && !listsAxis(axes, axis, q.in(0)->size()))
      dims.push_back((*q.in(0))[axis]);
    else if (keep)
      dims.push_back(WeakDim::number(1));
  }
  return dims;
}

WeakShape squeeze(Query q) {
  const auto axes = listOf(q.graph, q.node, "axes", 1);
  if (!q.in(0) || !axes) return std::nullopt;
  if (axes->empty()) return isStatic(q.in(0)) ? WeakShape(q.numbersIf(true)) : std::nullopt;
  return dropAxes(q, *axes, false);
}

WeakShape reduce(Query q) {
  const bool isArg = q.node.op.starts_with("Arg");
  const auto axes = isArg ? Ints{q.node.integerAttribute("axis", 0)} : listOf(q.graph, q.node, "axes", 1);
  if (!q.in(0) || !axes) return std::nullopt;
  if (axes->empty() && q.node.integerAttribute("noop_with_empty_axes", 0) != 0) return q.in(0);
  return dropAxes(q, *axes, q.node.integerAttribute("keepdims", 1) != 0);
}

WeakShape unsqueeze(Query q) {
  const auto axes = listOf(q.graph, q.node, "axes", 1);
  if (!q.in(0) || !axes) return std::nullopt;
  WeakDims dims;
  int64_t next = 0;
  for (size_t axis = 0; axis < q.rank(); ++axis)
    dims.push_back(listsAxis(*axes, axis, q.rank()) ? WeakDim::number(1) : q.dim(0, next++));
  return dims;
}

WeakShape transpose(Query q) {
  if (!q.in(0)) return std::nullopt;
  WeakDims dims;
  for (const int64_t axis : permutationOf(q.graph, q.node)) dims.push_back(q.dim(0, axis));
  return dims;
}

WeakShape concat(Query q) {
  const auto joined = normalAxis(q.node.integerAttribute("axis", 0), q.rank());
  if (!joined || q.node.inputs.size() == 1) return q.in(0);
  WeakDims dims(q.rank());
  bool lengthIsKnown = true;
  for (size_t input = 0; input < q.node.inputs.size(); ++input) {
    if (!hasRank(q.in(input), q.rank())) return std::nullopt;
    for (size_t axis = 0; axis < q.rank(); ++axis) {
      const WeakDim dim = (*q.in(input))[axis];
      if (dims[axis].isUnknown() || dim.isNumber()) dims[axis] = dim;
    }
    lengthIsKnown &= (*q.in(input))[*joined].isNumber();
  }
  dims[*joined] = q.numberIf(lengthIsKnown, *joined);
  return dims;
}

/// The input's shape, where a changed axis stays known only if it was a number.
template <typename Changes>
WeakShape changeAxes(Query q, const Changes& changes) {
  WeakShape dims = q.in(0);
  for (size_t axis = 0; dims && axis < dims->size(); ++axis) {
    if (changes(axis)) (*dims)[axis] = q.numberIf((*dims)[axis].isNumber(), axis);
  }
  return dims;
}

WeakShape rankOnly(Query q) { return q.in(0) ? WeakShape(WeakDims(q.rank())) : std::nullopt; }

WeakShape split(Query q) {
  const int64_t axis = q.node.integerAttribute("axis", 0);
  if (q.dim(0, axis).isNumber() && !q.knowsFrom(1)) return std::nullopt;
  return changeAxes(q, [&](size_t candidate) { return normalAxis(axis, q.rank()) == candidate; });
}

WeakShape slice(Query q) {
  const auto starts = listOf(q.graph, q.node, "starts", 1);
  const auto axes = listOf(q.graph, q.node, "axes", 3);
  if (!q.knowsFrom(1) || !starts || !axes) return rankOnly(q);
  return changeAxes(
      q, [&](size_t axis) { return axes->empty() ? axis < starts->size() : listsAxis(*axes, axis, q.rank()); });
}

WeakShape pad(Query q) {
  const auto pads = listOf(q.graph, q.node, "pads", 1);
  const auto axes = listOf(q.graph, q.node, "axes", 3);
  if (!pads || !axes) return rankOnly(q);
  return changeAxes(q, [&](size_t axis) {
    if (!axes->empty()) return listsAxis(*axes, axis, q.rank());
    return pads->size() != 2 * q.rank() || (*pads)[axis] != -(*pads)[axis + q.rank()];
  });
}

WeakShape scaleAxes(Query q) {
  if (!q.knowsFrom(1)) return rankOnly(q);
  return changeAxes(q, [](size_t /*axis*/) { return true; });
}

WeakShape resize(Query q) {
  if (q.in(0) && q.knows(3) && q.node.attribute("axes") == nullptr && q.graph.in(q.node, 3).elementCount() != 0)
    return q.numbersIf(q.node.textAttribute("keep_aspect_ratio_policy", "stretch") == "stretch" || isStatic(q.in(0)));
  return scaleAxes(q);
}

WeakShape changeChannels(Query q) {
  return changeAxes(q, [](size_t axis) { return axis == 1; });
}

WeakShape moveBlocks(Query q) {
  return changeAxes(q, [](size_t axis) { return axis > 0; });
}

WeakShape gather(Query q) {
  const auto axis = q.in(0) ? normalAxis(q.node.integerAttribute("axis", 0), q.in(0)->size()) : std::nullopt;
  if (!axis || !q.in(1)) return std::nullopt;
  WeakDims dims = *q.in(0);
  dims.insert(dims.erase(dims.begin() + *axis), q.in(1)->begin(), q.in(1)->end());
  return dims;
}

WeakShape gatherNd(Query q) {
  if (!q.in(0) || !q.dim(1, -1).isNumber()) return std::nullopt;
  WeakDims dims(q.in(1)->begin(), q.in(1)->end() - 1);
  const size_t rest = std::min(q.rank() - dims.size(), q.in(0)->size());
  dims.append(q.in(0)->end() - rest, q.in(0)->end());
  return dims;
}

WeakShape topK(Query q) {
  const auto axis = normalAxis(q.node.integerAttribute("axis", -1), q.rank());
  if (!axis || !q.knowsFrom(1) || !q.dim(0, static_cast<int64_t>(*axis)).isNumber()) return rankOnly(q);
  return changeAxes(q, [&](size_t candidate) { return candidate == *axis; });
}

WeakShape gridSample(Query q) {
  if (!q.in(0) || !q.in(1) || q.in(1)->size() < 2) return std::nullopt;
  WeakDims dims{q.dim(0, 0), q.dim(0, 1)};
  dims.append(q.in(1)->begin() + 1, q.in(1)->end() - 1);
  return dims;
}

WeakShape roiAlign(Query q) { return WeakDims{q.dim(1, 0), q.dim(0, 1), q.numberIf(true, 2), q.numberIf(true, 3)}; }

WeakShape recurrent(Query q) {
  WeakDims dims = q.numbersIf(true);
  if (q.node.integerAttribute("layout", 0) != 0 || dims.size() < 3) return staticOnly(q);
  if (q.slot == 0) dims[0] = q.dim(0, 0);
  dims[dims.size() - 2] = q.dim(0, 1);
  return dims;
}

/// Each output label takes the dimension of its first occurrence.
WeakShape einsum(Query q) {
  std::string equation(q.node.textAttribute("equation", ""));
  std::erase(equation, ' ');
  const auto [terms, result] = llvm::StringRef(equation).split("->");
  if (terms.contains('.') || result.size() != q.rank()) return staticOnly(q);
  WeakDims dims(q.rank());
  std::vector<bool> seen(q.rank());
  size_t input = 0;
  for (const llvm::StringRef term : llvm::split(terms, ',')) {
    if (!q.in(input)) return std::nullopt;
    for (size_t i = 0; i < term.size(); ++i) {
      const size_t axis = result.find(term[i]);
      if (axis == llvm::StringRef::npos || seen[axis]) continue;
      seen[axis] = true;
      dims[axis] = q.dim(input, static_cast<int64_t>(i));
    }
    ++input;
  }
  return dims;
}

}  // namespace

WeakRule weakRuleOf(const WorkNode& node) {
  static const OpTable<WeakRule> kRules{
      {"Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast CastLike Ceil Celu Clip Cos Cosh CumSum DequantizeLinear "
       "Dropout Elu Erf Exp EyeLike Floor Gelu GroupNormalization HardSigmoid HardSwish Hardmax Identity "
       "InstanceNormalization IsInf IsNaN LRN LeakyRelu Log LogSoftmax LpNormalization MeanVarianceNormalization Mish "
       "Neg Not PRelu QuantizeLinear RMSNormalization RandomNormalLike RandomUniformLike Reciprocal Relu "
       "ReverseSequence RotaryEmbedding Round Scatter ScatterElements ScatterND Selu Shrink Sigmoid Sign Sin Sinh "
       "Softmax Softplus Softsign Sqrt Swish Tan Tanh TensorScatter ThresholdedRelu Trilu BiasAdd BiasGelu "
       "BiasSoftmax FastGelu GroupNorm QuickGelu SkipGroupNorm MoE QMoE MemcpyFromHost MemcpyToHost",
       likeInput},
      {"BatchNormalization LayerNormalization SimplifiedLayerNormalization", firstLikeInput},
      {"SkipLayerNormalization SkipSimplifiedLayerNormalization", skipNorm},
      {"Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean "
       "Min Mod Mul Or Pow Sub Sum Where Xor",
       broadcast},
      {"MatMul FusedMatMul Gemm FusedGemm MatMulInteger QLinearMatMul MatMulIntegerToFloat DynamicQuantizeMatMul",
       matMul},
      {"Attention BiasSplitGelu GroupQueryAttention MatMulBnb4 MatMulNBits MultiHeadAttention", projection},
      {"BlockedConv BlockedFusedConv Conv ConvInteger ConvTranspose FusedConv QLinearConv AveragePool LpPool MaxPool "
       "GlobalAveragePool "
       "GlobalLpPool GlobalMaxPool",
       window},
      {"ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
       "ReduceSum ReduceSumSquare",
       reduce},
      {"If Loop Scan SequenceMap SequenceAt ConcatFromSequence Compress Unique", nothing},
      {"GRU LSTM RNN", recurrent},
      {"DepthToSpace SpaceToDepth", moveBlocks},
      {"ReorderInput ReorderOutput", changeChannels},
      {"Size SequenceLength", scalar},
      {"Tile Upsample", scaleAxes},
      {"Concat", concat},
      {"SwiGLU", swiGlu},
      {"ConstantOfShape", constantOfShape},
      {"DynamicQuantizeLinear", dynamicQuantize},
      {"Einsum", einsum},
      {"EmbedLayerNormalization", embedding},
      {"Expand", expand},
      {"Flatten", flatten},
      {"Gather", gather},
      {"GatherElements", likeIndices},
      {"GatherND", gatherNd},
      {"GridSample", gridSample},
      {"NonMaxSuppression", selectedBoxes},
      {"NonZero", nonZero},
      {"Pad", pad},
      {"Range", range},
      {"Reshape", reshape},
      {"Resize", resize},
      {"RoiAlign", roiAlign},
      {"Shape", shapeOf},
      {"Slice", slice},
      {"Split", split},
      {"Squeeze", squeeze},
      {"TopK", topK},
      {"Transpose", transpose},
      {"Unsqueeze", unsqueeze},
  };
  // The rules take the channels to be second. A node that was turned round keeps the shape that it had.
  return node.isBuiltIn() && !node.channelsLast ? kRules.find(node.op, staticOnly) : nothing;
}

}  // namespace memplan::ort
