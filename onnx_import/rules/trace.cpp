// The operators in which the Python package writes the trace of a PyTorch module.
#include "core/expr_parser.h"
#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

constexpr std::string_view kTraceDomain = "ai.memplan";

void tracedBuffer(RuleContext& node) {
  if (!node.hasOutput(0)) RuleContext::malformed("it has no output");
  NamedExprs names;
  for (const Expr size : node.hasInput(0) ? node.integers(0) : Dims())
    names.emplace_back("d" + std::to_string(names.size()), size);
  node.setOutput(0, DataType::UInt8, {maximum(parseSize(node.attribute("bytes").text, names, "its size"), 0)});
}

void tracedEvent(RuleContext& node) { node.setOutput(0, DataType::UInt8, {0}); }

constexpr OperatorRule kTraceRules[] = {
    {"Allocate", tracedBuffer, kTraceDomain}, {"Backward", tracedEvent, kTraceDomain},
    {"Caveat", tracedEvent, kTraceDomain},    {"Change", tracedEvent, kTraceDomain},
    {"Gradient", tracedEvent, kTraceDomain},  {"Output", tracedEvent, kTraceDomain},
    {"Parameter", tracedEvent, kTraceDomain}, {"Release", tracedEvent, kTraceDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> traceRules() { return kTraceRules; }

}  // namespace memplan
