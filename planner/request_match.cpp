#include "planner/request_match.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <bit>
#include <numeric>

#include "core/expr_node.h"

namespace memplan {
namespace {

constexpr std::pair<int64_t, int64_t> kCommonFrames[] = {{480, 640},   {600, 800},   {720, 1280},
                                                         {800, 1333},  {1080, 1920}, {1440, 2560},
                                                         {2160, 3840}, {3024, 4032}, {4320, 7680}};

IntSet likelyValues(const Dimension& dimension) {
  IntSet likely(Interval::of(dimension.values.hull().lo));
  likely.add(Interval::of(dimension.values.hull().hi));
  for (int64_t power = 1; power <= 1 << 16; power *= 2) likely.add(Interval::of(power));
  if (dimension.role == AxisRole::Batch) {
    likely.add({1, 12});
    likely = likely.within({1, std::max<int64_t>(dimension.values.hull().lo, 512)});
  }
  for (const auto& [shorter, longer] : kCommonFrames) {
    if (dimension.role != AxisRole::Height && dimension.role != AxisRole::Width) break;
    likely.add(Interval::of(shorter));
    likely.add(Interval::of(longer));
  }
  return likely.intersect(dimension.values);
}

/// A size to be matched, with formulas that each divide it.
struct SizeFormula {
  Expr bytes;
  Dims divisors;
};

SizeFormula formulaOf(const Tensor& tensor) {
  SizeFormula formula{tensor.bytes()};
  if (tensor.form != Value::Form::Tensor || bitsOf(tensor.type) % 8 != 0) return formula;
  formula.divisors = tensor.boundedShape();
  formula.divisors.emplace_back(bitsOf(tensor.type) / 8);
  return formula;
}

/// Two tensors of one type and rank together. What divides an axis of both divides the sum.
SizeFormula sumOfFormulas(const SizeFormula& a, const SizeFormula& b) {
  SizeFormula sum{a.bytes + b.bytes};
  if (a.divisors.size() != b.divisors.size()) return sum;
  for (const auto& [left, right] : llvm::zip(a.divisors, b.divisors)) {
    if (left == right) {
      sum.divisors.push_back(left);
    } else if (left.isConstant() && right.isConstant()) {
      sum.divisors.emplace_back(std::gcd(left.value(), right.value()));
    }
  }
  return sum;
}

/// Finds the shape at which a formula has a wanted size. It splits the ranges, and drops each part whose bounds exclude
/// that size or whose settled factors do not divide it. So it misses none, unless its allowance of work runs out.
class ShapeSolver {
 public:
  struct Solution {
    Point point;
    int64_t bytes = 0;
    int oddity = 0;  ///< Lower is likelier.
  };
  /// The oddity from which a shape has an uncommon side.
  static constexpr int kUncommon = 8;

  explicit ShapeSolver(const Domain& accepted)
      : accepted_(accepted), height_(accepted.find(AxisRole::Height)), width_(accepted.find(AxisRole::Width)) {
    for (const Dimension& dimension : accepted.dimensions) {
      const IntSet likely = likelyValues(dimension);
      scopes_[0].values.push_back(likely);
      scopes_[1].values.push_back(dimension.role == AxisRole::Batch ? likely : dimension.values);
      scopes_[2].values.push_back(dimension.values);
    }
    scopes_[2].takesThinImages = true;
    for (Scope& scope : scopes_)
      for (const IntSet& values : scope.values) scope.counts.push_back(values.count());
  }

  std::optional<Solution> solve(const SizeFormula& formula, Interval wanted) {
    if (formula.bytes.bounds().hi < wanted.lo || formula.bytes.bounds().lo > wanted.hi) return std::nullopt;
    Dims roots = formula.divisors;
    roots.push_back(formula.bytes);
    const auto symbols = symbolsOf(formula.bytes);
    Search search{Evaluator(roots), wanted};
    for (const Scope& scope : scopes_) {
      Box box;
      for (const IntSet& values : scope.values) box.push_back(values.hull());
      // The widest range comes late, where the bounds alone bisect it, and those that the size ignores after it.
      search.order.resize(box.size());
      std::iota(search.order.begin(), search.order.end(), 0);
      std::ranges::stable_sort(search.order, {}, [&](size_t i) {
        return std::pair(!llvm::is_contained(symbols, static_cast<int>(i)), scope.counts[i]);
      });
      visit(scope, box, search);
      if (search.best) break;
    }
    return search.best;
  }

