#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

constexpr std::string_view kSameBatch = "its query's batch and its key's must be equal";

/// A query, key or value, in whichever layout it arrives.
struct Heads {
  Expr batch;
  Expr count;
  Expr length;
  Expr width;

  Dims headsFirst() const { return {batch, count, length, width}; }
  Dims merged() const { return {batch, length, count * width}; }
};

Expr headWidth(RuleContext& node, Expr hidden, Expr heads) {
  node.require(equal(floorMod(hidden, heads), 0), "its hidden size must be a multiple of its heads");
  return floorDiv(hidden, heads);
}

/// From [batch, length, hidden], [batch, heads, length, width], or a packed [batch, length, heads, 2 or 3, width].
Heads headsInput(RuleContext& node, size_t index, std::string_view countAttribute) {
  const Dims& dims = node.shape(index, 3, 5);
  if (dims.size() == 5) return {dims[0], dims[2], dims[1], dims[4]};
  if (dims.size() == 4) return {dims[0], dims[1], dims[2], dims[3]};
  const int64_t count = node.positiveAttribute(countAttribute);
  return {dims[0], count, dims[1], headWidth(node, dims[2], count)};
}

/// Outputs 0 to 3 of most attention operators: the result, both caches, and the scores.
void setAttentionOutputs(RuleContext& node, Heads query, const Heads& key, const Heads& value, bool merged = true) {
  node.setOutput(3, node.type(0), {query.batch, query.count, query.length, key.length});
  query.width = value.width;
  node.setOutput(0, node.type(0), merged ? query.merged() : query.headsFirst());
  node.setOutput(1, node.type(0), key.headsFirst());
  node.setOutput(2, node.type(0), value.headsFirst());
}

void attention(RuleContext& node) {
  constexpr size_t kPastKey = 4;
  const Heads query = headsInput(node, 0, "q_num_heads");
  Heads key = headsInput(node, 1, "kv_num_heads");
  Heads value = headsInput(node, 2, "kv_num_heads");
  node.requireEqual(query.batch, key.batch, kSameBatch);
  key.length = node.requireEqual(key.length, value.length, "its keys and values must be equal in number");
  if (node.hasInput(kPastKey)) key.length = node.shape(kPastKey, 4)[2] + key.length;
  value.length = key.length;
  setAttentionOutputs(node, query, key, value, node.shape(0).size() == 3);
  node.setOutput(2, node.type(2), value.headsFirst());
}

/// Query, key and value come from one input, or key and value do, or each has its own.
void multiHead(RuleContext& node, size_t pastKey, bool sharesBuffer) {
  Heads query = headsInput(node, 0, "num_heads");
  if (!node.hasInput(1) && node.shape(0).size() == 3) query.width = floorDiv(query.width, 3);
  Heads key = node.hasInput(1) ? headsInput(node, 1, "num_heads") : query;
  Heads value = node.hasInput(2) ? headsInput(node, 2, "num_heads") : key;
  node.requireEqual(query.batch, key.batch, kSameBatch);
  if (node.hasInput(pastKey)) key.length = node.shape(pastKey, 4)[2] + (sharesBuffer ? 0 : key.length);
  value.length = key.length;
  setAttentionOutputs(node, query, key, value);
  if (sharesBuffer)
    node.setOutput(3, node.type(0), {query.batch, query.count, query.length, node.dataDependent(0, key.length)});
}

void multiHeadAttention(RuleContext& node) {
  constexpr size_t kPastLength = 8;
  multiHead(node, 6, node.hasInput(kPastLength));
}

void decoderMaskedMultiHeadAttention(RuleContext& node) { multiHead(node, 5, node.flag("past_present_share_buffer")); }

/// The width of the values, which are the last of the three projections in input 1.
Expr projectedValueSize(RuleContext& node) {
  const Dims& weight = node.shape(1, 2);
  node.requireEqual(node.shape(0, 2, 3).back(), weight[0], "its input's hidden size and its weight's must be equal");
  const auto sizes = node.intsAttribute("qkv_hidden_sizes");
  return sizes.empty() ? floorDiv(weight[1], 3) : sizes.back();
}

/// Attention that does its own projections, and stacks keys and values in one cache.
void projectAndAttend(RuleContext& node, size_t past, DataType type) {
  const Dims& input = node.shape(0, 3);
  const Expr hidden = projectedValueSize(node);
  const int64_t heads = node.positiveAttribute("num_heads");
  Expr length = input[1];
  if (node.hasInput(past)) length = node.shape(past, 5)[3] + (node.flag("past_present_share_buffer") ? 0 : length);
  node.setOutput(0, type, {input[0], input[1], hidden});
  node.setOutput(1, type, {2, input[0], heads, length, headWidth(node, hidden, heads)});
}

void projectingAttention(RuleContext& node) { projectAndAttend(node, 4, node.type(0)); }

void qAttention(RuleContext& node) { projectAndAttend(node, 8, node.type(2)); }

