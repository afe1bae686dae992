#include "onnx_import/file/tensor_reader.h"

#include <fmt/core.h>
#include <llvm/ADT/APFloat.h>
#include <onnx/onnx_pb.h>

#include <bit>
#include <cstring>

#include "core/error.h"
#include "core/limits.h"
#include "core/text.h"
#include "onnx_import/file/strip_weights.h"

namespace memplan {
namespace {

namespace fs = std::filesystem;

/// Larger float tensors are weights. Leaving them unread makes a weightless model plan the same as a whole one.
constexpr int64_t kReadFloatBytes = 256;
constexpr std::string_view kLfsPointer = "version https://git-lfs";

Dims shapeOf(const google::protobuf::RepeatedField<int64_t>& dims, const std::string& name) {
  if (static_cast<size_t>(dims.size()) > limits::kRank) {
    throw Undecided(fmt::format("tensor {} has rank {}; the limit is {}", quote(name), dims.size(), limits::kRank));
  }
  int64_t count = 1;
  for (const int64_t size : dims) {
    count = saturatingMul(count, std::max<int64_t>(size, 1));
    if (size < 0 || count > limits::kBytes / 32) {
      throw BadInput(fmt::format("tensor {} has a size that is negative or overflows 64 bits; export the model again",
                                 quote(name)));
    }
  }
  return {dims.begin(), dims.end()};
}

bool isWorthReading(DataType type, int64_t count) {
  const int64_t bytes = count * (bitsOf(type) / 8);
  if (type == DataType::Int64 || type == DataType::Int32) return bytes <= static_cast<int64_t>(kReadIntegerBytes);
  return bitsOf(type) >= 8 && (isInteger(type) || precisionOf(type)) && bytes <= kReadFloatBytes;
}

Expr fromBits(DataType type, uint64_t bits) {
  switch (type) {
    case DataType::Float64:
      return floatConstant(std::bit_cast<double>(bits));
    case DataType::Float32:
      return floatConstant(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    case DataType::BFloat16:
      return fromBits(DataType::Float32, bits << 16);
    case DataType::Float16:
      return floatConstant(llvm::APFloat(llvm::APFloat::IEEEhalf(), llvm::APInt(16, bits & 0xffff)).convertToDouble());
    case DataType::Bool:
      return bits != 0 ? 1 : 0;
    default:
      if (integerRange(type)->lo == 0) return static_cast<int64_t>(std::min<uint64_t>(bits, kInfinity));
      // INT64_MIN only ever means "no start", and has no negation.
      return std::max(llvm::SignExtend64(bits, bitsOf(type)), -kInfinity);
  }
}

Dims fromRaw(DataType type, std::string_view raw) {
  static_assert(std::endian::native == std::endian::little);
  const size_t width = bitsOf(type) / 8;
  Dims numbers;
  for (size_t offset = 0; offset + width <= raw.size(); offset += width) {
    uint64_t bits = 0;
    std::memcpy(&bits, &raw[offset], width);
    numbers.push_back(fromBits(type, bits));
  }
  return numbers;
}

Dims fromFields(DataType type, const onnx::TensorProto& tensor) {
  Dims numbers;
  if (type == DataType::Float32) {
    for (const float number : tensor.float_data()) numbers.push_back(floatConstant(number));
  } else if (type == DataType::Float64) {
    for (const double number : tensor.double_data()) numbers.push_back(floatConstant(number));
  } else {
    for (const int32_t number : tensor.int32_data()) numbers.push_back(fromBits(type, number));
    for (const int64_t number : tensor.int64_data()) numbers.push_back(fromBits(type, number));
    for (const uint64_t number : tensor.uint64_data()) numbers.push_back(fromBits(type, number));
  }
  return numbers;
}

std::string externalField(const onnx::TensorProto& tensor, std::string_view key) {
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == key) return entry.value();
  }
  return "";
}

bool isInside(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

Value constantValue(DataType type, Dims shape, llvm::ArrayRef<Expr> numbers) {
  Value value{.type = type, .shape = std::move(shape)};
  const auto count = static_cast<int64_t>(numbers.size());
  if (value.elementCount() != count || !isWorthReading(type, count)) return value;
  if (numbers.size() <= limits::kTrackedElements) value.elements.emplace(numbers.begin(), numbers.end());
  if (isInteger(type) && !numbers.empty()) {
    const auto [lo, hi] =
        std::minmax_element(numbers.begin(), numbers.end(), [](Expr a, Expr b) { return a.value() < b.value(); });
    value.range = {.lo = *lo, .hi = *hi, .attained = true};
  }
  return value;
}

std::shared_ptr<const Value> TensorReader::read(const onnx::TensorProto& tensor) {
  const DataType type = dataTypeFromOnnx(tensor.data_type());
  Dims shape = shapeOf(tensor.dims(), tensor.name());
  const int64_t count = product(shape).value();
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL) {
    const int64_t offset = std::max<int64_t>(std::strtoll(externalField(tensor, "offset").c_str(), nullptr, 10), 0);
    int64_t& length = externalFiles_[externalField(tensor, "location")];
    length = std::max(length, saturatingAdd(offset, bytesOf(type, count).value()));
  }
  Dims numbers;
  std::string problem;
  if (isWorthReading(type, count) && tensor.data_location() != onnx::TensorProto::EXTERNAL) {
    numbers = tensor.has_raw_data() ? fromRaw(type, tensor.raw_data()) : fromFields(type, tensor);
  } else if (isWorthReading(type, count) && count > 0) {
    try {
      numbers = fromRaw(type, externalBytes(tensor, count * bitsOf(type) / 8));
    } catch (const BadInput& error) {
      // It matters only if a shape turns out to depend on it.
      problem = fmt::format("{} {}", quote(externalField(tensor, "location")), error.what());
    }
  }
  auto value = std::make_shared<const Value>(constantValue(type, std::move(shape), numbers));
  if (!problem.empty()) unread_[value] = std::move(problem);
  return value;
}

std::string TensorReader::whyUnread(const std::shared_ptr<const Value>& value) const {
  const auto found = unread_.find(value);
  return found != unread_.end() ? found->second : "";
}

std::shared_ptr<const Value> TensorReader::read(const onnx::SparseTensorProto& tensor) {
  return std::make_shared<const Value>(Value{.type = dataTypeFromOnnx(tensor.values().data_type()),
                                             .shape = shapeOf(tensor.dims(), tensor.values().name())});
}

std::string TensorReader::externalBytes(const onnx::TensorProto& tensor, uint64_t length) {
  std::string location = externalField(tensor, "location");
  std::replace(location.begin(), location.end(), '\\', '/');
  if (!modelPath_.empty() && !staysInFolder(location)) {
    refused_.insert(location);
    throw BadInput("lies outside the model's folder; save the model again with its data beside it");
  }
  const fs::path path = modelPath_.parent_path() / location;
  if (std::error_code error; modelPath_.empty() || !fs::is_regular_file(path, error)) {
    throw BadInput("is absent; put it beside the model");
  }
  const std::string offset = externalField(tensor, "offset");
  ByteSource file = ByteSource::open(path);
  // A pointer's text is long enough to pass for a few numbers.
  if (file.read(0, kLfsPointer.size()) == kLfsPointer) throw BadInput("is a Git LFS pointer; run 'git lfs pull'");
  const std::string_view bytes = file.read(offset.empty() ? 0 : parseInteger(offset, "has a bad offset"), length);
  if (bytes.size() < length) throw BadInput("is truncated; download it again");
  return std::string(bytes);
}

bool TensorReader::staysInFolder(const fs::path& location) const {
  if (location.is_absolute() || !isInside(location.lexically_normal(), ".")) return false;
  std::error_code error;
  const fs::path folder = fs::weakly_canonical(fs::absolute(modelPath_, error).parent_path(), error);
  const fs::path target = fs::weakly_canonical(folder / location, error);
  if (error) return false;
  // In a Hugging Face cache, the model and its data are both links into one folder of blobs.
  return isInside(target, folder) || isInside(target, fs::weakly_canonical(modelPath_, error).parent_path());
}

}  // namespace memplan
