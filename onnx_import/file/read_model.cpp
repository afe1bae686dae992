// Turns ONNX's protobuf into a SourceModel, inlining local functions on the way.
#include <fmt/core.h>
#include <google/protobuf/arena.h>
#include <onnx/onnx_pb.h>

#include "core/error.h"
#include "core/limits.h"
#include "core/text.h"
#include "onnx_import/file/foreign_files.h"
#include "onnx_import/file/newer_fields.h"
#include "onnx_import/file/sort_nodes.h"
#include "onnx_import/file/strip_weights.h"
#include "onnx_import/file/tensor_reader.h"
#include "onnx_import/rule_table.h"
#include "onnx_import/source_model.h"

namespace memplan {
namespace {

constexpr size_t kHeadBytes = 512;
constexpr int64_t kFirstIrWithOptionalWeights = 4;

using Opsets = std::map<std::string, int>;

std::string canonicalDomain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

void addOpsets(Opsets& opsets, const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports) {
  for (const auto& entry : imports) {
    opsets[canonicalDomain(entry.domain())] = static_cast<int>(std::clamp<int64_t>(entry.version(), 1, INT32_MAX));
  }
}

/// The main graph, or one call of a local function.
struct Frame {
  /// An attribute, and the frame whose names its subgraph uses.
  using Bound = std::pair<const onnx::AttributeProto*, const Frame*>;

  Opsets opsets;
  std::string prefix;
  std::map<std::string, std::string> arguments;
  std::map<std::string, Bound> attributes;

  std::string rename(const std::string& name) const {
    if (prefix.empty() || name.empty()) return name;
    const auto argument = arguments.find(name);
    return argument != arguments.end() ? argument->second : prefix + name;
  }

  Bound resolve(const onnx::AttributeProto& attribute) const {
    if (attribute.ref_attr_name().empty()) return {&attribute, this};
    const auto found = attributes.find(attribute.ref_attr_name());
    return found != attributes.end() ? found->second : Bound();
  }
};

SourceValueInfo readValueInfo(const onnx::ValueInfoProto& proto, const Frame& frame) {
  SourceValueInfo info{.name = frame.rename(proto.name())};
  const onnx::TypeProto* type = &proto.type();
  if (type->has_optional_type()) type = &type->optional_type().elem_type();
  if (type->has_sequence_type()) {
    info.form = Value::Form::Sequence;
    type = &type->sequence_type().elem_type();
  }
  const auto& tensor = type->tensor_type();
  if (tensor.elem_type() != 0) info.type = dataTypeFromOnnx(tensor.elem_type());
  if (!tensor.has_shape()) return info;
  info.shape.emplace();
  for (const auto& dim : tensor.shape().dim()) {
    const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    info.shape->push_back({fixed ? std::optional(dim.dim_value()) : std::nullopt, dim.dim_param()});
  }
  return info;
}

class ModelReader {
 public:
  ModelReader(const onnx::ModelProto& proto, const std::string& path) : proto_(proto), tensors_(path) {
    for (const auto& function : proto.functions()) {
      functions_[{canonicalDomain(function.domain()), function.name()}].push_back(
          {&function, overloadOf(function), defaultAttributesOf(function)});
    }
  }

  SourceModel read() {
    Frame frame;
    addOpsets(frame.opsets, proto_.opset_import());
    SourceModel model{
        .graph = readGraph(proto_.graph(), frame, 0), .producer = proto_.producer_name(), .nodeCount = nodeCount_};
    model.externalFiles = tensors_.externalFiles();
    sortNodes(model.graph);
    for (const std::string& location : tensors_.refusedLocations()) {
      model.warnings.push_back(
          fmt::format("external data {} lies outside the model's folder, and was not opened", quote(location)));
    }
    return model;
  }

 private:
  struct Function {
    const onnx::FunctionProto* proto;
    std::string overload;
    std::vector<onnx::AttributeProto> defaults;
  };

