#pragma once

#include <onnx/onnx_pb.h>

#include <string>
#include <vector>

/// Fields that ONNX added after 1.12. They are read from the wire form, which is the same under every libonnx.
namespace memplan {

std::string overloadOf(const onnx::NodeProto& node);
std::string overloadOf(const onnx::FunctionProto& function);
std::vector<onnx::AttributeProto> defaultAttributesOf(const onnx::FunctionProto& function);

}  // namespace memplan
