#include "onnx_import/rule_context.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/limits.h"
#include "core/text.h"

namespace memplan {
namespace {

int complexity(Expr expr) {
  if (expr.isConstant()) return -1;
  return expr.node()->depth + (expr.isDataDependent() ? limits::kExprDepth : 0);
}

}  // namespace

RuleContext::RuleContext(const Node& node, llvm::ArrayRef<const Tensor*> inputs,
                         llvm::ArrayRef<std::string> outputNames, RuleHost& host)
    : node_(node), inputs_(inputs), outputNames_(outputNames), host_(host), outputs_(outputNames.size()) {}

const Value& RuleContext::anyInput(size_t index) const {
  if (!hasInput(index)) malformed(fmt::format("input {} is missing", index));
  return *inputs_[index];
}

const Value& RuleContext::input(size_t index) const {
  const Value& value = anyInput(index);
  if (value.form != Value::Form::Tensor) reject(fmt::format("input {} must be a tensor", index));
  return value;
}

const Dims& RuleContext::shape(size_t index, size_t minRank, size_t maxRank) const {
  const Dims& dims = shape(index);
  if (dims.size() < minRank || dims.size() > maxRank) {
    const char* limit = dims.size() < minRank ? "at least " : "at most ";
    reject(fmt::format("input {} must have rank {}{}, not {}", index, minRank == maxRank ? "" : limit,
                       dims.size() < minRank ? minRank : maxRank, dims.size()));
  }
  return dims;
}

Dims RuleContext::integers(size_t index) const {
  const Value& value = input(index);
  if (!isInteger(value.type)) malformed(fmt::format("input {} must hold integers", index));
  if (value.elements) return *value.elements;
  const auto count = value.elementCount().constant();
  if (!count || *count > static_cast<int64_t>(limits::kTrackedElements)) {
    undecided(fmt::format("the length of {} is not fixed, and it steers a shape", quote(inputs_[index]->name)));
  }
  Dims unknown;
  for (int64_t i = 0; i < *count; ++i) {
    unknown.push_back(host_.dataDependent(inputs_[index]->name,
                                          value.range ? std::optional(value.range->lo) : std::nullopt,
                                          value.range ? std::optional(value.range->hi) : std::nullopt));
  }
  return unknown;
}

Expr RuleContext::integer(size_t index) const {
  const Dims elements = integers(index);
  if (elements.size() != 1) reject(fmt::format("input {} must have one element", index));
  return elements.front();
}

std::vector<int64_t> RuleContext::constants(size_t index) const {
  std::vector<int64_t> numbers;
  for (const Expr element : integers(index)) {
    if (!element.isConstant()) {
      const std::string& name = inputs_[index]->name;
      undecided(fmt::format("{} must be known before the run; if it is an input, add --value {}", quote(name),
                            shellWord(name + "=N")));
    }
    numbers.push_back(element.value());
  }
  return numbers;
}

int64_t RuleContext::constant(size_t index) const {
  const std::vector<int64_t> numbers = constants(index);
  if (numbers.size() != 1) reject(fmt::format("input {} must have one element", index));
  return numbers.front();
}

std::optional<Dims> RuleContext::integersFrom(std::string_view attribute, size_t index) const {
  if (hasInput(index)) return integers(index);
  const Attribute* found = findAttribute(attribute);
  return found != nullptr ? std::optional(Dims(found->integers.begin(), found->integers.end())) : std::nullopt;
}

std::optional<std::vector<int64_t>> RuleContext::constantsFrom(std::string_view attribute, size_t index) const {
  if (hasInput(index)) return constants(index);
  const Attribute* found = findAttribute(attribute);
  return found != nullptr ? std::optional(found->integers) : std::nullopt;
}

const Attribute& RuleContext::attribute(std::string_view name) const {
  const Attribute* found = findAttribute(name);
  if (found == nullptr) malformed(fmt::format("attribute {} is missing", quote(name)));
  return *found;
}

int64_t RuleContext::positiveAttribute(std::string_view name, std::optional<int64_t> fallback) const {
  const int64_t value = fallback ? intAttribute(name, *fallback) : attribute(name).integer;
  if (value <= 0) malformed(fmt::format("attribute {} must be positive, not {}", quote(name), value));
  return value;
}

std::string RuleContext::textAttribute(std::string_view name, std::string_view fallback) const {
  const Attribute* found = findAttribute(name);
  return found != nullptr ? found->text : std::string(fallback);
}

std::vector<int64_t> RuleContext::intsAttribute(std::string_view name, std::vector<int64_t> fallback) const {
  const Attribute* found = findAttribute(name);
  if (found != nullptr) return found->integers;
  return fallback;
}

DataType RuleContext::typeAttribute(std::string_view name, DataType fallback) const {
  const int64_t number = intAttribute(name, 0);
  return number == 0 ? fallback : dataTypeFromOnnx(number);
}

size_t RuleContext::axis(int64_t axis, size_t rank) const {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) reject(fmt::format("axis {} must lie within rank {}", axis, rank));
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

size_t RuleContext::axisAttribute(std::string_view name, int64_t fallback, size_t rank) const {
  return axis(intAttribute(name, fallback), rank);
}

void RuleContext::require(Expr condition, std::string_view what) {
  if (condition == 0) reject(std::string(what));
  if (condition != 1) host_.require(condition, node_, what);
}

Expr RuleContext::requireEqual(Expr a, Expr b, std::string_view what) {
  if (a == b) return a;
  if (a.isConstant() && b.isConstant()) reject(fmt::format("{}, but are {} and {}", what, a.value(), b.value()));
  host_.expectEqual(a, b);
  require(equal(a, b), what);
  return complexity(b) < complexity(a) ? b : a;
}

Dims RuleContext::broadcast(llvm::ArrayRef<Expr> a, llvm::ArrayRef<Expr> b) {
  constexpr std::string_view kWhat = "its inputs' sizes must match or be 1";
  if (a.size() < b.size()) std::swap(a, b);
  Dims result(a.begin(), a.end());
  for (size_t i = 0; i < b.size(); ++i) {
    Expr& left = result[a.size() - b.size() + i];
    const Expr right = b[i];
    if (left == right || right == 1) continue;
    const Expr leftIsOne = equal(left, 1);
    const Expr rightIsOne = equal(right, 1);
    if (leftIsOne == 1) {
      left = right;
    } else if (leftIsOne == 0 && rightIsOne == 0) {
      left = requireEqual(left, right, kWhat);
    } else if (const Expr same = equal(left, right); same != 1) {
      host_.expectEqual(left, right);
      require(logicalOr(same, logicalOr(leftIsOne, rightIsOne)), kWhat);
      // Only 0 against 1 gives the smaller of the two.
      const bool neverEmpty = left.bounds().lo >= 1 && right.bounds().lo >= 1;
      if (rightIsOne == 0) {
        left = right;
      } else if (leftIsOne != 0) {
        left = neverEmpty ? maximum(left, right) : select(leftIsOne, right, left);
      }
    }
  }
  return result;
}

Expr RuleContext::dataDependent(std::optional<Expr> lower, std::optional<Expr> upper) {
  return host_.dataDependent(hasOutput(0) ? outputNames_.front() : node_.name, lower, upper);
}

void RuleContext::reject(const std::string& why) { throw Rejection(why); }

void RuleContext::malformed(const std::string& why) { throw BadInput(why + "; export the model again"); }

void RuleContext::undecided(const std::string& why) { throw Undecided(why); }

Value& RuleContext::setOutput(size_t index, DataType type, Dims shape) {
  return setOutput(index, {.type = type, .shape = std::move(shape)});
}

Value& RuleContext::setOutput(size_t index, Value value) {
  return (index < outputs_.size() ? outputs_[index] : dropped_).emplace(std::move(value));
}

}  // namespace memplan
