#include "onnx_import/file/strip_weights.h"

#include <fmt/core.h>
#include <llvm/Support/LEB128.h>
#include <onnx/onnx_pb.h>

#include <array>

#include "core/error.h"
#include "core/limits.h"
#include "core/text.h"

namespace memplan {
namespace {

using google::protobuf::Descriptor;
using Tensor = onnx::TensorProto;

/// Messages up to this size are copied without a look inside.
constexpr uint64_t kSmallMessage = 1024;
constexpr uint64_t kIntegerBudget = 16 << 20;
constexpr uint64_t kStrippedLimit = 1 << 30;
/// A level of subgraphs is a graph, a node and an attribute.
constexpr int kMessageDepth = 3 * limits::kNesting + 8;

enum WireType : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };

bool isTensorData(uint64_t field) {
  return field == Tensor::kRawDataFieldNumber || field == Tensor::kFloatDataFieldNumber ||
         field == Tensor::kInt32DataFieldNumber || field == Tensor::kInt64DataFieldNumber ||
         field == Tensor::kDoubleDataFieldNumber || field == Tensor::kUint64DataFieldNumber ||
         field == Tensor::kStringDataFieldNumber;
}

void appendVarint(std::string& out, uint64_t value) {
  std::array<uint8_t, 10> bytes = {};
  out.append(bytes.begin(), bytes.begin() + llvm::encodeULEB128(value, bytes.data()));
}

class Stripper {
 public:
  explicit Stripper(ByteSource& source) : source_(source) {}

  std::string message(const Descriptor& type, uint64_t end, int depth) {
    if (depth > kMessageDepth) {
      throw Undecided(fmt::format("its subgraphs nest more than {} deep, which is the limit", limits::kNesting));
    }
    const bool isTensor = &type == Tensor::descriptor();
    bool keepData = false;
    std::string out;
    while (position_ < end) {
      const uint64_t start = position_;
      const uint64_t tag = varint(end);
      const uint64_t number = tag >> 3;
      const auto* field = number < INT32_MAX ? type.FindFieldByNumber(static_cast<int>(number)) : nullptr;
      if (number == 0) garbled();
      uint64_t length = 0;
      if ((tag & 7) == Varint) {
        const uint64_t value = varint(end);
        if (isTensor && number == Tensor::kDataTypeFieldNumber) keepData = keepsData(value, end - start);
      } else {
        length = payloadLength(tag & 7, end);
      }
      if (length > end - position_) overrun(end, field != nullptr, position_ + length);
      if (length > kSmallMessage && field != nullptr && field->message_type() != nullptr) {
        const std::string inner = message(*field->message_type(), position_ + length, depth + 1);
        appendVarint(out, tag);
        appendVarint(out, inner.size());
        out += inner;
      } else {
        position_ += length;
        const bool prose = length > kSmallMessage && field != nullptr && field->name() == "doc_string";
        const bool skipped = prose || (isTensor && isTensorData(number) && !keepData && length > kSmallMessage / 4);
        if (!skipped && length > kStrippedLimit) garbled();
        if (!skipped) out += source_.read(start, position_ - start);
      }
      if (out.size() > kStrippedLimit)
        throw Undecided("its graph is over 1 GiB without the weights, which is the limit");
    }
    return out;
  }

 private:
  [[noreturn]] static void garbled() {
    throw BadInput("is not an ONNX model, or is damaged; export or download it again");
  }

  [[noreturn]] void overrun(uint64_t end, bool knownField, uint64_t wanted) const {
    if (end != source_.size() || !knownField || !source_.read(0, 1).starts_with('\x08')) garbled();
    throw BadInput(fmt::format("is truncated: it has {} bytes of at least {}; download it again",
                               withCommas(static_cast<int64_t>(end)), withCommas(static_cast<int64_t>(wanted))));
  }

  uint64_t varint(uint64_t end) {
    const std::string_view bytes = source_.read(position_, std::min<uint64_t>(10, end - position_));
    const auto* first = reinterpret_cast<const uint8_t*>(bytes.data());
    unsigned length = 0;
    const char* error = nullptr;
    const uint64_t value = llvm::decodeULEB128(first, &length, first + bytes.size(), &error);
    if (error != nullptr) overrun(end, bytes.size() < 10, end + 1);
    position_ += length;
    return value;
  }

  uint64_t payloadLength(uint64_t wireType, uint64_t end) {
    if (wireType == Fixed32) return 4;
    if (wireType == Fixed64) return 8;
    if (wireType != Delimited) garbled();
    const uint64_t length = varint(end);
    if (length > static_cast<uint64_t>(limits::kBytes)) garbled();
    return length;
  }

  bool keepsData(uint64_t dataType, uint64_t bytes) {
    if (dataType != Tensor::INT64 && dataType != Tensor::INT32) return false;
    if (bytes > kReadIntegerBytes || keptIntegerBytes_ > kIntegerBudget) return false;
    keptIntegerBytes_ += bytes;
    return true;
  }

  ByteSource& source_;
  uint64_t position_ = 0;
  uint64_t keptIntegerBytes_ = 0;
};

}  // namespace

std::string stripWeights(ByteSource& source) {
  return Stripper(source).message(*onnx::ModelProto::descriptor(), source.size(), 0);
}

}  // namespace memplan
