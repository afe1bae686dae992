#include "measure/diagnose/pickle.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"

namespace memplan {

class Pickle::Machine {
 public:
  Machine(Pickle& pickle, std::string_view bytes) : pickle_(pickle), rest_(bytes) {}

  Value run() {
    for (uint8_t opcode = unsignedOf(1); opcode != '.'; opcode = unsignedOf(1))
      if (!pushScalar(opcode) && !buildContainer(opcode) && !useMemo(opcode)) refuse(opcode);
    return pop();
  }

 private:
  static constexpr int64_t kLargestInteger = (int64_t{1} << 60) - 1;

  [[noreturn]] static void damaged() { throw BadInput("is a damaged pickle; record the snapshot again"); }
  [[noreturn]] static void refuse(uint8_t opcode) {
    if (std::string_view("c\x93Ri\x81\x92obPQ\x82\x83\x84").find(static_cast<char>(opcode)) == std::string_view::npos)
      damaged();
    throw BadInput(fmt::format(
        "is a pickle of Python objects (opcode {:#x}), and no memory snapshot; nothing in it was run", opcode));
  }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) throw BadInput("is a pickle that was cut short; copy it again");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  uint64_t unsignedOf(size_t width) {
    uint64_t number = 0;
    const std::string_view bytes = take(width);
    for (size_t i = std::min<size_t>(width, 8); i-- > 0;) number = number << 8 | static_cast<uint8_t>(bytes[i]);
    return number;
  }
  int64_t signedOf(size_t width) {
    const uint64_t number = unsignedOf(width);
    if (width == 0 || width > 8) return width == 0 ? 0 : kLargestInteger;
    const size_t unused = 64 - 8 * width;
    return std::clamp(static_cast<int64_t>(number << unused) >> unused, -kLargestInteger, kLargestInteger);
  }

  bool push(Kind kind, int64_t payload = 0) {
    Value value{};
    value.kind = kind;
    value.payload = payload;
    stack_.push_back(value);
    return true;
  }
  bool pushText(size_t lengthWidth) {
    pickle_.texts_.push_back(take(unsignedOf(lengthWidth)));
    return push(Kind::Text, std::ssize(pickle_.texts_) - 1);
  }
  Value top() const {
    if (stack_.empty()) damaged();
    return stack_.back();
  }
  Value pop() {
    const Value value = top();
    stack_.pop_back();
    return value;
  }

  bool pushScalar(uint8_t opcode) {
    switch (opcode) {
      case 'N':
        return push(Kind::None);
      case 0x88:
        return push(Kind::Integer, 1);
      case 0x89:
        return push(Kind::Integer, 0);
      case 'J':
        return push(Kind::Integer, signedOf(4));
      case 'K':
        return push(Kind::Integer, static_cast<int64_t>(unsignedOf(1)));
      case 'M':
        return push(Kind::Integer, static_cast<int64_t>(unsignedOf(2)));
      case 0x8A:
        return push(Kind::Integer, signedOf(unsignedOf(1)));
      case 'G':
        return take(8), push(Kind::Real);
      case 0x8C:
      case 'C':
      case 'U':
        return pushText(1);
      case 'X':
      case 'B':
      case 'T':
        return pushText(4);
      case 0x8D:
        return pushText(8);
      case 0x80:
        return take(1), true;  // The protocol.
      case 0x95:
        return take(8), true;  // A frame's length.
      default:
        return false;
    }
  }

  size_t popMark() {
    if (marks_.empty() || marks_.back() > stack_.size()) damaged();
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }
  bool pushContainer(Kind kind, size_t count) {
    if (count > stack_.size()) damaged();
    pickle_.containers_.emplace_back(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return push(kind, std::ssize(pickle_.containers_) - 1);
  }
  bool extend(Kind kind, size_t count) {
    if (count >= stack_.size() || (kind == Kind::Dict && count % 2 != 0)) damaged();
    const Value target = stack_[stack_.size() - count - 1];
    if (target.kind != kind) damaged();
    std::vector<Value>& items = pickle_.containers_[target.payload];
    items.insert(items.end(), stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return true;
  }

  bool buildContainer(uint8_t opcode) {
    switch (opcode) {
      case '(':
        return marks_.push_back(stack_.size()), true;
      case '}':
        return pushContainer(Kind::Dict, 0);
      case ']':
      case ')':
        return pushContainer(Kind::List, 0);
      case 0x85:
      case 0x86:
      case 0x87:
        return pushContainer(Kind::List, opcode - 0x84);
      case 't':
        return pushContainer(Kind::List, popMark());
      case 'a':
        return extend(Kind::List, 1);
      case 'e':
        return extend(Kind::List, popMark());
      case 's':
        return extend(Kind::Dict, 2);
      case 'u':
        return extend(Kind::Dict, popMark());
      default:
        return false;
    }
  }

  bool useMemo(uint8_t opcode) {
    if (opcode == 'h' || opcode == 'j') {
      const uint64_t index = unsignedOf(opcode == 'h' ? 1 : 4);
      if (index >= memo_.size()) damaged();
      stack_.push_back(memo_[index]);
      return true;
    }
    if (opcode != 0x94 && opcode != 'q' && opcode != 'r') return false;
    const uint64_t index = opcode == 0x94 ? memo_.size() : unsignedOf(opcode == 'q' ? 1 : 4);
    // Writers number from 0 or 1, and leave no gaps.
    if (index > memo_.size() + 1) damaged();
    memo_.resize(std::max<size_t>(memo_.size(), index + 1));
    memo_[index] = top();
    return true;
  }

  Pickle& pickle_;
  std::string_view rest_;
  std::vector<Value> stack_;
  std::vector<size_t> marks_;
  std::vector<Value> memo_;
};

Pickle::Pickle(std::string_view bytes) { root_ = Machine(*this, bytes).run(); }

Pickle::Value Pickle::field(Value dict, std::string_view key) const {
  // A snapshot's records have a dozen keys. The limit keeps one huge, shared dict from taking quadratic time.
  constexpr size_t kMostKeys = 64;
  if (dict.kind != Kind::Dict) return {};
  const std::vector<Value>& entries = containers_[dict.payload];
  for (size_t i = 0; i < std::min(entries.size(), 2 * kMostKeys); i += 2)
    if (text(entries[i]) == key) return entries[i + 1];
  return {};
}

}  // namespace memplan