  SourceGraph readGraph(const onnx::GraphProto& proto, const Frame& frame, int depth) {
    SourceGraph graph;
    for (const auto& tensor : proto.initializer()) {
      graph.weights.push_back({frame.rename(tensor.name()), tensors_.read(tensor)});
    }
    for (const auto& tensor : proto.sparse_initializer()) {
      graph.weights.push_back({frame.rename(tensor.values().name()), TensorReader::read(tensor)});
    }
    std::map<std::string_view, SourceWeight*> weights;
    for (SourceWeight& weight : graph.weights) weights[weight.name] = &weight;
    for (const auto& input : proto.input()) {
      if (const auto weight = weights.find(frame.rename(input.name())); weight != weights.end()) {
        weight->second->overridable = proto_.ir_version() >= kFirstIrWithOptionalWeights;
      } else {
        graph.inputs.push_back(readValueInfo(input, frame));
      }
    }
    for (const auto& output : proto.output()) graph.outputs.push_back(readValueInfo(output, frame));
    for (const auto& info : proto.value_info()) graph.valueInfo.push_back(readValueInfo(info, frame));
    for (const auto& node : proto.node()) addNode(graph, node, frame, depth);
    for (SourceWeight& weight : graph.weights) weight.whyUnread = tensors_.whyUnread(weight.value);
    return graph;
  }

  void addNode(SourceGraph& graph, const onnx::NodeProto& proto, const Frame& frame, int depth) {
    if (++nodeCount_ > limits::kNodes || depth > limits::kNesting) {
      throw Undecided(fmt::format("it passes the limit of {} nodes, or of {} levels of subgraphs and functions",
                                  withCommas(limits::kNodes), limits::kNesting));
    }
    SourceNode node{.op = proto.op_type(), .domain = canonicalDomain(proto.domain()), .position = graph.nodes.size()};
    for (const std::string& input : proto.input()) node.inputs.push_back(frame.rename(input));
    for (const std::string& output : proto.output()) node.outputs.push_back(frame.rename(output));
    node.name = !proto.name().empty() ? frame.prefix + proto.name()
                                      : fmt::format("{}({})", node.op, node.outputs.empty() ? "" : node.outputs[0]);
    if (const Function* function = findFunction(node, proto)) {
      return inlineCall(graph, node, proto, *function, frame, depth);
    }
    if (node.op == "Constant" && node.domain.empty()) return addConstant(graph, node, proto, frame);

    const auto opset = frame.opsets.find(node.domain);
    if (opset == frame.opsets.end() && node.domain.empty()) {
      throw BadInput("is truncated, or was saved without an opset; download or export it again");
    }
    node.opset = opset != frame.opsets.end() ? opset->second : 1;
    std::vector<Attribute> attributes;
    for (const auto& reference : proto.attribute()) {
      const auto [attribute, home] = frame.resolve(reference);
      if (attribute == nullptr) continue;
      if (attribute->has_g()) {
        node.subgraphs.push_back({reference.name(), readGraph(attribute->g(), *home, depth + 1)});
      } else {
        attributes.push_back(readAttribute(reference.name(), *attribute));
      }
    }
    if (!attributes.empty()) node.attributes = std::make_shared<const std::vector<Attribute>>(std::move(attributes));
    graph.nodes.push_back(std::move(node));
  }

  Attribute readAttribute(const std::string& name, const onnx::AttributeProto& proto) {
    return {.name = name,
            .integer = proto.i(),
            .real = proto.f(),
            .text = proto.s(),
            .integers = {proto.ints().begin(), proto.ints().end()},
            .reals = {proto.floats().begin(), proto.floats().end()},
            .texts = {proto.strings().begin(), proto.strings().end()},
            .tensor = proto.has_t() ? tensors_.read(proto.t()) : nullptr};
  }

  std::shared_ptr<const Value> readConstant(std::string_view name, const onnx::AttributeProto& proto) {
    if (proto.has_t()) return tensors_.read(proto.t());
    if (proto.has_sparse_tensor()) return TensorReader::read(proto.sparse_tensor());
    const bool isList = name.ends_with('s');
    DataType type = DataType::String;
    Dims numbers(isList ? proto.strings_size() : 1);
    if (name.starts_with("value_int")) {
      type = DataType::Int64;
      numbers = isList ? Dims(proto.ints().begin(), proto.ints().end()) : Dims{proto.i()};
      for (Expr& number : numbers) number = std::max(number.value(), -kInfinity);
    } else if (name.starts_with("value_float")) {
      type = DataType::Float32;
      numbers = isList ? Dims() : Dims{floatConstant(proto.f())};
      for (const float number : proto.floats()) numbers.push_back(floatConstant(number));
    }
    return std::make_shared<const Value>(constantValue(type, isList ? Dims{std::ssize(numbers)} : Dims(), numbers));
  }