void packedAttention(RuleContext& node) {
  node.setOutput(0, node.type(0), {node.shape(0, 2)[0], projectedValueSize(node)});
}

void packedMultiHeadAttention(RuleContext& node) {
  const Dims& query = node.shape(0, 2, 4);
  node.setOutput(0, node.type(0), {query[0], node.hasInput(2) ? node.shape(2, 2)[1] : query[1] * query.back()});
}

/// Without a key input, the query holds the keys and values as well.
Expr groupedHeadWidth(RuleContext& node, Expr hidden) {
  const Expr packedHeads = node.hasInput(1) ? 0 : Expr(node.positiveAttribute("kv_num_heads")) * 2;
  return headWidth(node, hidden, packedHeads + node.positiveAttribute("num_heads"));
}

void groupQueryAttention(RuleContext& node) {
  constexpr size_t kPastKey = 3;
  constexpr size_t kTotalLength = 6;
  constexpr size_t kCosines = 7;
  const Dims& input = node.shape(0, 3);
  const Heads query = {input[0], node.positiveAttribute("num_heads"), input[1], groupedHeadWidth(node, input[2])};
  Heads cache = {input[0], node.positiveAttribute("kv_num_heads"), 0, query.width};
  if (node.hasInput(kPastKey)) {
    const Dims& past = node.shape(kPastKey, 4);
    node.requireEqual(query.batch, past[0], kSameBatch);
    cache.length = past[2];
    cache.width = past[3];
  }
  // The total is the past tokens and the new ones. A past input that is already that long is written in place.
  Expr total = node.integer(kTotalLength);
  if (total.isDataDependent()) total = clamp(total, 1, cache.length + query.length);
  if (node.hasInput(kCosines)) {
    node.require(lessEqual(total, node.shape(kCosines, 2)[0]), "the sequence must fit in its rotary cache");
  }
  if (!node.flag("sliding_window_cache")) cache.length = maximum(cache.length, total);

  const DataType cacheType = node.type(node.hasInput(kPastKey) ? kPastKey : 0);
  node.setOutput(0, node.type(0), query.merged());
  node.setOutput(1, cacheType, cache.headsFirst());
  node.setOutput(2, cacheType, cache.headsFirst());
  node.setOutput(3, node.type(0), {query.batch, query.count, query.length, total});
}

/// Its caches, inputs 3 and 4, have a fixed size and are updated in place.
void fixedCacheAttention(RuleContext& node) {
  Dims shape = node.shape(0, 2, 3);
  const int64_t valueWidth = node.intAttribute("v_head_size", 0);
  shape.back() =
      (valueWidth > 0 ? valueWidth : groupedHeadWidth(node, shape.back())) * node.positiveAttribute("num_heads");
  node.setOutput(0, node.type(0), shape);
  for (size_t i = 1; i < node.outputCount(); ++i) {
    if (node.hasOutput(i)) node.setOutput(i, node.type(i + 2), node.shape(i + 2));
  }
}

void removePadding(RuleContext& node) {
  const Dims& input = node.shape(0, 3);
  node.setOutput(0, node.type(0), {node.dataDependent(0, input[0] * input[1]), input[2]});
  node.setOutput(1, DataType::Int32, {input[0], input[1]});
  node.setOutput(2, DataType::Int32, {input[0] + 1});
  node.setOutput(3, DataType::Int32, {1}).range = {0, input[1]};
}

void restorePadding(RuleContext& node) {
  const Dims& offsets = node.shape(1, 2);
  node.setOutput(0, node.type(0), {offsets[0], offsets[1], node.shape(0, 2)[1]});
}

constexpr OperatorRule kAttentionRules[] = {
    {"Attention", attention},
    {"TensorScatter", sameAsInput},
    {"Attention", projectingAttention, kMicrosoftDomain},
    {"DecoderMaskedMultiHeadAttention", decoderMaskedMultiHeadAttention, kMicrosoftDomain},
    {"DecoderMaskedSelfAttention", projectingAttention, kMicrosoftDomain},
    {"GroupQueryAttention", groupQueryAttention, kMicrosoftDomain},
    {"LongformerAttention", sameAsInput, kMicrosoftDomain},
    {"MultiHeadAttention", multiHeadAttention, kMicrosoftDomain},
    {"PackedAttention", packedAttention, kMicrosoftDomain},
    {"PackedMultiHeadAttention", packedMultiHeadAttention, kMicrosoftDomain},
    {"PagedAttention", fixedCacheAttention, kMicrosoftDomain},
    {"QAttention", qAttention, kMicrosoftDomain},
    {"RemovePadding", removePadding, kMicrosoftDomain},
    {"RestorePadding", restorePadding, kMicrosoftDomain},
    {"SparseAttention", fixedCacheAttention, kMicrosoftDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> attentionRules() { return kAttentionRules; }

}  // namespace memplan
