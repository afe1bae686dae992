#include "core/data_type.h"

#include <fmt/core.h>

#include <array>

#include "core/error.h"

namespace memplan {
namespace {

struct TypeFacts {
  std::string_view name;
  int bits;
};

constexpr auto kTypes = std::to_array<TypeFacts>({
    {"undefined", 0},      {"float32", 32},  {"uint8", 8},        {"int8", 8},           {"uint16", 16},
    {"int16", 16},         {"int32", 32},    {"int64", 64},       {"string", 256},       {"bool", 8},
    {"float16", 16},       {"float64", 64},  {"uint32", 32},      {"uint64", 64},        {"complex64", 64},
    {"complex128", 128},   {"bfloat16", 16}, {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8}, {"float8e5m2", 8},
    {"float8e5m2fnuz", 8}, {"uint4", 4},     {"int4", 4},         {"float4e2m1", 4},     {"float8e8m0", 8},
    {"uint2", 2},          {"int2", 2},      {"float6e2m3", 6},   {"float6e3m2", 6},
});

}  // namespace

DataType dataTypeFromOnnx(int64_t number) {
  if (number <= 0 || number >= std::ssize(kTypes)) {
    throw Undecided(fmt::format("ONNX data type {} is unknown; export the model with an older opset", number));
  }
  return static_cast<DataType>(number);
}

std::optional<DataType> dataTypeFromName(std::string_view name) {
  for (size_t number = 1; number < kTypes.size(); ++number) {
    if (kTypes[number].name == name) return static_cast<DataType>(number);
  }
  return std::nullopt;
}

std::string_view nameOf(DataType type) { return kTypes[static_cast<size_t>(type)].name; }

int bitsOf(DataType type) { return kTypes[static_cast<size_t>(type)].bits; }

Expr bytesOf(DataType type, Expr elements) {
  const int bits = bitsOf(type);
  return bits % 8 == 0 ? elements * (bits / 8) : ceilDiv(elements * bits, 8);
}

std::optional<Interval> integerRange(DataType type) {
  if (type == DataType::Bool) return Interval{0, 1};
  const bool isSigned = nameOf(type).starts_with("int");
  if (!isSigned && !nameOf(type).starts_with("uint")) return std::nullopt;
  const int bits = bitsOf(type) - (isSigned ? 1 : 0);
  const int64_t largest = bits >= 63 ? kInfinity : (int64_t{1} << bits) - 1;
  return Interval{isSigned ? -largest - 1 : 0, largest};
}

std::optional<Precision> precisionOf(DataType type) {
  switch (type) {
    case DataType::BFloat16:
      return Precision::BFloat16;
    case DataType::Float16:
      return Precision::Half;
    case DataType::Float32:
      return Precision::Single;
    case DataType::Float64:
      return Precision::Double;
    default:
      return std::nullopt;
  }
}

}  // namespace memplan
