// Einsum brings its operands' axes into one order, transposes them for a batched matrix product, and copies that out.
#include <llvm/ADT/StringExtras.h>

#include <bitset>

#include "cost_models/ort/graph/scratch/scratch.h"

namespace memplan::ort {
namespace {

/// An axis of the equation. They are numbered as the kernel does: those of `...` first, then by first sight.
using Label = int64_t;

struct Equation {
  std::vector<Ints> operands;
  Ints result;
  Dims sizes;  ///< By label.

  Expr countOf(const Ints& labels) const {
    Expr count = 1;
    for (const Label label : labels) count = count * sizes[label];
    return count;
  }
};

class EquationReader {
 public:
  explicit EquationReader(const KernelCall& call) : call_(call), text_(call.node.textAttribute("equation", "")) {
    std::erase(text_, ' ');
  }

  Equation read() {
    const auto [inputs, output] = llvm::StringRef(text_).split("->");
    const auto terms = llvm::to_vector(llvm::split(inputs, ','));
    for (size_t slot = 0; slot < terms.size(); ++slot) ellipsis_ = std::max(ellipsis_, dottedAxes(terms[slot], slot));
    Equation equation;
    for (size_t slot = 0; slot < terms.size(); ++slot) {
      const Ints& labels = equation.operands.emplace_back(labelsOf(terms[slot], dottedAxes(terms[slot], slot)));
      equation.sizes.resize(ellipsis_ + letters_.size(), 1);
      for (size_t axis = 0; axis < labels.size(); ++axis) {
        Expr& size = equation.sizes[labels[axis]];
        size = maximum(size, sizeOf(call_.in(slot), static_cast<int64_t>(axis)));
      }
    }
    equation.result = labelsOf(text_.find("->") != std::string::npos ? output.str() : implicitOutput(), ellipsis_);
    equation.sizes.resize(ellipsis_ + letters_.size(), 1);
    return equation;
  }

 private:
  size_t dottedAxes(llvm::StringRef term, size_t slot) const {
    const size_t letters = term.size() - term.count('.');
    return term.contains('.') ? std::max(call_.in(slot).rank(), letters) - letters : 0;
  }

  Ints labelsOf(llvm::StringRef term, size_t dotted) {
    Ints labels;
    for (const char letter : term) {
      for (; letter == '.' && dotted > 0; --dotted) labels.push_back(static_cast<Label>(ellipsis_ - dotted));
      if (letter == '.') continue;
      if (letters_.find(letter) == std::string::npos) letters_ += letter;
      labels.push_back(static_cast<Label>(ellipsis_ + letters_.find(letter)));
    }
    return labels;
  }

  std::string implicitOutput() const {
    std::string once = letters_;
    std::erase_if(once, [&](char letter) { return llvm::count(text_, letter) > 1; });
    llvm::sort(once);
    return "..." + once;
  }

  const KernelCall& call_;
  std::string text_;
  std::string letters_;
  size_t ellipsis_ = 0;
};

enum class Copy : uint8_t { Left, Right, Result };
using LabelSet = std::bitset<8>;

/// Which transposed copies a product of two operands makes. An axis of size 1 is filed as if only the right side had
/// it, so the answer is a condition on the sizes.
class PairProduct {
 public:
  explicit PairProduct(const Equation& equation) : equation_(equation) {}

  Expr needs(Copy copy, LabelSet ones = {}, size_t label = 0) const {
    if (label == equation_.sizes.size()) return transposes(copy, ones) ? 1 : 0;
    const Expr isOne = lessEqual(equation_.sizes[label], 1);
    if (isOne.isConstant()) return needs(copy, ones.set(label, isOne == 1), label + 1);
    return select(isOne, needs(copy, LabelSet(ones).set(label), label + 1), needs(copy, ones, label + 1));
  }

 private:
  bool transposes(Copy copy, LabelSet ones) const {
    Ints shared, leftOnly, rightOnly, summed;
    for (Label label = 0; label < std::ssize(equation_.sizes); ++label) {
      const bool inLeft = !ones[label] && llvm::is_contained(equation_.operands[0], label);
      const bool inRight = !ones[label] && llvm::is_contained(equation_.operands[1], label);
      Ints& kept = !inLeft ? rightOnly : (inRight ? shared : leftOnly);
      (llvm::is_contained(equation_.result, label) ? kept : summed).push_back(label);
    }
    if (copy == Copy::Result) return !llvm::equal(llvm::concat<Label>(shared, leftOnly, rightOnly), equation_.result);
    return !llvm::is_sorted(llvm::to_vector(copy == Copy::Left
                                                ? llvm::concat<Label>(shared, leftOnly, summed, rightOnly)
                                                : llvm::concat<Label>(shared, summed, rightOnly, leftOnly)));
  }

  const Equation& equation_;
};

/// Two operands, with no diagonal and no axis that only one of them sums over.
bool isPlainProduct(const Equation& equation) {
  if (equation.operands.size() != 2 || equation.sizes.size() > LabelSet().size()) return false;
  for (Label label = 0; label < std::ssize(equation.sizes); ++label) {
    const auto left = llvm::count(equation.operands[0], label);
    const auto right = llvm::count(equation.operands[1], label);
    if (left > 1 || right > 1 || left + right + llvm::count(equation.result, label) < 2) return false;
  }
  return true;
}

/// Two copies of each operand, and three of each partial result.
Scratch einsumBound(const KernelCall& call, const Equation& equation) {
  Scratch scratch;
  Ints partial;
  for (size_t slot = 0; slot < equation.operands.size(); ++slot) {
    scratch.bytes.append(2, call.in(slot).bytes());
    for (const Label label : equation.operands[slot]) {
      if (!llvm::is_contained(partial, label)) partial.push_back(label);
    }
    llvm::erase_if(partial, [&](Label label) {
      const auto reads = [&](const Ints& operand) { return llvm::is_contained(operand, label); };
      return !reads(equation.result) && llvm::none_of(llvm::drop_begin(equation.operands, slot + 1), reads);
    });
    if (slot > 0)
      scratch.bytes.append(slot + 1 < equation.operands.size() ? 3 : 2, call.width() * equation.countOf(partial));
  }
  return scratch;
}

}  // namespace

Scratch einsumScratch(const KernelCall& call) {
  const Equation equation = EquationReader(call).read();
  if (!isPlainProduct(equation) || !call.out().hasExactShape()) return einsumBound(call, equation);
  const PairProduct pair(equation);
  const Expr left = call.in(0).bytes();
  const Expr right = call.in(1).bytes();
  const Expr result = call.out().bytes();
  return {.bytes = {llvm::is_sorted(equation.operands[0]) ? 0 : left, llvm::is_sorted(equation.operands[1]) ? 0 : right,
                    select(pair.needs(Copy::Left), left, 0), select(pair.needs(Copy::Right), right, 0), result,
                    select(pair.needs(Copy::Result), result, 0)},
          .beforeOutputs = 5,
          .releaseOrder = {5, 3, 2, 4, 0, 1}};
}

}  // namespace memplan::ort
