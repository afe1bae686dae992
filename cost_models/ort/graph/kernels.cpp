#include "cost_models/ort/graph/kernels.h"

#include "cost_models/op_table.h"

namespace memplan::ort {
namespace {

/// NumPy's letters, with `b` for bfloat16 and `h` for float16.
char letterOf(DataType type) {
  // In the order of DataType.
  constexpr std::string_view kLetters = "-fCcSsil-?hdIL--b";
  const auto index = static_cast<size_t>(type);
  return index < kLetters.size() ? kLetters[index] : '-';
}

/// "13:fh" reads: from opset 13 on, a kernel for float32 and float16 data. `*` is every type but strings.
llvm::StringRef standardCudaKernels(llvm::StringRef op) {
  static const OpTable<llvm::StringRef> kKernels{
      {"Cast Compress Concat ConcatFromSequence ConstantOfShape DequantizeLinear Expand Flatten Gather GatherElements "
       "Identity If Loop NonMaxSuppression RandomNormalLike RandomUniformLike Reshape ReverseSequence Scan Scatter "
       "ScatterElements ScatterND SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert "
       "SequenceLength Shape Size Slice Split Squeeze TensorScatter Transpose Trilu Unsqueeze",
       "1:*"},
      // Functions, which the runtime expands into operators that have kernels.
      {"Bernoulli CenterCropPad GroupNormalization NegativeLogLikelihoodLoss SequenceMap SoftmaxCrossEntropyLoss",
       "1:*"},
      {"Affine ArgMax ArgMin BatchNormalization Ceil ConvTranspose Crop DepthToSpace Einsum Floor GRU "
       "GlobalAveragePool GlobalMaxPool ImageScaler LRN LSTM LeakyRelu Log LogSoftmax PRelu RNN Reciprocal "
       "ReduceLogSum ReduceLogSumExp ReduceSumSquare Round SpaceToDepth",
       "1:fhd"},
      {"Elu InstanceNormalization Selu ThresholdedRelu", "1:fhd 22:"},
      {"AveragePool Conv Cos DeformConv HardSigmoid HardSwish RandomNormal RandomUniform Sin Softplus Softsign",
       "1:fhd 22:fhbd"},
      {"Dropout Erf Exp Gemm IsNaN MatMul Relu Sigmoid Softmax Sqrt Tanh", "1:fhd 13:fhbd"},
      {"Gelu LayerNormalization RMSNormalization SimplifiedLayerNormalization Sum", "1:fhbd"},
      {"Add Div Mul Sub", "1:fhdliIL 13:fhbdliIL 14:fhbdliscCSIL"},
      {"Abs", "1:fhdliscCSIL 13:fhbdliscCSIL"},
      {"And Not Or Xor", "1:?"},
      {"Attention RotaryEmbedding", "1:fhb"},
      {"Clip", "1:f 12:fhdlcCL"},
      {"CumSum", "1:fdliIL 14:fhdliIL"},
      {"Equal", "1:li? 11:fhdli?IL"},
      {"EyeLike", "1:fdliL 22:"},
      {"GatherND", "1:fhdl? 13:fhbdl?"},
      {"Greater GreaterOrEqual Less LessOrEqual", "1:fhd 9:fhdliIL"},
      {"GridSample", "1:f"},
      {"IsInf", "1:fd 20:fhbd"},
      {"LpNormalization", "1:fh 22:fhb"},
      {"MatMulInteger", "1:c"},
      {"Max Min", "1:fhbd 12:fhbdliIL"},
      {"MaxPool", "1:fhd 12:fhdcC 22:"},
      {"Mod", "1:fhdliIL 13:fhbdliIL"},
      {"Neg", "1:fhdlisc 13:fhbdlisc"},
      {"NonZero", "1:fhliC?"},
      {"OneHot", "11:li"},
      {"Pad", "1:fhd 13:fhd?"},
      {"Pow", "1:fhd 12:fhdli 13:fhbdli"},
      {"QuantizeLinear", "1:f 19:fh"},
      {"Range", "1:fdlis"},
      {"ReduceL1 ReduceL2 ReduceMean ReduceProd", "1:fhdi"},
      {"ReduceMax ReduceMin", "1:fhdlicC"},
      {"ReduceSum Tile", "1:fhdli 13:fhbdli"},
      {"Resize Upsample", "1:fhdiC"},
      {"RoiAlign", "1:fd 16:fhd 22:fhbd"},
      {"Shrink", "1:fhdliscCSIL"},
      {"Sign", "13:fhbdliscCSIL"},
      {"TopK", "1:fhdli 11:fhdliscC 24:fhbdliscC"},
      {"Where", "1:fhdliC 16:fhbdliC"},
  };
  return kKernels.find(op);
}

llvm::StringRef contribCudaKernels(const WorkNode& node) {
  static const OpTable<llvm::StringRef> kKernels{
      {"AttnLSTM CDist CropAndResize DynamicQuantizeLSTM DynamicQuantizeMatMul ExpandDims FusedGemm GatherND "
       "MatMulInteger16 MatMulIntegerToFloat MurmurHash3 NhwcMaxPool Pad QEmbedLayerNormalization QGemm Range "
       "Tokenizer Unique",
       ""},
      {"GroupQueryAttention QMoE", "1:hb"},
      {"QAttention", "1:c"},
      {"QuantizeLinear", "1:h"},
  };
  return node.op.starts_with("QLinear") ? "" : kKernels.find(node.op, "1:*");
}

bool covers(llvm::StringRef kernels, int opset, DataType type) {
  llvm::StringRef types;
  for (const llvm::StringRef entry : llvm::split(kernels, ' ')) {
    const auto [since, letters] = entry.split(':');
    int sinceOpset = 0;
    if (llvm::to_integer(since, sinceOpset) && sinceOpset <= opset) types = letters;
  }
  return types == "*" ? type != DataType::String : types.contains(letterOf(type));
}

bool cudnnRunsRecurrence(const WorkNode& node) {
  for (const char* name : {"activation_alpha", "activation_beta", "clip"}) {
    if (node.attribute(name) != nullptr) return false;
  }
  if (const Attribute* activations = node.attribute("activations")) {
    const size_t period = node.is("LSTM") ? 3 : 2;
    for (size_t i = 0; i < activations->texts.size(); ++i) {
      const bool isGate = !node.is("RNN") && i % period == 0;
      if (!llvm::StringRef(activations->texts[i]).equals_insensitive(isGate ? "sigmoid" : "tanh")) return false;
    }
  }
  if (node.is("GRU")) return node.integerAttribute("linear_before_reset", 0) == 1;
  return node.integerAttribute("input_forget", 0) == 0 && node.input(7) == kNoTensor;
}

bool padsEvenly(const WorkNode& node) {
  if (node.textAttribute("auto_pad", "").starts_with("SAME")) return false;
  const Attribute* pads = node.attribute("pads");
  if (pads == nullptr) return true;
  const llvm::ArrayRef<int64_t> sides = pads->integers;
  return sides.take_front(sides.size() / 2) == sides.drop_front(sides.size() / 2);
}

bool cudaAcceptsForm(const WorkGraph& graph, const WorkNode& node) {
  if (node.isAny({"GRU", "LSTM", "RNN"})) return cudnnRunsRecurrence(node);
  if (node.is("ConvTranspose")) return padsEvenly(node);
  if (node.isAny({"ArgMax", "ArgMin"})) return node.integerAttribute("select_last_index", 0) == 0;
  if (node.is("MatMulInteger")) return graph.in(node, 1).type == DataType::Int8;
  if (node.is("DequantizeLinear")) return bitsOf(graph.in(node, 0).type) <= 8;
  if (node.is("QuantizeLinear")) return bitsOf(graph.out(node).type) <= 8;
  return graph.out(node).type != DataType::String;
}

}  // namespace

bool hasCudaKernel(const WorkGraph& graph, const WorkNode& node) {
  if (!node.isBuiltIn()) return node.domain != "ai.onnx.ml" && node.domain != "com.microsoft.nchwc";
  const llvm::StringRef kernels = node.domain.empty() ? standardCudaKernels(node.op) : contribCudaKernels(node);
  const WorkValue& data = node.is("Where") || node.inputs.empty() ? graph.out(node) : graph.in(node, 0);
  return covers(kernels, node.opset, data.type) && cudaAcceptsForm(graph, node);
}

bool lacksCpuKernel(const WorkGraph& graph, const WorkNode& node) {
  static const OpTable<bool> kKernels{
      {"Attention Cast Clip Compress Concat ConcatFromSequence ConstantOfShape DequantizeLinear Dropout Expand Flatten "
       "Gather GatherElements GatherND GroupQueryAttention Identity If IsInf IsNaN LayerNormalization Loop "
       "MatMulNBits Max Min Mod QuantizeLinear RMSNormalization Reshape ReverseSequence RotaryEmbedding Round Scan "
       "ScatterElements ScatterND SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert "
       "SequenceLength Shape Sign SimplifiedLayerNormalization SkipLayerNormalization "
       "SkipSimplifiedLayerNormalization Slice Split SplitToSequence Squeeze Transpose Unsqueeze",
       true}};
  return llvm::any_of(node.inputs, [&](TensorId input) { return isHalf(graph[input].type); }) &&
         !kKernels.find(node.op);
}

bool readsFromHost(const WorkNode& node, size_t slot) {
  // A bit for each input.
  static const OpTable<uint32_t> kHostSlots{
      {"ConstantOfShape If MemcpyFromHost", 0b1},
      {"CumSum Expand Reshape SequenceAt SequenceErase Split Squeeze Tile TopK Trilu Unsqueeze Upsample ReduceL1 "
       "ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare",
       0b10},
      {"Dropout OneHot Pad Resize Slice RelativePositionBias", 0b11110},
      {"Loop", 0b11},
      {"Range", 0b111},
      {"SequenceInsert", 0b100},
      {"MatMulInteger", 0b1100},
      {"NonMaxSuppression", 0b11100},
      {"GRU LSTM RNN", 0b10000},
      {"GroupQueryAttention", 0b1000000},
      {"MultiHeadAttention", 0b100000000},
  };
  if (node.op == "Attention") return node.domain == kContribDomain && slot == 6;
  return node.isBuiltIn() && slot < 32 && (kHostSlots.find(node.op) >> slot & 1) != 0;
}

bool writesToHost(const WorkNode& node) { return node.isAny({"Shape", "Size", "SequenceLength", "MemcpyToHost"}); }

bool aliasesInput(const WorkNode& node) {
  return node.isAny({"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"});
}

std::optional<size_t> inPlaceInput(const WorkGraph& graph, const WorkNode& node) {
  enum Providers : uint8_t { Cuda = 1, Cpu = 2 };
  static const OpTable<uint8_t> kInPlace{
      {"Elu HardSigmoid LeakyRelu Relu Selu Shrink Sigmoid Softplus Softsign Tanh TensorScatter ThresholdedRelu Trilu",
       Cuda | Cpu},
      {"Gelu HardSwish QuickGelu ScatterND", Cuda},
      {"Cast Celu Clip Scatter ScatterElements", Cpu},
  };
  if (!node.isBuiltIn()) return std::nullopt;
  if (node.onCpu && node.isAny({"FusedConv", "BlockedConv", "BlockedFusedConv"})) return 3;
  if (node.onCpu && node.isAny({"LogSoftmax", "Softmax"}) && graph.in(node, 0).type == DataType::Float32) return 0;
  return (kInPlace.find(node.op) & (node.onCpu ? Cpu : Cuda)) != 0 ? std::optional<size_t>(0) : std::nullopt;
}

int64_t bytesHeldByKernel(const WorkGraph& graph, const WorkNode& node) {
  constexpr int64_t kSequenceOffsetBytes = 1032;
  constexpr int64_t kZeroBytes = 1024;
  constexpr int64_t kClipTableBytes = 1280;
  if (node.onCpu) return 0;
  if (node.is("MultiHeadAttention")) return kSequenceOffsetBytes;
  if (node.is("GroupQueryAttention")) return kZeroBytes;
  if (node.is("Resize")) return node.integerAttribute("antialias", 0) != 0 ? kClipTableBytes : 0;
  if (!node.isAny({"GRU", "LSTM", "RNN"}) || !graph.in(node, 1).isConstant() || !graph.in(node, 2).isConstant())
    return 0;
  // cuDNN wants the weights in one block of its own layout, with both biases even where the node has none.
  const WorkValue& recurrence = graph.in(node, 2);
  const Expr biases = 2 * floorDiv(recurrence.bytes(), recurrence.shape.back());
  return (graph.in(node, 1).bytes() + recurrence.bytes() + biases).bounds().hi;
}

}  // namespace memplan::ort
