#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/float_expr.h"

namespace memplan {

/// Numbered as ONNX's TensorProto.DataType.
enum class DataType : uint8_t {
  Undefined,
  Float32,
  UInt8,
  Int8,
  UInt16,
  Int16,
  Int32,
  Int64,
  String,
  Bool,
  Float16,
  Float64,
  UInt32,
  UInt64,
  Complex64,
  Complex128,
  BFloat16,
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  UInt4,
  Int4,
  Float4E2M1,
  Float8E8M0,
  UInt2,
  Int2,
  Float6E2M3,
  Float6E3M2,
};

/// Throws Undecided for a number that names no type known here.
DataType dataTypeFromOnnx(int64_t number);
std::optional<DataType> dataTypeFromName(std::string_view name);
std::string_view nameOf(DataType type);
/// A string counts as its std::string object, without the text.
int bitsOf(DataType type);
/// Types narrower than a byte are packed.
Expr bytesOf(DataType type, Expr elements);

/// The values that an integer type or bool can hold; empty for other types.
std::optional<Interval> integerRange(DataType type);
inline bool isInteger(DataType type) { return integerRange(type).has_value(); }
/// Empty unless it is a float type whose values are tracked.
std::optional<Precision> precisionOf(DataType type);

}  // namespace memplan
