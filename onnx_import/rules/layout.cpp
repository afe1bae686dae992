#include <llvm/ADT/STLExtras.h>

#include <numeric>
#include <utility>

#include "core/expr_node.h"
#include "onnx_import/rule_table.h"
#include "onnx_import/value_tracking.h"

namespace memplan {
namespace {

/// Whether an entry of a target shape can turn out to be -1. A plain size is negative only at rejected shapes.
bool mayStandForTheRest(Expr entry) {
  return entry.bounds().contains(-1) && (entry.isDataDependent() || match(entry, Op::Select) != nullptr);
}

void reshape(RuleContext& node) {
  const Value& input = node.input(0);
  const Expr total = input.elementCount();
  Dims shape = node.integersFrom("shape", 1).value_or(Dims());
  std::optional<size_t> rest;
  std::optional<size_t> unknown;
  for (size_t i = 0; i < shape.size(); ++i) {
    Expr& size = shape[i];
    if (size == -1) {
      if (rest) RuleContext::reject("only one size may be -1");
      rest = i;
    } else if (size.isDataDependent()) {
      if (size.bounds().lo < 0 && symbolsOf(size).size() == 1 && !size.bounds().isFinite()) {
        size = node.dataDependent(0, maximum(total, 1));
        unknown = i;
      }
    } else if (!node.flag("allowzero") && i < input.rank()) {
      size = select(equal(size, 0), input.shape[i], size);
    }
  }
  // Whatever the data gives for one size, the others decide it. That keeps the bytes at those of the input.
  if (!rest && unknown) {
    rest = unknown;
    shape[*rest] = -1;
  }
  if (!rest) {
    const auto uncertain = llvm::find_if(shape, mayStandForTheRest);
    if (uncertain != shape.end()) rest = uncertain - shape.begin();
  }
  if (rest) {
    const Expr entry = std::exchange(shape[*rest], 1);
    const Expr known = product(shape);
    const Expr given = logicalNot(equal(entry, -1));
    node.require(logicalOr(given, logicalNot(equal(known, 0))), "a size of -1 needs the others to be above 0");
    node.require(logicalOr(given, equal(floorMod(total, known), 0)), "its input must divide evenly into the new shape");
    shape[*rest] = select(given, entry, floorDiv(total, known));
  } else {
    node.requireEqual(total, product(shape), "its input and the new shape must have as many elements");
  }
  node.setOutput(0, reshaped(input, shape));
}

void flatten(RuleContext& node) {
  const llvm::ArrayRef<Expr> shape = node.shape(0);
  const int64_t given = node.intAttribute("axis", 1);
  const size_t axis = given == static_cast<int64_t>(shape.size()) ? shape.size() : node.axis(given, shape.size());
  node.setOutput(0, reshaped(node.input(0), {product(shape.take_front(axis)), product(shape.drop_front(axis))}));
}

void squeeze(RuleContext& node) {
  const Dims& input = node.shape(0);
  const std::vector<int64_t> axes = node.constantsFrom("axes", 1).value_or(std::vector<int64_t>());
  std::vector<bool> dropped(input.size());
  for (const int64_t axis : axes) dropped[node.axis(axis, input.size())] = true;
  Dims shape;
  for (size_t i = 0; i < input.size(); ++i) {
    if (dropped[i]) node.requireEqual(input[i], 1, "the size that it drops and 1 must be equal");
    // Without axes, a size that varies is kept even where it is 1: the tensor holds the same bytes.
    if (!dropped[i] && !(axes.empty() && input[i] == 1)) shape.push_back(input[i]);
  }
  node.setOutput(0, reshaped(node.input(0), shape));
}

void unsqueeze(RuleContext& node) {
  const auto axes = node.constantsFrom("axes", 1);
  if (!axes) RuleContext::malformed("its axes are missing");
  std::vector<bool> added(node.shape(0).size() + axes->size());
  for (const int64_t axis : *axes) added[node.axis(axis, added.size())] = true;
  if (llvm::count(added, true) != std::ssize(*axes)) RuleContext::reject("its axes must differ");
  Dims shape;
  const Expr* next = node.shape(0).begin();
  for (const bool isNew : added) shape.push_back(isNew ? 1 : *next++);
  node.setOutput(0, reshaped(node.input(0), shape));
}

/// An output that holds every element of the input. `source` gives the input's place for a place in the output.
void setRearranged(RuleContext& node, Dims shape, llvm::function_ref<Coordinates(const Coordinates&)> source) {
  const Value& input = node.input(0);
  Value& output = node.setOutput(0, input.type, std::move(shape));
  if (input.elements && !input.elements->empty()) {
    output.elements =
        elementsOf(output.shape, [&](const Coordinates& at) { return broadcastElement(input, source(at)); });
  }
  if (!output.elements) output.range = rangeOf(input);
}

void transpose(RuleContext& node) {
  const Dims& input = node.shape(0);
  std::vector<int64_t> reversed(input.size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const std::vector<int64_t> order = node.intsAttribute("perm", reversed);
  if (order.size() != input.size() || !std::is_permutation(order.begin(), order.end(), reversed.begin())) {
    RuleContext::reject("its permutation must name each axis of its input once");
  }
  Dims shape;
  for (const int64_t axis : order) shape.push_back(input[axis]);
  setRearranged(node, shape, [&](const Coordinates& at) {
    Coordinates place(at.size());
    for (size_t i = 0; i < at.size(); ++i) place[order[i]] = at[i];
    return place;
  });
}

void expand(RuleContext& node) {
  setRearranged(node, node.broadcast(node.shape(0), node.integers(1)), [](const Coordinates& at) { return at; });
}

void tile(RuleContext& node) {
  Dims shape = node.integers(1);
  const Dims& input = node.shape(0, shape.size());
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = shape[i] * input[i];
  setRearranged(node, shape, [&](Coordinates at) {
    for (size_t i = 0; i < at.size(); ++i) at[i] %= input[i].value();
    return at;
  });
}

void depthToSpace(RuleContext& node) {
  const Dims& input = node.shape(0, 4);
  const Expr block = node.positiveAttribute("blocksize");
  node.require(equal(floorMod(input[1], block * block), 0), "its channels must be a multiple of the block's area");
  node.setOutput(0, node.type(0), {input[0], floorDiv(input[1], block * block), input[2] * block, input[3] * block});
}

void spaceToDepth(RuleContext& node) {
  const Dims& input = node.shape(0, 4);
  const Expr block = node.positiveAttribute("blocksize");
  for (const Expr side : {input[2], input[3]}) {
    node.require(equal(floorMod(side, block), 0), "its height and width must be multiples of the block");
  }
  node.setOutput(0, node.type(0),
                 {input[0], input[1] * block * block, floorDiv(input[2], block), floorDiv(input[3], block)});
}

constexpr OperatorRule kLayoutRules[] = {
    {"DepthToSpace", depthToSpace},
    {"Expand", expand},
    {"Flatten", flatten},
    {"Reshape", reshape},
    {"SpaceToDepth", spaceToDepth},
    {"Squeeze", squeeze},
    {"Tile", tile},
    {"Transpose", transpose},
    {"Unsqueeze", unsqueeze},
    {"ExpandDims", unsqueeze, kMicrosoftDomain},
};

}  // namespace

llvm::ArrayRef<OperatorRule> layoutRules() { return kLayoutRules; }

}  // namespace memplan
