#pragma once

#include <llvm/ADT/Hashing.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

#include <cstdint>
#include <optional>

namespace memplan::ort {

/// A dimension as ONNX Runtime knows it when it loads a model: a number, a name, or nothing.
class WeakDim {
 public:
  WeakDim() = default;
  static WeakDim number(int64_t size) { return WeakDim(size < 0 ? kUnknown : size); }
  static WeakDim named(llvm::StringRef name) {
    return WeakDim(name.empty() ? kUnknown : kUnknown - 1 - static_cast<int64_t>(llvm::hash_value(name) >> 2));
  }

  bool isNumber() const { return code_ >= 0; }
  bool isUnknown() const { return code_ == kUnknown; }
  bool is(int64_t size) const { return code_ == size; }
  /// The same number or the same name. An unknown dimension matches nothing.
  bool matches(WeakDim other) const { return !isUnknown() && code_ == other.code_; }
  /// The number itself, or a negative stand-in.
  int64_t code() const { return code_; }

  bool operator==(const WeakDim&) const = default;

 private:
  static constexpr int64_t kUnknown = -1;
  explicit WeakDim(int64_t code) : code_(code) {}

  int64_t code_ = kUnknown;
};

using WeakDims = llvm::SmallVector<WeakDim, 4>;
/// Empty where not even the rank is known.
using WeakShape = std::optional<WeakDims>;

inline bool isStatic(const WeakShape& shape) {
  return shape && llvm::all_of(*shape, [](WeakDim dim) { return dim.isNumber(); });
}

inline bool hasRank(const WeakShape& shape, size_t rank) { return shape && shape->size() == rank; }

inline bool hasOneElement(const WeakShape& shape) {
  return shape && llvm::all_of(*shape, [](WeakDim dim) { return dim.is(1); });
}

inline bool surelySame(const WeakShape& a, const WeakShape& b) {
  return a && a == b && llvm::none_of(*a, [](WeakDim dim) { return dim.isUnknown(); });
}

}  // namespace memplan::ort
