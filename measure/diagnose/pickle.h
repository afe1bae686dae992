#pragma once

#include <llvm/ADT/ArrayRef.h>

#include <optional>
#include <string_view>
#include <vector>

namespace memplan {

/// A pickle read as plain data. Whatever would name or call an object is refused, so nothing in it can run.
class Pickle {
 public:
  enum class Kind : uint8_t { None, Integer, Real, Text, List, Dict };
  /// A whole number, or the index of anything larger.
  struct Value {
    Kind kind : 3;
    int64_t payload : 61;
  };

  /// `bytes` must outlive it. Throws BadInput, which names no file.
  explicit Pickle(std::string_view bytes);

  Value root() const { return root_; }
  /// Each of these is empty for a value of another kind. Tuples are lists, and truths are integers.
  llvm::ArrayRef<Value> items(Value list) const {
    return list.kind == Kind::List ? llvm::ArrayRef<Value>(containers_[list.payload]) : llvm::ArrayRef<Value>();
  }
  std::string_view text(Value value) const { return value.kind == Kind::Text ? texts_[value.payload] : ""; }
  static std::optional<int64_t> integer(Value value) {
    return value.kind == Kind::Integer ? std::optional(int64_t{value.payload}) : std::nullopt;
  }
  Value field(Value dict, std::string_view key) const;

 private:
  class Machine;

  Value root_{};
  std::vector<std::string_view> texts_;
  std::vector<std::vector<Value>> containers_;  ///< A dict has its keys and values in turn.
};

}  // namespace memplan
