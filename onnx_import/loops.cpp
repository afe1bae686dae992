// Loop, Scan and SequenceMap. A body is inferred for all iterations at once, with the iteration as a symbol.
#include <utility>

#include "core/envelope.h"
#include "core/limits.h"
#include "core/normal_form.h"
#include "onnx_import/inference.h"
#include "onnx_import/value_tracking.h"

namespace memplan {

/// A value that a loop carries from one iteration to the next. Each of its sizes and elements starts as a guess that
/// it never changes; a guess that the body refutes gives way to a weaker one, until the body keeps them all.
class Inference::Carried {
 public:
  Carried(Inference& inference, const Value& initial, std::string name, Expr iteration)
      : inference_(inference),
        name_(std::move(name)),
        iteration_(iteration),
        value_(withUniformItems(initial, inference)) {
    value_.range.reset();
    if (!isInteger(value_.type)) value_.elements.reset();
    restart();
  }

  /// The value after `count` iterations.
  Value after(Expr count) {
    Value value = value_;
    const auto places = placesOf(value);
    for (size_t i = 0; i < slots_.size(); ++i) {
      Slot& slot = slots_[i];
      const bool grows = slot.guess == Guess::Growing;
      if (grows) slot.base = inference_.dataDependent(name_, 0, slot.initial + slot.step * count);
      *places[i] = grows ? slot.base : slot.base + slot.step * count;
    }
    return value;
  }

  /// Whether the body, given `after(iteration)`, kept every guess. If not, the guesses are now weaker.
  bool confirm(const Value& returned) {
    Value next = withUniformItems(returned, inference_);
    if (next.form != value_.form || next.rank() != value_.rank()) return adopt(next);
    if (value_.elements && (!next.elements || next.shape != value_.shape)) {
      value_.elements.reset();
      restart();
      return false;
    }
    if (!value_.elements) next.elements.reset();
    const auto places = placesOf(next);
    bool kept = true;
    for (size_t i = 0; i < slots_.size(); ++i) kept &= confirm(slots_[i], *places[i], /*isSize=*/i <= value_.rank());
    return kept;
  }

 private:
  enum class Guess : uint8_t {
    Fixed,
    Linear,   ///< It changes by `step` in each iteration.
    Bounded,  ///< It varies below a limit.
    Growing,  ///< It grows by at most `step` in each iteration.
    Unknown,
  };
  struct Slot {
    Expr initial;
    Expr base;
    Expr step;
    Guess guess = Guess::Fixed;
  };

  static llvm::SmallVector<Expr*, 8> placesOf(Value& value) {
    llvm::SmallVector<Expr*, 8> places = {&value.length};
    for (Expr& size : value.shape) places.push_back(&size);
    if (!value.elements) return places;
    for (Expr& element : *value.elements) places.push_back(&element);
    return places;
  }

  void restart() {
    slots_.clear();
    for (const Expr* place : placesOf(value_)) slots_.push_back({.initial = *place, .base = *place});
  }

  /// An empty sequence or optional takes the shape of what the body puts into it.
  bool adopt(const Value& next) {
    const bool empty =
        value_.form == Value::Form::Absent || (value_.form == Value::Form::Sequence && value_.length == 0);
    if (!empty || std::exchange(adopted_, true)) RuleContext::undecided("a value changes its rank between iterations");
    value_ = {.type = next.type, .shape = next.shape, .form = next.form};
    restart();
    return false;
  }