  bool isComplete() const { return boxesLeft_ > 0; }

 private:
  struct Scope {
    std::vector<IntSet> values;
    std::vector<int64_t> counts;
    bool takesThinImages = false;
  };
  struct Search {
    Evaluator formulas;
    Interval wanted;
    std::vector<size_t> order;  ///< In which the dimensions are split.
    std::optional<Solution> best;
    int boxesAfterFirst = 3000;  ///< Spent on finding a likelier shape than the first.
  };

  bool isThin(const Box& box) const {
    constexpr int64_t kMostRatio = 2;
    return height_ && width_ &&
           (box[*height_].hi * kMostRatio < box[*width_].lo || box[*width_].hi * kMostRatio < box[*height_].lo);
  }

  static bool mayHold(const std::vector<Interval>& bounds, Interval wanted) {
    if (bounds.back().hi < wanted.lo || bounds.back().lo > wanted.hi) return false;
    int64_t settled = 1;
    for (size_t i = 0; i + 1 < bounds.size(); ++i)
      if (bounds[i].isPoint() && bounds[i].lo > 0) settled = saturatingMul(settled, bounds[i].lo);
    return wanted.hi / settled * settled >= wanted.lo;
  }

  void visit(const Scope& scope, Box& box, Search& search) {
    if (search.best ? --search.boxesAfterFirst < 0 : --boxesLeft_ < 0) return;
    if ((!scope.takesThinImages && isThin(box)) || !mayHold(search.formulas.over(box), search.wanted)) return;
    const auto open = llvm::find_if(search.order, [&](size_t i) { return !box[i].isPoint(); });
    if (open == search.order.end()) return consider(box, search);
    const Interval whole = box[*open];
    const int64_t middle = std::midpoint(whole.lo, whole.hi);
    box[*open] = {whole.lo, *scope.values[*open].atOrBelow(middle)};
    visit(scope, box, search);
    box[*open] = {*scope.values[*open].atOrAbove(middle + 1), whole.hi};
    visit(scope, box, search);
    box[*open] = whole;
  }

  void consider(const Box& box, Search& search) const {
    Point point;
    for (const Interval& side : box) point.push_back(side.lo);
    const int64_t bytes = search.formulas.at(point).back();
    if (!search.wanted.contains(bytes) || !accepted_.contains(point)) return;
    const int oddity = oddityOf(point) + (isThin(box) ? kUncommon : 0);
    if (!search.best || oddity < search.best->oddity) search.best = {std::move(point), bytes, oddity};
  }

  int oddityOf(const Point& point) const {
    int score = 0;
    for (size_t i = 0; i < point.size(); ++i) {
      if (!scopes_[0].values[i].contains(point[i])) score += kUncommon + (point[i] % 32 == 0 ? 0 : 1);
      if (accepted_.dimensions[i].role == AxisRole::Batch && point[i] > 1)
        score += std::has_single_bit(static_cast<uint64_t>(point[i])) ? 1 : 2;
    }
    if (!height_ || !width_) return score;
    const int64_t height = point[*height_];
    const int64_t width = point[*width_];
    if (height == width || llvm::is_contained(kCommonFrames, std::pair(height, width))) return score;
    if (llvm::is_contained(kCommonFrames, std::pair(width, height))) return score + 1;
    return score + (height * 4 == width * 3 || height * 3 == width * 2 || height * 16 == width * 9 ? 2 : 4);
  }

  const Domain& accepted_;
  std::optional<size_t> height_;
  std::optional<size_t> width_;
  Scope scopes_[3];  ///< Likely values; any values at a likely batch; all.
  int64_t boxesLeft_ = 20'000'000;
};

/// A fused node's name holds that of a node or tensor in the file: "fused /a/Conv", "/a/Relu_output_0_nchwc".
const Node* findNamedNode(const Graph& graph, std::string_view logged) {
  const Node* best = nullptr;
  size_t longest = 0;
  const auto offer = [&](const Node& node, std::string_view name) {
    const size_t at = name.size() > longest ? logged.find(name) : std::string_view::npos;
    if (at == std::string_view::npos || (at > 0 && llvm::isAlnum(logged[at - 1]))) return;
    if (at + name.size() < logged.size() && llvm::isAlnum(logged[at + name.size()])) return;
    // Old exports number their tensors, and such a number is in many a name.
    if (name != logged && llvm::all_of(name, llvm::isDigit)) return;
    best = &node;
    longest = name.size();
  };
  forEachBlock(graph.main, [&](const Block& block) {
    for (const Node& node : block.nodes) {
      offer(node, node.name);
      for (const TensorId output : node.outputs)
        if (output != kNoTensor) offer(node, graph.tensors[output].name);
    }
  });
  return best;
}

class RequestMatcher {
 public:
  RequestMatcher(const Graph& graph, const Domain& accepted, const RequestQuery& query)
      : graph_(graph), query_(query), solver_(accepted) {}

