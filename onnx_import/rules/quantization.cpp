#include <bit>

#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

/// A scale for each slice must match the axis that it runs along.
void requireScalePerSlice(RuleContext& node) {
  const Dims& scale = node.shape(1);
  if (scale.size() != 1 || equal(scale[0], 1) != 0 || node.flag("block_size")) return;
  const Dims& input = node.shape(0);
  node.requireEqual(input[node.axisAttribute("axis", 1, input.size())], scale[0],
                    "its slices and its scales must be equal in number");
}

void quantizeLinear(RuleContext& node) {
  requireScalePerSlice(node);
  node.setOutput(0, node.hasInput(2) ? node.type(2) : node.typeAttribute("output_dtype", DataType::UInt8),
                 node.shape(0));
}

void dequantizeLinear(RuleContext& node) {
  requireScalePerSlice(node);
  node.setOutput(0, node.typeAttribute("output_dtype", node.type(1)), node.shape(0));
}

void dynamicQuantizeLinear(RuleContext& node) {
  node.setOutput(0, DataType::UInt8, node.shape(0));
  node.setOutput(1, DataType::Float32, {});
  node.setOutput(2, DataType::UInt8, {});
}

void dequantizePacked(RuleContext& node) {
  const auto& shape = node.attribute("shape").integers;
  node.setOutput(0, node.typeAttribute("output_dtype", DataType::Float32), Dims(shape.begin(), shape.end()));
}

void bitCast(RuleContext& node) { node.setOutput(0, dataTypeFromOnnx(node.positiveAttribute("to")), node.shape(0)); }

/// The bits that `count` codes take, alone or in groups of a radix.
Expr packedBits(const RuleContext& node, Expr count) {
  if (node.findAttribute("bits") != nullptr) return count * node.positiveAttribute("bits");
  const int64_t radix = node.positiveAttribute("radix");
  const int64_t groupSize = node.positiveAttribute("group_size");
  int64_t groupValues = 1;
  for (int64_t i = 0; i < std::min<int64_t>(groupSize, 64); ++i) groupValues = saturatingMul(groupValues, radix);
  return ceilDiv(count, groupSize) * static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(groupValues - 1)));
}

void pack(RuleContext& node) {
  const DataType word = node.typeAttribute("output_type", DataType::UInt8);
  Dims shape = node.shape(0);
  Expr& size = shape[node.axisAttribute("axis", -1, shape.size())];
  size = ceilDiv(packedBits(node, size), bitsOf(word));
  node.setOutput(0, word, shape);
}

void unpack(RuleContext& node) {
  Dims shape = node.shape(0);
  shape[node.axisAttribute("axis", -1, shape.size())] = node.integer(1);
  node.setOutput(0, DataType::UInt8, shape);
}

void gatherBlockQuantized(RuleContext& node) {
  Dims shape = node.shape(0);
  const Dims& indices = node.shape(1);
  const size_t axis = node.axisAttribute("gather_axis", 0, shape.size());
  // Bytes hold several narrower values, side by side along the last axis.
  if (node.type(0) == DataType::UInt8) shape.back() = shape.back() * (8 / node.positiveAttribute("bits", 4));
  shape.insert(shape.erase(shape.begin() + axis), indices.begin(), indices.end());
  node.setOutput(0, node.type(2), shape);
}

// In the QLinear operators, each tensor is followed by its scale and zero point.
void qLinearBinary(RuleContext& node) { node.setOutput(0, node.type(0), node.broadcast(node.shape(0), node.shape(3))); }

void qLinearWhere(RuleContext& node) {
  node.setOutput(0, node.type(1), node.broadcast(node.shape(0), node.broadcast(node.shape(1), node.shape(4))));
}

void qLinearConcat(RuleContext& node) {
  Dims shape = node.shape(2);
  const size_t axis = node.axis(node.attribute("axis").integer, shape.size());
  for (size_t input = 5; input < node.inputCount(); input += 3) {
    const Dims& part = node.shape(input, shape.size());
    for (size_t i = 0; i < shape.size(); ++i) {
      shape[i] = i == axis ? shape[i] + part[i]
                           : node.requireEqual(shape[i], part[i], "its inputs' other sizes must be equal");
    }
  }
  node.setOutput(0, node.type(2), shape);
}

void mulInteger(RuleContext& node) { node.setOutput(0, DataType::Int32, node.broadcast(node.shape(0), node.shape(2))); }

constexpr OperatorRule kQuantizationRules[] = {
    {"BitCast", bitCast},
    {"DequantizeLinear", dequantizeLinear},
    {"DequantizePacked", dequantizePacked},
    {"DynamicQuantizeLinear", dynamicQuantizeLinear},
    {"Pack", pack},
    {"QuantizeLinear", quantizeLinear},
    {"Unpack", unpack},
    {"DequantizeLinear", dequantizeLinear, kMicrosoftDomain},
    {"GatherBlockQuantized", gatherBlockQuantized, kMicrosoftDomain},
    {"MulInteger", mulInteger, kMicrosoftDomain},
    {"QLinearAdd", qLinearBinary, kMicrosoftDomain},
    {"QLinearConcat", qLinearConcat, kMicrosoftDomain},
    {"QLinearLeakyRelu", sameAsInput, kMicrosoftDomain},
    {"QLinearMul", qLinearBinary, kMicrosoftDomain},
    {"QLinearSigmoid", sameAsInput, kMicrosoftDomain},
    {"QLinearSoftmax", sameAsInput, kMicrosoftDomain},
    {"QLinearWhere", qLinearWhere, kMicrosoftDomain},
    {"QuantizeLinear", quantizeLinear, kMicrosoftDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> quantizationRules() { return kQuantizationRules; }

}  // namespace memplan
