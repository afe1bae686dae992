#include "core/limits.h"
#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

/// `inputAxis` is the axis of the weight that meets the input; the recurrence has the hidden size on the same one.
void recur(RuleContext& node, size_t inputAxis) {
  constexpr size_t kLengths = 4;
  constexpr size_t kInitialState = 5;
  const bool batchFirst = node.flag("layout");
  const Dims& input = node.shape(0, 3);
  const Expr steps = input[batchFirst ? 1 : 0];
  const Expr batch = input[batchFirst ? 0 : 1];
  const Expr directions = node.textAttribute("direction", "") == "bidirectional" ? 2 : 1;
  const Expr hidden = node.shape(2, 3)[inputAxis];
  node.requireEqual(input[2], node.shape(1, 3)[inputAxis], "its input's features and its weight's must be equal");
  if (node.hasInput(kLengths)) {
    node.requireEqual(batch, node.shape(kLengths, 1)[0], "its input's batch and its lengths' must be equal");
  }
  for (const size_t state : {kInitialState, kInitialState + 1}) {
    if (!node.hasInput(state)) continue;
    node.requireEqual(batch, node.shape(state, 3)[batchFirst ? 0 : 1],
                      "its input's batch and its state's must be equal");
  }
  const Dims state = batchFirst ? Dims{batch, directions, hidden} : Dims{directions, batch, hidden};
  Dims states = state;
  states.insert(states.begin() + (batchFirst ? 1 : 0), steps);
  node.setOutput(0, node.type(0), states);
  node.setOutput(1, node.type(0), state);
  node.setOutput(2, node.type(0), state);
}

void recurrentLayer(RuleContext& node) { recur(node, 2); }

void dynamicQuantizeLstm(RuleContext& node) { recur(node, 1); }

/// ONNX Runtime's own operators can keep the states of the last few tokens.
Dims withStateWindow(const RuleContext& node, Dims state) {
  if (const int64_t window = node.intAttribute("state_window", 0); window > 0) state.insert(state.begin(), window);
  return state;
}

void linearAttention(RuleContext& node) {
  const Dims& query = node.shape(0, 3);
  const int64_t queryHeads = node.positiveAttribute("q_num_heads");
  const int64_t valueHeads = node.positiveAttribute(node.flag("v_num_heads") ? "v_num_heads" : "kv_num_heads");
  const Expr keyWidth = floorDiv(query[2], queryHeads);
  const Expr valueWidth = floorDiv(node.shape(2, 3)[2], valueHeads);
  const DataType stateType = node.type(node.hasInput(3) ? 3 : 0);
  node.setOutput(0, node.type(0), {query[0], query[1], valueWidth * std::max(queryHeads, valueHeads)});
  node.setOutput(1, stateType, withStateWindow(node, {query[0], valueHeads, keyWidth, valueWidth}));
  node.setOutput(2, stateType, {query[0], query[1], valueHeads, keyWidth, valueWidth});
}

void linearAttentionGate(RuleContext& node) {
  sameAsInput(node);
  node.setOutput(1, node.type(0), node.shape(0));
}

Dims initialConvState(const RuleContext& node) {
  Dims state = node.shape(0, 3, limits::kRank);
  const Expr history = (node.shape(1, 3, limits::kRank).back() - 1) * node.positiveAttribute("dilation", 1);
  (node.flag("channels_last") ? state[1] : state.back()) = history;
  return withStateWindow(node, state);
}

void causalConvWithState(RuleContext& node) {
  if (node.flag("input_channels") || node.flag("state_length") || node.hasOutput(2)) {
    RuleContext::undecided("its channel selection and state capture are not modelled; export the model without them");
  }
  sameAsInput(node);
  node.setOutput(1, node.type(0), node.hasInput(3) ? node.shape(3) : initialConvState(node));
}

constexpr OperatorRule kRecurrentRules[] = {
    {"CausalConvWithState", causalConvWithState},
    {"GRU", recurrentLayer},
    {"LinearAttention", linearAttention},
    {"LSTM", recurrentLayer},
    {"ReverseSequence", sameAsInput},
    {"RNN", recurrentLayer},
    {"CausalConvWithState", causalConvWithState, kMicrosoftDomain},
    {"DynamicQuantizeLSTM", dynamicQuantizeLstm, kMicrosoftDomain},
    {"LinearAttention", linearAttention, kMicrosoftDomain},
    {"LinearAttentionGate", linearAttentionGate, kMicrosoftDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> recurrentRules() { return kRecurrentRules; }

}  // namespace memplan
