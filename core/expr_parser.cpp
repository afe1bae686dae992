#include "core/expr_parser.h"

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

constexpr int kMaxNesting = 100;
constexpr int64_t kMaxExponent = 64;

/// top / bottom, with a positive bottom; or a condition in `top`.
struct Term {
  Expr top;
  Expr bottom = 1;
  bool isCondition = false;
};

bool isNameCharacter(char c) { return llvm::isAlnum(c) || c == '_'; }

class Parser {
 public:
  Parser(std::string_view text, const NamedExprs& names, std::string_view flag)
      : text_(text), rest_(text), names_(names), flag_(flag) {}

  Term parse(bool wantCondition) {
    const Term term = disjunction();
    if (!trim(rest_).empty()) fail(fmt::format("cannot read {}; check the operators and brackets", quote(trim(rest_))));
    return wantCondition ? truth(condition(term)) : number(term);
  }

 private:
  [[noreturn]] void fail(const std::string& why) const {
    throw BadInput(fmt::format("{} {}: {}", flag_, quote(text_), why));
  }

  bool startsWithWord(std::string_view word) const {
    if (word.empty() || !rest_.starts_with(word)) return false;
    return !isNameCharacter(word.back()) || rest_.size() == word.size() || !isNameCharacter(rest_[word.size()]);
  }

