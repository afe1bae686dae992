#pragma once

#include "cost_models/ort/graph/work_graph.h"

/// What the passes share to find a pattern and replace it. A function that takes a node pointer accepts null, so
/// that steps along a pattern can be chained.
namespace memplan::ort {

/// The slots that read any of the node's outputs.
size_t edgeCount(const WorkGraph& graph, const WorkNode& node);
bool feedsGraphOutput(const WorkGraph& graph, const WorkNode& node);
/// Whether exactly `edges` slots read the node, and it gives no graph output.
bool hasOnlyEdges(const WorkGraph& graph, const WorkNode* node, size_t edges);

/// The only user of the node's result, if it is one of `ops` and has the same provider.
WorkNode* soleReader(const WorkGraph& graph, const WorkNode* node, OpNames ops);
/// Likewise, where the reader's other input must be the constant scalar `operand`.
WorkNode* soleReaderWith(const WorkGraph& graph, const WorkNode* node, std::string_view op, double operand);
/// The producer of an input, if it is `op`.
WorkNode* producerOf(const WorkGraph& graph, const WorkNode* node, size_t slot, std::string_view op);
/// Among the producers of the node's inputs that are `op`, the one of lowest index.
WorkNode* firstProducer(const WorkGraph& graph, const WorkNode& node, std::string_view op);

/// Of a binary node: the input that is not `known`, or kNoTensor if it does not read `known`.
TensorId otherInput(const WorkNode& node, TensorId known);
/// Of a binary node that has the constant scalar `operand` as an input: the other one. Else kNoTensor.
TensorId inputBeside(const WorkGraph& graph, const WorkNode* node, double operand);
/// A constant of rank 0 or shape [1].
bool isConstantScalar(const WorkValue& value);
bool isScalarNear(const WorkValue& value, double expected);
/// The elements of a constant integer tensor.
std::optional<Ints> constantInts(const WorkValue& value);
/// Whether both have an axis there, counted from the back, of the same number or name.
bool matchFromBack(const WeakShape& a, const WeakShape& b, size_t fromBack);
bool isFloat(DataType type);

/// The input that can stand in for the node's result, under the runtime's conditions for removing a node.
std::optional<TensorId> bypassInput(const WorkGraph& graph, const WorkNode& node);
/// Removes a node that changes nothing, if those conditions hold.
bool bypass(WorkGraph& graph, WorkNode& node);
/// `node` keeps its index and takes over the result of `next`, which goes.
void absorb(WorkGraph& graph, WorkNode& node, WorkNode& next);
/// Replaces `nodes` by a new node, which has the outputs and attributes of the last of them. Null entries are skipped.
WorkNode& fuse(WorkGraph& graph, llvm::ArrayRef<WorkNode*> nodes, std::string_view op, llvm::ArrayRef<TensorId> inputs,
               std::string_view domain = {});
/// Removes the node if nothing uses it any more, and leaves its producers.
void removeIfIdle(WorkGraph& graph, WorkNode& node);
/// A new node with one output, of the input's shape and of type `type`.
TensorId addElementwise(WorkGraph& graph, std::string_view op, const WorkNode& like, llvm::ArrayRef<TensorId> inputs,
                        DataType type);
/// Gives the node a list, in the attribute or the input by which its opset takes it.
void setList(WorkGraph& graph, WorkNode& node, std::string_view attribute, size_t slot, int inputSinceOpset,
             llvm::ArrayRef<int64_t> list);

}  // namespace memplan::ort
