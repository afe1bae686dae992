#include "cost_models/op_table.h"
#include "cost_models/ort/graph/kernels.h"
#include "cost_models/ort/graph/scratch/scratch.h"

namespace memplan::ort {
namespace {

using Call = const KernelCall&;

constexpr int64_t kPointerBytes = 8;
/// What CUB's scans and sorts need beside the copies of their data.
constexpr int64_t kCubBytes = 4096;

/// Whether the parts surely have one length along `axis`.
Expr haveEqualLengths(Call call, llvm::ArrayRef<TensorId> parts, int64_t axis) {
  Expr result = 1;
  for (const TensorId part : parts) {
    const auto index = normalAxis(axis, call.graph[part].rank());
    if (!index || (parts.size() > 1 && call.graph[part].shape[*index].isDataDependent())) return 0;
    result = logicalAnd(result, equal(sizeOf(call.graph[part], axis), sizeOf(call.graph[parts.front()], axis)));
  }
  return result;
}

/// Concat and Split: tables of the parts' addresses, lengths and offsets, and of the part at each index.
struct PartTables {
  Expr addresses, perPart, perIndex;

  PartTables(Call call, llvm::ArrayRef<TensorId> parts, const Value& whole) {
    constexpr size_t kMostPassedByValue = 32;
    const int64_t axis = call.node.integerAttribute("axis", 0);
    const Expr even = haveEqualLengths(call, parts, axis);
    const Expr table = kPointerBytes * static_cast<int64_t>(parts.size());
    perPart = select(even, 0, table);
    addresses = parts.size() > kMostPassedByValue ? table : perPart;
    perIndex = select(even, 0, kPointerBytes * sizeOf(whole, axis));
  }
};

Scratch concat(Call call) {
  const PartTables tables(call, call.node.inputs, call.out());
  return {{tables.perPart, tables.perPart, tables.perIndex, tables.addresses}};
}

Scratch split(Call call) {
  const size_t rank = call.in(0).rank();
  if (call.node.outputs.size() == 3 && normalAxis(call.node.integerAttribute("axis", 0), rank) == rank - 1) return {};
  const PartTables tables(call, call.node.outputs, call.in(0));
  return {{tables.addresses, tables.perPart, tables.perPart, tables.perIndex}};
}

Scratch resize(Call call) {
  const Dims from = call.in(0).boundedShape();
  const Dims to = call.out().boundedShape();
  if (from.size() != to.size() || to.empty()) return {};
  if (call.node.integerAttribute("antialias", 0) != 0) {
    // An image that is resized along one axis only, and the filter weights of both axes.
    const Expr halfway = 4 * product(llvm::ArrayRef<Expr>(to).drop_back(std::min<size_t>(2, to.size()))) *
                         sizeOf(call.in(0), -2) * to.back();
    return {{64 * (sum(from) + sum(to)), halfway}};
  }
  Expr unchanged = call.out().hasExactShape() ? 1 : 0;
  for (size_t axis = 0; axis < to.size(); ++axis) unchanged = logicalAnd(unchanged, equal(from[axis], to[axis]));
  const std::string_view mode = call.node.textAttribute("mode", "nearest");
  const Expr resized = sum(llvm::ArrayRef<Expr>(to).take_back(mode == "linear" && to.size() % 2 == 1 ? 3 : 2));
  const Expr mapping =
      mode == "nearest" ? 8 * (sum(to) + static_cast<int64_t>(to.size())) : (mode == "cubic" ? 24 : 12) * resized;
  return onlyIf(logicalNot(unchanged), {{mapping}});
}

/// Whether each axis of the input is reduced. Where the axes are not known, the last one is taken.
std::vector<bool> reducedAxes(Call call) {
  const size_t rank = call.in(0).rank();
  Dims axes{-1};
  if (call.has(1) && call.in(1).elements) axes = *call.in(1).elements;
  if (!call.has(1)) {
    const Ints listed = *listOf(call.graph, call.node, "axes", 1);
    axes.assign(listed.begin(), listed.end());
  }
  std::vector<bool> reduced(rank, axes.empty() && call.node.integerAttribute("noop_with_empty_axes", 0) == 0);
  for (const Expr axis : axes) {
    if (const auto index = normalAxis(axis.constant().value_or(-1), rank)) reduced[*index] = true;
  }
  return reduced;
}

/// The partial sums of a reduction that, without the axes of size 1, sums each row of a matrix of several rows.
Expr rowSumBytes(Call call) {
  const std::vector<bool> reduced = reducedAxes(call);
  const Dims shape = call.in(0).boundedShape();
  Expr rows = 1;
  Expr columns = 1;
  Expr isRowSum = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    (reduced[axis] ? columns : rows) = (reduced[axis] ? columns : rows) * shape[axis];
    if (!reduced[axis] && call.in(0).hasExactShape())
      isRowSum = logicalAnd(isRowSum, logicalOr(lessEqual(columns, 1), lessEqual(shape[axis], 1)));
  }
  // A block has up to 8 warps of 128 columns, and a row up to 256 blocks.
  const Expr blocks = clamp(floorDiv(columns, 1024), 1, 256);
  const Expr bytes = rows * (std::max<int64_t>(call.width(), 4) * blocks + 4) + 15;
  return select(logicalAnd(isRowSum, less(1, rows)), bytes, 0);
}

Scratch reduce(Call call) {
  const WorkValue& input = call.in(0);
  if (isInteger(input.type)) {
    if (call.node.is("ReduceSum") && call.graph.options().minorVersion >= 30) return {};
    const Expr shrinks = input.hasExactShape() ? less(countOf(call.out()), countOf(input)) : 1;
    return onlyIf(shrinks, {{8 * countOf(input), 8 * countOf(call.out())}});
  }
  if (input.type == DataType::BFloat16) return {{4 * countOf(input), 4 * countOf(call.out())}};
  if (call.node.is("ReduceLogSumExp")) return {{input.bytes(), call.out().bytes()}};
  if (call.node.is("ReduceSumSquare")) return {{input.bytes(), rowSumBytes(call)}};
  return call.node.isAny({"ReduceSum", "ReduceMean", "ReduceLogSum"}) ? Scratch{{rowSumBytes(call)}} : Scratch{};
}

Scratch argReduce(Call call) {
  const size_t rank = call.in(0).rank();
  const bool isLast = normalAxis(call.node.integerAttribute("axis", 0), rank) == rank - 1;
  if (isLast && call.graph.options().minorVersion >= 30) return {};
  const Expr widened = isHalf(call.in(0).type) ? 4 * countOf(call.in(0)) : 0;
  const Expr results = countOf(call.out());
  return {{widened, std::max<int64_t>(call.width(), 4) * results}};
}

Scratch instanceNorm(Call call) {
  const Expr channels = sizeOf(call.in(0), 1);
  const Expr statistics = std::max<int64_t>(call.width(), 4) * sizeOf(call.in(0), 0) * channels;
  const Expr isBatch = less(1, sizeOf(call.in(0), 0));
  Scratch scratch = onlyIf(isBatch, {Dims(4, statistics)});
  if (isHalf(call.in(0).type)) scratch.bytes.append(2, select(isBatch, 0, 4 * channels));
  return scratch;
}

Scratch batchNorm(Call call) { return {Dims(isHalf(call.in(0).type) ? 4 : 0, 4 * countOf(call.in(1)))}; }

Scratch gatherNd(Call call) {
  const Dims indices = call.in(1).boundedShape();
  if (indices.empty()) return {};
  const Expr strides = call.graph.options().minorVersion < 31 ? 8 * indices.back() : 0;
  return {.bytes = {strides, 8 * product(llvm::ArrayRef<Expr>(indices).drop_back())}, .releaseOrder = {0, 1}};
}

/// Where the batches of the two sides differ, cuBLAS gets three tables of addresses.
Scratch matMul(Call call) {
  if (call.in(1).rank() <= 2 || call.node.integerAttribute("transBatchA", 0) != 0 ||
      call.node.integerAttribute("transBatchB", 0) != 0)
    return {};
  const auto batchOf = [](const Value& value) {
    const Dims shape = value.boundedShape();
    return product(llvm::ArrayRef<Expr>(shape).drop_back(std::min<size_t>(2, shape.size())));
  };
  const Expr batch = batchOf(call.out());
  const bool canFlatten = call.in(0).rank() >= call.in(1).rank() && call.node.integerAttribute("transA", 0) == 0;
  const Expr isOneProduct = lessEqual(canFlatten ? batchOf(call.in(1)) : batch, 1);
  const Expr isStrided = logicalOr(equal(batchOf(call.in(0)), batchOf(call.in(1))), isOneProduct);
  return onlyIf(logicalNot(isStrided), {Dims(3, kPointerBytes * batch)});
}

Scratch matMulInteger(Call call) {
  const auto padded = [](const Value& matrix) {
    const Expr columns = sizeOf(matrix, -1);
    const Expr rows = floorDiv(countOf(matrix), maximum(columns, 1));
    return select(equal(floorMod(columns, 4), 0), 0, rows * 32 * ceilDiv(columns, 32));
  };
  const Expr outputs = countOf(call.out());
  return {{4 * ceilDiv(outputs, maximum(sizeOf(call.out(), -1), 1)), 4 * sizeOf(call.out(), -1), padded(call.in(0)),
           padded(call.in(1))}};
}

/// Only a sorted choice of more than 4096 needs a full sort, which takes one row at a time.
Scratch topK(Call call) {
  const int64_t axis = call.node.integerAttribute("axis", -1);
  if (call.node.integerAttribute("sorted", 1) == 0) return {};
  const Expr length = sizeOf(call.in(0), axis);
  const Expr keys = call.width() * length;
  // CUB's own copy of each key and index, which is wider for 16-bit floats.
  const int64_t sortBytes = isHalf(call.in(0).type) ? 20 : call.width() + 9;
  return onlyIf(less(4096, sizeOf(call.out(), axis)),
                {{keys, keys, 8 * length, 8 * length, sortBytes * length + 4 * kCubBytes}});
}

Scratch nonZero(Call call) { return {{4 * ceilDiv(countOf(call.in(0)), 256), kCubBytes}}; }
Scratch compress(Call call) { return {{4 * countOf(call.in(1)), kCubBytes}}; }

/// Sorted copies of one class's boxes, a bit for each pair of them, and the choices made so far.
Scratch nonMaxSuppression(Call call) {
  const Expr boxes = sizeOf(call.in(0), 1);
  return {{48 * boxes + 4 * kCubBytes, 4 * boxes * ceilDiv(boxes, 32), 2 * call.out().bytes()}};
}

Scratch cudnnRecurrent(Call call) {
  const int64_t directions = call.node.textAttribute("direction", "forward") == "bidirectional" ? 2 : 1;
  const bool reversed = call.node.textAttribute("direction", "forward") == "reverse";
  const Expr result =
      sizeOf(call.in(0), 0) * sizeOf(call.in(0), 1) * sizeOf(call.in(2), -1) * directions * call.width();
  const bool hasResult = call.out().form != Value::Form::Absent;
  const bool repacksWeights = !call.in(1).isConstant() || !call.in(2).isConstant();
  return {.bytes = {4 * sizeOf(call.in(0), 1), reversed ? call.in(0).bytes() : 0, hasResult ? 0 : result,
                    repacksWeights ? call.in(1).bytes() + call.in(2).bytes() + call.in(3).bytes() : 0,
                    reversed || directions == 2 ? result : 0},
          .beforeOutputs = 1};
}

Scratch dropout(Call call) { return {{call.has(2) ? countOf(call.in(0)) : 0}}; }

Scratch groupNorm(Call call) { return {{8 * sizeOf(call.in(0), 0) * call.node.integerAttribute("groups", 1)}}; }

Scratch deformConv(Call call) {
  const Expr positions = sizeOf(call.out(), 0) * sizeOf(call.out(), 2) * sizeOf(call.out(), 3);
  return {{positions * sizeOf(call.in(0), 1) * sizeOf(call.in(1), 2) * sizeOf(call.in(1), 3) * call.width()}};
}

}  // namespace