  bool confirm(Slot& slot, Expr next, bool isSize) {
    const auto ceiling = upperEnvelope(next);
    if (slot.guess == Guess::Unknown) return true;
    const auto growth = upperEnvelope(next - slot.base);
    if (slot.guess == Guess::Growing ? growth && lessEqual(*growth, slot.step) == 1
                                     : equal(next, slot.base + slot.step * (iteration_ + 1)) == 1) {
      return true;
    }
    if (slot.guess == Guess::Bounded && ceiling && lessEqual(*ceiling, upperEnvelope(slot.base).value_or(-1)) == 1) {
      return true;
    }
    if (slot.guess == Guess::Fixed && !(next - slot.base).isDataDependent()) {
      slot = {slot.initial, slot.initial, next - slot.base, Guess::Linear};
    } else if (slot.guess < Guess::Bounded && isSize && ceiling && upperEnvelope(slot.initial)) {
      const Expr most = maximum(*ceiling, *upperEnvelope(slot.initial));
      slot = {slot.initial, inference_.dataDependent(name_, 0, most), 0, Guess::Bounded};
    } else if (slot.guess < Guess::Growing && isSize && growth) {
      slot = {slot.initial, slot.initial, maximum(*growth, 0), Guess::Growing};
    } else {
      const auto lower = isSize ? std::optional<Expr>(0) : std::nullopt;
      slot = {slot.initial, inference_.dataDependent(name_, lower, std::nullopt), 0, Guess::Unknown};
    }
    return false;
  }

