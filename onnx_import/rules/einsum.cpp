#include <llvm/ADT/StringExtras.h>

#include <map>

#include "core/text.h"
#include "onnx_import/rule_table.h"

namespace memplan {
namespace {

/// One operand's subscripts, such as "b...ij".
struct Term {
  std::string letters;
  std::optional<size_t> ellipsisAt;  ///< How many letters come before it.
};

Term parseTerm(llvm::StringRef text) {
  Term term;
  while (!text.empty()) {
    if (!term.ellipsisAt && text.consume_front("...")) {
      term.ellipsisAt = term.letters.size();
      continue;
    }
    if (!llvm::isAlpha(text.front()))
      RuleContext::malformed("its equation has a stray " + quote(text.take_front().str()));
    term.letters += text.front();
    text = text.drop_front();
  }
  return term;
}

/// The sizes that the operands give to each letter and to the ellipsis.
struct Subscripts {
  std::map<char, Expr> sizes;
  std::string seen;
  Dims ellipsis;
};

void bind(RuleContext& node, const Term& term, Dims dims, Subscripts& subscripts) {
  if (term.ellipsisAt ? dims.size() < term.letters.size() : dims.size() != term.letters.size()) {
    RuleContext::reject("its equation must name every axis of its inputs");
  }
  auto* const first = dims.begin() + term.ellipsisAt.value_or(0);
  auto* const last = first + (dims.size() - term.letters.size());
  subscripts.ellipsis = node.broadcast(subscripts.ellipsis, Dims(first, last));
  dims.erase(first, last);
  for (size_t i = 0; i < dims.size(); ++i) {
    const char letter = term.letters[i];
    node.requireEqual(dims[term.letters.find(letter)], dims[i], "the sides of a diagonal must be equal");
    Expr& size = subscripts.sizes.try_emplace(letter, 1).first->second;
    size = node.broadcast(size, dims[i]).front();
  }
  subscripts.seen += term.letters;
}

/// The ellipsis, then the letters that occur once, in alphabetical order.
Term implicitResult(const Subscripts& subscripts) {
  Term term = {.ellipsisAt = 0};
  for (const auto& [letter, size] : subscripts.sizes) {
    if (llvm::count(subscripts.seen, letter) == 1) term.letters += letter;
  }
  return term;
}

void einsum(RuleContext& node) {
  std::string equation = node.attribute("equation").text;
  std::erase(equation, ' ');
  const auto [left, right] = llvm::StringRef(equation).split("->");
  llvm::SmallVector<llvm::StringRef> operands;
  left.split(operands, ',');
  if (operands.size() != node.inputCount()) RuleContext::malformed("its equation must have one term for each input");

  Subscripts subscripts;
  for (size_t i = 0; i < operands.size(); ++i) bind(node, parseTerm(operands[i]), node.shape(i), subscripts);
  const Term result = left.size() < equation.size() ? parseTerm(right) : implicitResult(subscripts);
  Dims shape;
  for (const char letter : result.letters) {
    if (!subscripts.sizes.contains(letter))
      RuleContext::malformed("its equation's result has a letter that no input has");
    shape.push_back(subscripts.sizes[letter]);
  }
  if (result.ellipsisAt)
    shape.insert(shape.begin() + *result.ellipsisAt, subscripts.ellipsis.begin(), subscripts.ellipsis.end());
  node.setOutput(0, node.type(0), shape);
}

constexpr OperatorRule kEinsumRules[] = {{"Einsum", einsum}};

}  // namespace

llvm::ArrayRef<OperatorRule> einsumRules() { return kEinsumRules; }

}  // namespace memplan