  bool take(std::string_view token) {
    rest_ = trim(rest_);
    if (!startsWithWord(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail(fmt::format("a {} is missing; add it", quote(token)));
  }

  static Term truth(Expr value) { return {.top = value, .isCondition = true}; }

  Expr condition(const Term& term) const {
    if (!term.isCondition) fail("a comparison is needed, such as 'height*width <= 1000000'");
    return term.top;
  }

  Term number(const Term& term) const {
    if (term.isCondition) fail("a comparison stands where a number is needed; join comparisons with 'and'");
    return term;
  }

  Term disjunction() {
    Term left = conjunction();
    while (take("or") || take("||")) left = truth(logicalOr(condition(left), condition(conjunction())));
    return left;
  }

  Term conjunction() {
    Term left = negation();
    while (take("and") || take("&&")) left = truth(logicalAnd(condition(left), condition(negation())));
    return left;
  }

  Term negation() {
    int count = 0;
    while (take("not")) ++count;
    const Term inner = comparison();
    if (count == 0) return inner;
    return truth(count % 2 == 1 ? logicalNot(condition(inner)) : condition(inner));
  }

  Term comparison() {
    constexpr std::string_view kRelations[] = {"<=", ">=", "==", "!=", "<", ">", "="};
    Term left = additive();
    std::optional<Expr> holds;
    while (true) {
      const auto* relation = llvm::find_if(kRelations, [&](std::string_view token) { return take(token); });
      if (relation == std::end(kRelations)) return holds ? truth(*holds) : left;
      const Term right = number(additive());
      Expr a = number(left).top * right.bottom;
      Expr b = right.top * left.bottom;
      if (relation->front() == '>') std::swap(a, b);
      const bool ordering = relation->front() == '<' || relation->front() == '>';
      const Expr result = !ordering ? equal(a, b) : relation->size() == 2 ? lessEqual(a, b) : less(a, b);
      holds = logicalAnd(holds.value_or(1), *relation == "!=" ? logicalNot(result) : result);
      left = right;
    }
  }

  Term additive() {
    Term left = multiplicative();
    while (true) {
      const bool plus = take("+");
      if (!plus && !take("-")) return left;
      const Term right = number(multiplicative());
      left = {number(left).top * right.bottom + right.top * left.bottom * (plus ? 1 : -1), left.bottom * right.bottom};
    }
  }

  Term divide(const Term& a, const Term& b) const {
    if (number(b).top.bounds().lo <= 0) fail("a divisor can be 0 or negative; multiply the other side instead");
    return {number(a).top * b.bottom, a.bottom * b.top};
  }

  Term multiplicative() {
    Term left = power();
    while (true) {
      if (take("*")) {
        const Term right = number(power());
        left = {number(left).top * right.top, left.bottom * right.bottom};
      } else if (take("//")) {
        const Term ratio = divide(left, power());
        left = {floorDiv(ratio.top, ratio.bottom)};
      } else if (take("/")) {
        left = divide(left, power());
      } else if (take("%") || take("mod")) {
        const Term right = power();
        const Term ratio = divide(left, right);
        left = {floorMod(ratio.top, ratio.bottom), left.bottom * right.bottom};
      } else {
        return left;
      }
    }
  }

  Term power() {
    if (++nesting_ > kMaxNesting) fail("it nests too deeply; simplify it");
    Term result;
    if (take("-")) {
      result = number(power());
      result.top = -result.top;
    } else {
      result = primary();
      if (take("**") || take("^")) result = raise(number(result), number(power()));
    }
    --nesting_;
    return result;
  }

  Term raise(const Term& base, const Term& exponent) const {
    const auto count = exponent.top.constant();
    if (!count || exponent.bottom != 1 || *count < 0 || *count > kMaxExponent) {
      fail("an exponent must be a small whole number");
    }
    Term result = {1};
    for (int64_t i = 0; i < *count; ++i) result = {result.top * base.top, result.bottom * base.bottom};
    return result;
  }

  Term primary() {
    rest_ = trim(rest_);
    const NamedExprs::value_type* longest = nullptr;
    for (const auto& named : names_) {
      if (!startsWithWord(named.first) || llvm::all_of(named.first, llvm::isDigit)) continue;
      if (longest == nullptr || named.first.size() > longest->first.size()) longest = &named;
    }
    if (longest != nullptr && take(longest->first)) return {longest->second};
    if (take("(")) {
      const Term inner = disjunction();
      expect(")");
      return inner;
    }
    if (take("min")) return extreme(minimum);
    if (take("max")) return extreme(maximum);
    if (take("abs")) {
      const Term inner = number(power());
      return {maximum(inner.top, -inner.top), inner.bottom};
    }
    if (!rest_.empty() && llvm::isDigit(rest_.front())) return literal();
    const std::string_view word = llvm::StringRef(rest_).take_while(isNameCharacter);
    if (word.empty()) fail("a number or a dimension is missing; add it");
    std::vector<std::string> known;
    for (const auto& named : names_) {
      if (!named.first.ends_with(']')) known.push_back(named.first);
    }
    fail(fmt::format("unknown dimension {}; the model has {}{}", quote(word),
                     known.empty() ? "none that varies" : printable(join(known, ", ")), suggestion(word, known)));
  }

  Term extreme(Expr (*pick)(Expr, Expr)) {
    expect("(");
    Term best = number(disjunction());
    while (take(",")) {
      const Term next = number(disjunction());
      best = {pick(best.top * next.bottom, next.top * best.bottom), best.bottom * next.bottom};
    }
    expect(")");
    return best;
  }

  Term literal() {
    Term value = {0};
    bool fraction = false;
    for (; !rest_.empty(); rest_.remove_prefix(1)) {
      const char c = rest_.front();
      if (llvm::isDigit(c)) {
        value = {value.top * 10 + (c - '0'), value.bottom * (fraction ? 10 : 1)};
      } else if (c == '.' && !fraction) {
        fraction = true;
      } else if (c != '_') {
        break;
      }
    }
    if (rest_.size() > 1 && llvm::toLower(rest_[0]) == 'e' && llvm::isDigit(rest_[1])) {
      const std::string_view digits = llvm::StringRef(rest_).drop_front().take_while(llvm::isDigit);
      rest_.remove_prefix(digits.size() + 1);
      value.top = value.top * raise({10}, {parseInteger(digits, flag_)}).top;
    }
    return value;
  }

  std::string_view text_;
  std::string_view rest_;
  const NamedExprs& names_;
  std::string_view flag_;
  int nesting_ = 0;
};

Term parse(std::string_view text, const NamedExprs& names, std::string_view flag, bool wantCondition) {
  try {
    return Parser(text, names, flag).parse(wantCondition);
  } catch (const Overflow&) {
    throw BadInput(fmt::format("{} {}: a number overflows 64 bits; use smaller ones", flag, quote(text)));
  }
}

}  // namespace

Expr parseSize(std::string_view text, const NamedExprs& names, std::string_view flag) {
  const Term term = parse(text, names, flag, /*wantCondition=*/false);
  return ceilDiv(term.top, term.bottom);
}

Expr parseCondition(std::string_view text, const NamedExprs& names, std::string_view flag) {
  return parse(text, names, flag, /*wantCondition=*/true).top;
}

}  // namespace memplan