Scratch cudaScratch(const KernelCall& call) {
  static const OpTable<ScratchRule> kRules{
      {"ArgMax ArgMin", argReduce},
      {"Attention GroupQueryAttention MultiHeadAttention PackedAttention PackedMultiHeadAttention QAttention",
       attentionScratch},
      {"BatchNormalization", batchNorm},
      {"DecoderAttention LongformerAttention MatMulBlockQuantizedFp4Weight MatMulBlockQuantizedFp8Weight "
       "PagedAttention QOrderedAttention QOrderedLongformerAttention ShardedMoE SparseAttention",
       givenScratch},
      {"Compress", compress},
      {"Concat", concat},
      {"DeformConv", deformConv},
      {"Dropout", dropout},
      {"Einsum", einsumScratch},
      {"FusedMatMul MatMul", matMul},
      {"GRU LSTM RNN", cudnnRecurrent},
      {"GatherND", gatherNd},
      {"GroupNorm SkipGroupNorm", groupNorm},
      {"GroupNormalization NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", expandedFunctionScratch},
      {"InstanceNormalization", instanceNorm},
      {"LogSoftmax Softmax", softmaxScratch},
      {"MatMulBnb4 MatMulNBits", quantizedWeightScratch},
      {"MatMulInteger", matMulInteger},
      {"MoE QMoE", expertScratch},
      {"NonMaxSuppression", nonMaxSuppression},
      {"NonZero", nonZero},
      {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
       "ReduceSumSquare",
       reduce},
      {"Resize Upsample", resize},
      {"Split", split},
      {"TopK", topK},
  };
  if (const ScratchRule rule = call.node.isBuiltIn() ? kRules.find(call.node.op) : nullptr) return rule(call);
  return hasUnknownKernel(call.node) ? givenScratch(call) : Scratch{};
}

Expr gemmOnesLength(const KernelCall& call) {
  if (call.graph.options().minorVersion >= 31) return 0;
  const Attribute* beta = call.node.attribute("beta");
  if (!call.node.is("Gemm") || !call.has(2) || (beta != nullptr && beta->real == 0)) return 0;
  const WorkValue& bias = call.in(2);
  const Expr spread = select(lessEqual(sizeOf(bias, -2), 1), sizeOf(call.out(), 0),
                             select(lessEqual(sizeOf(bias, -1), 1), sizeOf(call.out(), 1), 0));
  return select(lessEqual(countOf(bias), 1), 0, spread);
}

}  // namespace memplan::ort
