// Most changes to a protobuf's bytes only break it. These keep it whole, so that the shape rules are reached.
#include <google/protobuf/stubs/logging.h>
#include <onnx/onnx_pb.h>

#include <array>
#include <cstring>
#include <random>

#include "onnx_import/rule_table.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t maxSize);

namespace memplan {
namespace {

class ModelMutator {
 public:
  explicit ModelMutator(unsigned seed) : random_(seed) {}

  void mutate(onnx::ModelProto& model) {
    if (oneIn(20) && model.opset_import_size() > 0) return any(*model.mutable_opset_import()).set_version(below(30));
    mutate(*model.mutable_graph());
  }

  bool oneIn(int count) { return below(count) == 0; }

 private:
  int below(size_t count) { return static_cast<int>(random_() % count); }

  template <typename List>
  typename List::value_type& any(List& list) {
    return list.empty() ? *list.Add() : list[below(list.size())];
  }

  int64_t number() {
    constexpr std::array<int64_t, 8> kEdges = {INT64_MIN, INT64_MAX, INT64_MAX - 1,    INT32_MIN,
                                               INT32_MAX, 1025,      int64_t{1} << 40, int64_t{1} << 62};
    return oneIn(4) ? kEdges[below(kEdges.size())] : below(12) - 3;
  }

  std::string tensorName(onnx::GraphProto& graph) {
    if (oneIn(8)) return "";
    if (oneIn(3) && graph.initializer_size() > 0) return any(*graph.mutable_initializer()).name();
    if (oneIn(2) && graph.input_size() > 0) return any(*graph.mutable_input()).name();
    return any(*any(*graph.mutable_node()).mutable_output());
  }

  void mutate(onnx::GraphProto& graph) {
    if (oneIn(5) && graph.input_size() > 0) {
      return mutate(*any(*graph.mutable_input()).mutable_type()->mutable_tensor_type());
    }
    if (oneIn(4) && graph.initializer_size() > 0) return mutate(any(*graph.mutable_initializer()));
    if (oneIn(8) && graph.node_size() > 0) {
      onnx::NodeProto copy = any(*graph.mutable_node());
      for (std::string& output : *copy.mutable_output()) output += std::to_string(below(100));
      any(*copy.mutable_input()) = tensorName(graph);
      *graph.add_node() = std::move(copy);
    }
    const std::string tensor = tensorName(graph);
    mutate(any(*graph.mutable_node()), tensor);
  }

  void mutate(onnx::NodeProto& node, const std::string& tensor) {
    const OperatorRule& rule = allRules()[below(allRules().size())];
    switch (below(8)) {
      case 0:
        node.set_op_type(std::string(rule.name));
        return node.set_domain(std::string(rule.domain));
      case 1:
        return node.add_input(tensor);
      case 2:
        any(*node.mutable_input()) = tensor;
        return;
      case 3:
        return node.add_output(oneIn(2) ? "" : "extra" + std::to_string(below(100)));
      case 4:
        if (oneIn(2) && node.input_size() > 0) return node.mutable_input()->RemoveLast();
        if (oneIn(2) && node.output_size() > 0) return node.mutable_output()->RemoveLast();
        if (node.attribute_size() > 0) node.mutable_attribute()->RemoveLast();
        return;
      default:
        return mutate(any(*node.mutable_attribute()));
    }
  }

  void mutate(onnx::AttributeProto& attribute) {
    if (attribute.has_g()) return mutate(*attribute.mutable_g());
    if (attribute.has_t()) return mutate(*attribute.mutable_t());
    if (attribute.name().empty()) attribute.set_name(oneIn(2) ? "axis" : "axes");
    attribute.set_i(number());
    if (oneIn(4) && attribute.ints_size() > 0) return attribute.mutable_ints()->RemoveLast();
    (oneIn(4) ? *attribute.mutable_ints()->Add() : any(*attribute.mutable_ints())) = number();
  }

  void mutate(onnx::TypeProto::Tensor& type) {
    auto& dims = *type.mutable_shape()->mutable_dim();
    if (oneIn(6)) return type.set_elem_type(below(30));
    if (oneIn(5) && !dims.empty()) return dims.RemoveLast();
    auto& dim = oneIn(5) ? *dims.Add() : any(dims);
    oneIn(2) ? dim.set_dim_value(number()) : dim.set_dim_param(std::string(1, static_cast<char>('a' + below(3))));
  }

  void mutate(onnx::TensorProto& tensor) {
    if (tensor.data_type() != onnx::TensorProto::INT64 && oneIn(2)) {
      any(*tensor.mutable_dims()) = number();
      return;
    }
    std::vector<int64_t> numbers(tensor.raw_data().size() / sizeof(int64_t));
    if (!numbers.empty()) std::memcpy(numbers.data(), tensor.raw_data().data(), numbers.size() * sizeof(int64_t));
    if (numbers.empty() || oneIn(4)) {
      numbers.resize(below(6), 1);
      tensor.clear_dims();
      tensor.add_dims(std::ssize(numbers));
    }
    if (!numbers.empty()) numbers[below(numbers.size())] = number();
    tensor.set_data_type(onnx::TensorProto::INT64);
    tensor.set_raw_data(std::string(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t)));
  }

  std::minstd_rand random_;
};

}  // namespace
}  // namespace memplan

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t maxSize, unsigned seed) {
  const google::protobuf::LogSilencer quiet;
  memplan::ModelMutator mutator(seed);
  onnx::ModelProto model;
  if (mutator.oneIn(4) || !model.ParseFromArray(data, static_cast<int>(size))) {
    return LLVMFuzzerMutate(data, size, maxSize);
  }
  do {
    mutator.mutate(model);
  } while (mutator.oneIn(2));
  return model.SerializeToArray(data, static_cast<int>(maxSize)) ? model.ByteSizeLong() : size;
}