  RequestMatches run() && {
    RequestMatches result{.node = query_.weightsOnly ? nullptr : findNamedNode(graph_, query_.node)};
    if (result.node != nullptr) matchNode(*result.node);
    const size_t named = ranked_.size();
    for (TensorId id = 0; id < graph_.tensors.size(); ++id)
      if (!query_.weightsOnly || graph_.tensors[id].origin == Tensor::Origin::Weight) matchTensor(id);
    std::stable_sort(ranked_.begin() + named, ranked_.end(), llvm::less_first());
    for (auto& [oddity, match] : ranked_) result.matches.push_back(std::move(match));
    result.isComplete = solver_.isComplete();
    return result;
  }

 private:
  void matchTensor(TensorId id) {
    const Tensor& tensor = graph_.tensors[id];
    const Expr bytes = tensor.bytes();
    if (bytes.bounds().hi < query_.bytes.lo || bytes.bounds().lo > query_.bytes.hi || llvm::is_contained(seen_, bytes))
      return;
    seen_.push_back(bytes);
    if (tensor.origin == Tensor::Origin::Weight && bytes.isConstant()) {
      ranked_.push_back({0, {RequestMatch::Kind::Weight, id, {}, bytes.value()}});
    } else if (auto found = solver_.solve(formulaOf(tensor), query_.bytes)) {
      ranked_.push_back({found->oddity, {RequestMatch::Kind::Activation, id, std::move(found->point), found->bytes}});
    }
  }

  void matchNode(const Node& node) {
    for (const TensorId output : node.outputs)
      if (output != kNoTensor) matchTensor(output);
    if (node.op != "Conv" && node.op != "ConvTranspose" && node.op != "FusedConv") return;
    // cuDNN aligns each copy, and may pad the channels.
    constexpr int64_t kAlignments = 1024;
    std::optional<ShapeSolver::Solution> found = solveWorkspace(node, {query_.bytes.lo - kAlignments, query_.bytes.hi});
    if (!found && ranked_.empty()) {
      const int64_t near = query_.bytes.hi / 100;
      found = solveWorkspace(node, {query_.bytes.lo - near, query_.bytes.hi + near});
    }
    if (!found) return;
    // Over wide ranges both match somewhere. The output's size is exact, so it wins unless its shape is the odd one.
    const bool comesFirst =
        ranked_.empty() || (found->oddity < ShapeSolver::kUncommon && ranked_.front().first >= ShapeSolver::kUncommon);
    ranked_.insert(
        comesFirst ? ranked_.begin() : ranked_.end(),
        {found->oddity, {RequestMatch::Kind::Workspace, node.outputs[0], std::move(found->point), found->bytes}});
  }

  /// cuDNN copies the input and the weights to another layout, and often the output too.
  std::optional<ShapeSolver::Solution> solveWorkspace(const Node& node, Interval wanted) {
    const SizeFormula input = formulaOf(graph_.tensors[node.input(0)]);
    const Expr weights = graph_.tensors[node.input(1)].bytes();
    // Taken off the wanted size, fixed weights leave a formula whose factors are known.
    const int64_t fixed = weights.constant().value_or(0);
    const auto solveCopies = [&](const SizeFormula& copies) {
      return solver_.solve(weights.isConstant() ? copies : SizeFormula{copies.bytes + weights},
                           {wanted.lo - fixed, wanted.hi - fixed});
    };
    auto best = solveCopies(sumOfFormulas(input, formulaOf(graph_.tensors[node.outputs[0]])));
    auto without = solveCopies(input);
    if (without && (!best || without->oddity < best->oddity)) best = std::move(without);
    if (best) best->bytes += fixed;
    return best;
  }

  const Graph& graph_;
  const RequestQuery& query_;
  ShapeSolver solver_;
  std::vector<Expr> seen_;
  std::vector<std::pair<int, RequestMatch>> ranked_;
};

}  // namespace

RequestMatches matchRequest(const Graph& graph, const Domain& accepted, const RequestQuery& query) {
  return RequestMatcher(graph, accepted, query).run();
}

}  // namespace memplan
