#pragma once

#include <string>

#include "onnx_import/file/byte_source.h"

namespace memplan {

/// Integer tensors up to this size keep their data: they steer shapes, or index tables.
constexpr uint64_t kReadIntegerBytes = 256 << 10;

/// The serialised ModelProto in `source`, without the data of large tensors, which is never read.
/// Unlike protobuf's parser, it takes files over 2 GB. Throws BadInput for a cut or garbled file.
std::string stripWeights(ByteSource& source);

}  // namespace memplan
