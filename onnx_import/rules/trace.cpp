// The operators in which the Python package writes the trace of a PyTorch module.
#include "core/expr_parser.h"
#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

constexpr std::string_view kTraceDomain = "ai.memplan";

/// A formula of d0, d1, ..., which are the elements of the node's input.
Expr tracedSize(RuleContext& node, const std::string& formula) {
  if (!node.hasOutput(0)) RuleContext::malformed("it has no output");
  NamedExprs names;
  for (const Expr size : node.hasInput(0) ? node.integers(0) : Dims())
    names.emplace_back("d" + std::to_string(names.size()), size);
  return maximum(parseSize(formula, names, "its size"), 0);
}

void tracedBuffer(RuleContext& node) {
  node.setOutput(0, DataType::UInt8, {tracedSize(node, node.attribute("bytes").text)});
}

/// Its output's elements are the layer's sizes.
void tracedCudnnCall(RuleContext& node) {
  Dims sizes;
  for (const std::string& formula : node.attribute("sizes").texts) sizes.push_back(tracedSize(node, formula));
  if (sizes.empty()) RuleContext::malformed("it has no sizes");
  node.setOutput(0, DataType::Int64, {static_cast<int64_t>(sizes.size())}).elements = sizes;
}

void tracedEvent(RuleContext& node) { node.setOutput(0, DataType::UInt8, {0}); }

constexpr OperatorRule kTraceRules[] = {
    {"Allocate", tracedBuffer, kTraceDomain},     {"Backward", tracedEvent, kTraceDomain},
    {"Caveat", tracedEvent, kTraceDomain},        {"Change", tracedEvent, kTraceDomain},
    {"CudnnCall", tracedCudnnCall, kTraceDomain}, {"Gradient", tracedEvent, kTraceDomain},
    {"Output", tracedEvent, kTraceDomain},        {"Parameter", tracedEvent, kTraceDomain},
    {"Release", tracedEvent, kTraceDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> traceRules() { return kTraceRules; }

}  // namespace memplan
