#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/graph.h"

/// A model as its file states it, before any shape is known: plain data, with tensors linked by name.
namespace memplan {

struct SourceValueInfo {
  std::string name;
  DataType type = DataType::Undefined;
  std::optional<DeclaredShape> shape;
  Value::Form form = Value::Form::Tensor;
};

struct SourceWeight {
  std::string name;
  std::shared_ptr<const Value> value;
  bool overridable = false;
  /// Of one that is small enough to steer a shape, and could not be read: "'weights.bin' is absent; ...".
  std::string whyUnread;
};

struct SourceSubgraph;

struct SourceNode {
  std::string name;
  std::string op;
  std::string domain;
  int opset = 0;
  size_t position = 0;
  std::vector<std::string> inputs;  ///< An empty name is an optional input that is left out.
  std::vector<std::string> outputs;
  std::shared_ptr<const std::vector<Attribute>> attributes;
  std::vector<SourceSubgraph> subgraphs;
};

struct SourceGraph {
  std::vector<SourceValueInfo> inputs;  ///< Without those that are weights.
  std::vector<SourceValueInfo> outputs;
  std::vector<SourceValueInfo> valueInfo;
  std::vector<SourceWeight> weights;  ///< Initializers and Constant nodes.
  std::vector<SourceNode> nodes;      ///< Producers first. Local functions are inlined.
};

struct SourceSubgraph {
  std::string attribute;
  SourceGraph graph;
};

class TraceSource;

struct SourceModel {
  SourceGraph graph;
  std::string producer;
  size_t nodeCount = 0;  ///< Constant nodes and subgraphs included.
  std::vector<std::string> warnings;
  /// Each file of external data that the model names, with the length that it must have.
  std::map<std::string, int64_t> externalFiles;
  std::shared_ptr<TraceSource> traces;  ///< Of a PyTorch module, whose graph has only its inputs.
};

/// Reads a model without its weights. Throws BadInput that names the file and what it really is.
SourceModel readModel(const std::string& path);
/// The same from memory. External data counts as absent.
SourceModel parseModel(std::string_view bytes);

}  // namespace memplan