  void addConstant(SourceGraph& graph, const SourceNode& node, const onnx::NodeProto& proto, const Frame& frame) {
    for (const auto& reference : proto.attribute()) {
      const onnx::AttributeProto* attribute = frame.resolve(reference).first;
      if (attribute == nullptr || node.outputs.size() != 1) continue;
      graph.weights.push_back({node.outputs.front(), readConstant(reference.name(), *attribute)});
      return;
    }
    throw BadInput(
        fmt::format("Constant node {} needs one value and one output; export the model again", quote(node.name)));
  }

  const Function* findFunction(const SourceNode& node, const onnx::NodeProto& proto) const {
    if (functions_.empty()) return nullptr;
    const auto found = functions_.find({node.domain, node.op});
    // A runtime prefers its own kernel to a function of the same name.
    if (found == functions_.end() || findRule(node.domain, node.op) != nullptr) return nullptr;
    const std::string overload = overloadOf(proto);
    for (const Function& function : found->second) {
      if (function.overload == overload) return &function;
    }
    return nullptr;
  }

  void inlineCall(SourceGraph& graph, const SourceNode& call, const onnx::NodeProto& proto, const Function& function,
                  const Frame& caller, int depth) {
    Frame frame{.opsets = caller.opsets, .prefix = fmt::format("{}#{}/", call.op, ++callCount_)};
    addOpsets(frame.opsets, function.proto->opset_import());
    for (const auto& attribute : function.defaults) frame.attributes[attribute.name()] = {&attribute, &frame};
    for (const auto& attribute : proto.attribute()) {
      if (const auto bound = caller.resolve(attribute); bound.first != nullptr)
        frame.attributes[attribute.name()] = bound;
    }
    for (int i = 0; i < function.proto->input_size(); ++i) {
      frame.arguments[function.proto->input(i)] = i < std::ssize(call.inputs) ? call.inputs[i] : "";
    }
    for (int i = 0; i < std::min<int64_t>(function.proto->output_size(), std::ssize(call.outputs)); ++i) {
      if (call.outputs[i].empty()) continue;
      const auto [bound, isNew] = frame.arguments.try_emplace(function.proto->output(i), call.outputs[i]);
      if (isNew) continue;
      // The function returns an input, or one tensor twice.
      graph.nodes.push_back({.name = frame.prefix + call.outputs[i],
                             .op = "Identity",
                             .opset = frame.opsets[""],
                             .position = graph.nodes.size(),
                             .inputs = {bound->second},
                             .outputs = {call.outputs[i]}});
    }
    for (const auto& node : function.proto->node()) addNode(graph, node, frame, depth + 1);
  }

  const onnx::ModelProto& proto_;
  TensorReader tensors_;
  std::map<std::pair<std::string, std::string>, std::vector<Function>> functions_;
  size_t nodeCount_ = 0;
  size_t callCount_ = 0;
};

SourceModel readSource(ByteSource& source, const std::string& path) {
  if (const auto foreign = describeForeignFile(source.read(0, kHeadBytes))) throw BadInput(*foreign);
  google::protobuf::Arena arena;
  auto* proto = google::protobuf::Arena::CreateMessage<onnx::ModelProto>(&arena);
  if (!proto->ParseFromString(stripWeights(source))) {
    throw BadInput("is not an ONNX model, or is damaged; export or download it again");
  }
  if (proto->graph().output().empty()) {
    throw BadInput("holds no ONNX graph: it is truncated, or of another protobuf format; export or download it again");
  }
  return ModelReader(*proto, path).read();
}

}  // namespace

SourceModel readModel(const std::string& path) {
  const std::string name = printable(path) + ": ";
  try {
    ByteSource source = ByteSource::open(path);
    return readSource(source, path);
  } catch (const BadInput& error) {
    throw BadInput(name + error.what());
  } catch (const Undecided& error) {
    throw Undecided(name + error.what());
  }
}

SourceModel parseModel(std::string_view bytes) {
  ByteSource source(bytes);
  return readSource(source, "");
}

}  // namespace memplan
