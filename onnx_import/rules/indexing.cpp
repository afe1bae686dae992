#include "core/float_expr.h"
#include "core/limits.h"
#include "onnx_import/rule_table.h"
#include "onnx_import/value_tracking.h"

namespace memplan {
namespace {

/// This is where a table of positions limits the length. Only indices that surely occur can reject a shape.
void requireIndicesWithin(RuleContext& node, const Value& indices, Expr size) {
  const auto range = rangeOf(indices);
  if (!range || !range->attained) return;
  Expr holds = logicalAnd(less(range->hi, size), lessEqual(-size, range->lo));
  for (const Expr length : indices.shape) holds = logicalOr(holds, lessEqual(length, 0));
  node.require(holds, "its indices must lie within the table");
}

/// A fixed index as a place from 0, if it is one.
std::optional<int64_t> placeOf(Expr index, Expr size) {
  if (!index.isConstant() || index.value() < -size.value() || index.value() >= size.value()) return std::nullopt;
  return index.value() < 0 ? index.value() + size.value() : index.value();
}

/// The element of `data` at `place`, with `index` in place of its coordinate along `axis`.
std::optional<Expr> pickAlong(const Value& data, Coordinates place, size_t axis, Expr index) {
  constexpr int64_t kMostChoices = 8;
  const auto at = [&](int64_t row) {
    place[axis] = row;
    return (*data.elements)[offsetOf(place, data.shape)];
  };
  if (const auto row = placeOf(index, data.shape[axis])) return at(*row);
  const int64_t size = data.shape[axis].value();
  if (index.isConstant() || size == 0 || size > kMostChoices || !isInteger(data.type)) return std::nullopt;
  Expr picked = at(0);
  for (int64_t row = 1; row < size; ++row) picked = select(equal(floorMod(index, size), row), at(row), picked);
  return picked;
}

void gather(RuleContext& node) {
  const Value& data = node.input(0);
  const Value& indices = node.input(1);
  const size_t axis = node.axisAttribute("axis", 0, data.rank());
  requireIndicesWithin(node, indices, data.shape[axis]);
  Dims shape(data.shape.begin(), data.shape.begin() + axis);
  shape.append(indices.shape);
  shape.append(data.shape.begin() + axis + 1, data.shape.end());
  Value& output = node.setOutput(0, data.type, shape);
  if (data.elements && indices.elements) {
    output.elements = elementsOf(shape, [&](const Coordinates& at) {
      Coordinates place(at.begin(), at.begin() + axis);
      place.push_back(0);
      place.append(at.begin() + axis + indices.rank(), at.end());
      return pickAlong(data, place, axis,
                       broadcastElement(indices, llvm::makeArrayRef(at).slice(axis, indices.rank())));
    });
  }
  if (!output.elements) output.range = rangeOfPart(data);
}

void gatherElements(RuleContext& node) {
  const Value& data = node.input(0);
  const Value& indices = node.input(1);
  const Dims& shape = node.shape(1, data.rank());
  const size_t axis = node.axisAttribute("axis", 0, data.rank());
  requireIndicesWithin(node, indices, data.shape[axis]);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (i != axis) node.require(lessEqual(shape[i], data.shape[i]), "its indices must be no larger than its data");
  }
  Value& output = node.setOutput(0, data.type, shape);
  if (data.elements && indices.elements) {
    output.elements = elementsOf(
        shape, [&](const Coordinates& at) { return pickAlong(data, at, axis, broadcastElement(indices, at)); });
  }
  if (!output.elements) output.range = rangeOfPart(data);
}

/// How many axes one index tuple addresses.
size_t tupleLength(const RuleContext& node, size_t availableAxes) {
  const auto length = node.shape(1, 1, limits::kRank).back().constant();
  if (!length) RuleContext::undecided("the last size of its indices is not fixed");
  if (*length > static_cast<int64_t>(availableAxes)) RuleContext::reject("its indices must not outrank its data");
  return static_cast<size_t>(*length);
}

void gatherNd(RuleContext& node) {
  const Value& data = node.input(0);
  const size_t batchAxes = node.axisAttribute("batch_dims", 0, data.rank() + 1);
  const size_t addressed = batchAxes + tupleLength(node, data.rank() - batchAxes);
  Dims shape = node.shape(1);
  shape.pop_back();
  if (addressed == batchAxes + 1) requireIndicesWithin(node, node.input(1), data.shape[batchAxes]);
  shape.append(data.shape.begin() + addressed, data.shape.end());
  Value& output = node.setOutput(0, data.type, shape);
  if (data.elements && node.input(1).elements && data.rank() == 1 && addressed == 1 && batchAxes == 0) {
    output.elements = elementsOf(shape, [&](const Coordinates& at) {
      return pickAlong(data, {0}, 0, (*node.input(1).elements)[offsetOf(at, shape)]);
    });
  }
  if (!output.elements) output.range = rangeOfPart(data);
}

bool scattersKnownElements(const RuleContext& node) {
  return node.input(0).elements && node.input(1).elements && node.input(2).elements && node.type(0) == node.type(2) &&
         node.textAttribute("reduction", "none") == "none";
}

void scatterElements(RuleContext& node) {
  const Value& data = node.input(0);
  const Value& indices = node.input(1);
  const size_t axis = node.axisAttribute("axis", 0, data.rank());
  Value& output = node.setOutput(0, data.type, data.shape);
  if (!scattersKnownElements(node) || indices.shape != node.shape(2) || indices.rank() != data.rank()) return;
  Dims elements = *data.elements;
  const auto written = elementsOf(indices.shape, [&](const Coordinates& at) -> std::optional<Expr> {
    Coordinates place = at;
    for (size_t i = 0; i < place.size(); ++i) {
      const auto row = placeOf(i == axis ? broadcastElement(indices, at) : at[i], data.shape[i]);
      if (!row) return std::nullopt;
      place[i] = *row;
    }
    return elements[offsetOf(place, data.shape)] = broadcastElement(node.input(2), at);
  });
  if (written) output.elements = elements;
}

void scatterNd(RuleContext& node) {
  const Value& data = node.input(0);
  Value& output = node.setOutput(0, data.type, data.shape);
  if (!node.shape(1, 1, limits::kRank).back().isConstant()) return;
  const size_t addressed = tupleLength(node, data.rank());
  Dims expected(node.shape(1).begin(), node.shape(1).end() - 1);
  expected.append(data.shape.begin() + addressed, data.shape.end());
  const Dims& updates = node.shape(2, expected.size());
  for (size_t i = 0; i < updates.size(); ++i) {
    node.requireEqual(updates[i], expected[i], "its updates and its indices must agree in size");
  }
  if (!scattersKnownElements(node) || addressed == 0) return;
  const Dims& indices = *node.input(1).elements;
  const int64_t rowLength = product(llvm::makeArrayRef(data.shape).drop_front(addressed)).value();
  Dims elements = *data.elements;
  for (size_t tuple = 0; tuple * addressed < indices.size(); ++tuple) {
    Coordinates place;
    for (size_t axis = 0; axis < addressed; ++axis) {
      const auto row = placeOf(indices[tuple * addressed + axis], data.shape[axis]);
      if (!row) return;
      place.push_back(*row);
    }
    std::copy_n(node.input(2).elements->begin() + tuple * rowLength, rowLength,
                elements.begin() + offsetOf(place, data.shape) * rowLength);
  }
  output.elements = elements;
}

void oneHot(RuleContext& node) {
  Dims shape = node.shape(0);
  const auto& given = node.floats(1);
  const Expr depth = isInteger(node.type(1))       ? node.integer(1)
                     : given && given->size() == 1 ? floatToInt(given->front())
                                                   : node.dataDependent(1, std::nullopt);
  shape.insert(shape.begin() + node.axisAttribute("axis", -1, shape.size() + 1), depth);
  node.setOutput(0, node.type(2), shape).range = rangeOfPart(node.input(2));
}

constexpr OperatorRule kIndexingRules[] = {
    {"Gather", gather},           {"GatherElements", gatherElements},
    {"GatherND", gatherNd},       {"OneHot", oneHot},
    {"Scatter", scatterElements}, {"ScatterElements", scatterElements},
    {"ScatterND", scatterNd},     {"GatherND", gatherNd, kMicrosoftDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> indexingRules() { return kIndexingRules; }

}  // namespace memplan