  Inference& inference_;
  std::string name_;
  Expr iteration_;
  Value value_;
  llvm::SmallVector<Slot, 8> slots_;
  bool adopted_ = false;
};

namespace {

Value scalar(DataType type, Expr element) { return {.type = type, .elements = Dims{element}}; }

Value stacked(const Value& item, size_t axis, Expr count) {
  Value result{.type = item.type, .shape = item.shape};
  result.shape.insert(result.shape.begin() + axis, count);
  return result;
}

Value withoutAxis(const Value& value, size_t axis) {
  Value result{.type = value.type, .shape = value.shape};
  result.shape.erase(result.shape.begin() + axis);
  return result;
}

/// How often a loop runs that goes on while `condition` holds, if that counts the iteration up to a known limit.
std::optional<Expr> tripsWhile(Expr condition, Expr iteration) {
  const ExprNode* test = match(condition, Op::AtMostZero);
  if (test == nullptr) return std::nullopt;
  for (const auto& term : LinearForm::of(test->operands[0]).terms) {
    if (term.expr != iteration || term.coefficient < 0) continue;
    const Expr room = iteration * term.coefficient - test->operands[0];
    if (!room.isDataDependent()) return maximum(floorDiv(room, term.coefficient) + 2, 1);
  }
  return std::nullopt;
}

int64_t entryOr0(const std::vector<int64_t>& list, size_t index) { return index < list.size() ? list[index] : 0; }

}  // namespace

void Inference::inferLoop(const SourceNode& source, Node& node, RuleContext& context) {
  const SourceGraph& body = subgraph(source, "body");
  const size_t carriedCount = std::max<size_t>(context.inputCount(), 2) - 2;
  if (body.outputs.size() <= std::max(carriedCount, context.outputCount())) {
    RuleContext::malformed("its body has too few outputs");
  }
  std::optional<Expr> limit;
  if (context.hasInput(0)) limit = maximum(context.integer(0), 0);
  // Exporters write a while loop with the largest integer as its count.
  if (limit && limit->bounds().lo >= INT32_MAX) limit.reset();
  const Expr starts = context.hasInput(1) ? context.integer(1) : 1;
  if (limit && !starts.isDataDependent()) limit = select(starts, *limit, 0);
  const bool surelyRuns = starts == 1 && (!limit || limit->bounds().lo > 0);

  std::vector<Carried> carried;
  Expr trips;
  Expr iteration;
  // Returns the condition for going on.
  const auto settleBody = [&] {
    trips = dataDependent(node.name, 0, limit);
    iteration = pool_.addDataDependent(node.name, 0, maximum(trips - 1, 0));
    carried.clear();
    for (size_t i = 0; i < carriedCount; ++i) {
      carried.emplace_back(*this, context.anyInput(i + 2), body.outputs[i + 1].name, iteration);
    }
    for (bool settled = false; !settled;) {
      const Mark before = mark();
      std::vector<Value> inputs = {scalar(DataType::Int64, iteration), scalar(DataType::Bool, 1)};
      for (Carried& value : carried) inputs.push_back(value.after(iteration));
      node.blocks = {inferSubgraph(body, inputs, 1, surelyRuns)};
      settled = true;
      for (size_t i = 0; i < carriedCount; ++i) settled &= carried[i].confirm(tensors_[node.blocks[0].outputs[i + 1]]);
      if (!settled) rollBack(before);
    }
    const auto& goesOn = tensors_[node.blocks[0].outputs[0]].elements;
    return goesOn && goesOn->size() == 1 ? goesOn->front() : dataDependent(node.name, 0, 1);
  };

  const Mark start = mark();
  const Expr goesOn = settleBody();
  const auto counted = goesOn == 0 ? std::optional<Expr>(1) : tripsWhile(goesOn, iteration);
  if (counted) {
    // With the count known, the sizes that depend on the iteration get their bounds.
    const Expr count = starts.isDataDependent() ? *counted : select(starts, *counted, 0);
    limit = minimum(limit.value_or(count), count);
    rollBack(start);
    settleBody();
  }
  if (limit && !starts.isDataDependent() && (counted || goesOn == 1)) trips = *limit;
  const std::vector<TensorId>& returned = node.blocks[0].outputs;
  for (size_t i = 0; i < context.outputCount(); ++i) {
    context.setOutput(i, i < carriedCount ? carried[i].after(trips) : stacked(tensors_[returned[i + 1]], 0, trips));
  }
}

void Inference::inferScan(const SourceNode& source, Node& node, RuleContext& context) {
  const SourceGraph& body = subgraph(source, "body");
  // Opset 8 has sequence lengths as its first input, and a batch axis on all the others.
  const bool batched = context.opset() < 9;
  const size_t first = batched ? 1 : 0;
  const auto scanned = static_cast<size_t>(context.positiveAttribute("num_scan_inputs"));
  if (scanned + first > context.inputCount() || body.outputs.size() < context.outputCount()) {
    RuleContext::malformed("its inputs and outputs do not match its body");
  }
  const size_t states = context.inputCount() - first - scanned;
  const std::vector<int64_t> inputAxes = context.intsAttribute("scan_input_axes");
  const std::vector<int64_t> outputAxes = context.intsAttribute("scan_output_axes");

  std::vector<Value> inputs;
  std::optional<Expr> trips;
  for (size_t i = 0; i < states + scanned; ++i) {
    Value value{.type = context.type(first + i), .shape = context.shape(first + i, first, limits::kRank)};
    if (batched) value = withoutAxis(value, 0);
    if (i >= states) {
      const size_t axis = context.axis(entryOr0(inputAxes, i - states), value.rank());
      trips =
          context.requireEqual(trips.value_or(value.shape[axis]), value.shape[axis], "its inputs' lengths must agree");
      value = withoutAxis(value, axis);
    }
    inputs.push_back(std::move(value));
  }
  node.blocks = {inferSubgraph(body, inputs, 1, trips->bounds().lo > 0)};
  for (size_t i = 0; i < context.outputCount(); ++i) {
    const Value& item = tensors_[node.blocks[0].outputs[i]];
    Value value{.type = item.type, .shape = item.shape};
    if (i >= states) value = stacked(value, context.axis(entryOr0(outputAxes, i - states), value.rank() + 1), *trips);
    context.setOutput(i, batched ? stacked(value, 0, context.shape(1).front()) : value);
  }
}

void Inference::inferSequenceMap(const SourceNode& source, Node& node, RuleContext& context) {
  const SourceGraph& body = subgraph(source, "body");
  if (body.outputs.size() < context.outputCount()) RuleContext::malformed("its body has too few outputs");
  const Expr length = context.anyInput(0).length;
  std::vector<Value> inputs;
  for (size_t i = 0; i < context.inputCount(); ++i) {
    Value item = withUniformItems(context.anyInput(i), *this);
    item.form = Value::Form::Tensor;
    inputs.push_back(std::move(item));
  }
  node.blocks = {inferSubgraph(body, inputs, 1, length.bounds().lo > 0)};
  for (size_t i = 0; i < context.outputCount(); ++i) {
    const Value& item = tensors_[node.blocks[0].outputs[i]];
    context.setOutput(i, {.type = item.type, .shape = item.shape, .form = Value::Form::Sequence, .length = length});
  }
}

}  // namespace memplan
