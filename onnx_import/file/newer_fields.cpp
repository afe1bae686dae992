#include "onnx_import/file/newer_fields.h"

#include <google/protobuf/unknown_field_set.h>

namespace memplan {
namespace {

constexpr int kNodeOverload = 8;
constexpr int kFunctionAttributeDefaults = 11;
constexpr int kFunctionOverload = 13;

std::vector<std::string> delimitedFields(const google::protobuf::Message& message, int number) {
  google::protobuf::UnknownFieldSet fields;
  fields.ParseFromString(message.SerializeAsString());
  std::vector<std::string> found;
  for (int i = 0; i < fields.field_count(); ++i) {
    const auto& field = fields.field(i);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
      found.emplace_back(field.length_delimited());
    }
  }
  return found;
}

std::string textField(const google::protobuf::Message& message, int number) {
  const std::vector<std::string> found = delimitedFields(message, number);
  return found.empty() ? "" : found.back();
}

}  // namespace

std::string overloadOf(const onnx::NodeProto& node) { return textField(node, kNodeOverload); }

std::string overloadOf(const onnx::FunctionProto& function) { return textField(function, kFunctionOverload); }

std::vector<onnx::AttributeProto> defaultAttributesOf(const onnx::FunctionProto& function) {
  std::vector<onnx::AttributeProto> defaults;
  for (const std::string& bytes : delimitedFields(function, kFunctionAttributeDefaults)) {
    if (!defaults.emplace_back().ParseFromString(bytes)) defaults.pop_back();
  }
  return defaults;
}

}  // namespace memplan
