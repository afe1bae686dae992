#include <gmock/gmock.h>

#include <functional>
#include <random>

#include "core/byte_size.h"
#include "core/error.h"
#include "core/evaluator.h"
#include "core/expr_parser.h"
#include "core/expr_pool.h"
#include "core/expr_printer.h"
#include "core/int_set.h"

namespace memplan {
namespace {

/// A formula, beside the same steps in plain arithmetic.
struct Twin {
  Expr expr;
  std::function<int64_t(const Point&)> plain;
};

Twin randomTwin(std::mt19937& random, const std::vector<Expr>& symbols, int depth) {
  if (depth == 0) {
    const size_t index = random() % (symbols.size() + 1);
    const int64_t number = static_cast<int64_t>(random() % 17) - 4;
    if (index == symbols.size()) return {number, [=](const Point&) { return number; }};
    return {symbols[index], [=](const Point& point) { return point[index]; }};
  }
  const Twin a = randomTwin(random, symbols, depth - 1);
  const Twin b = randomTwin(random, symbols, static_cast<int>(random() % depth));
  const int64_t k = 1 + random() % 8;
  const auto joined = [&](Expr expr, const std::function<int64_t(int64_t, int64_t)>& step) {
    return Twin{expr, [=](const Point& point) { return step(a.plain(point), b.plain(point)); }};
  };
  const auto floored = [](int64_t x, int64_t by) { return (x - (x % by + by) % by) / by; };
  switch (random() % 10) {
    case 0:
      return joined(a.expr + b.expr, std::plus());
    case 1:
      return joined(a.expr - b.expr, std::minus());
    case 2:
      return depth < 3 ? joined(a.expr * b.expr, std::multiplies()) : a;
    case 3:
      return joined(floorDiv(a.expr, k), [=](int64_t x, int64_t) { return floored(x, k); });
    case 4:
      return joined(ceilDiv(a.expr, k), [=](int64_t x, int64_t) { return -floored(-x, k); });
    case 5:
      return joined(floorMod(a.expr, k), [=](int64_t x, int64_t) { return (x % k + k) % k; });
    case 6:
      return joined(truncDiv(a.expr, maximum(b.expr, 1)),
                    [](int64_t x, int64_t y) { return x / std::max<int64_t>(y, 1); });
    case 7:
      return joined(minimum(a.expr, b.expr), [](int64_t x, int64_t y) { return std::min(x, y); });
    case 8:
      return joined(select(less(a.expr, b.expr), b.expr * k, a.expr),
                    [=](int64_t x, int64_t y) { return x < y ? y * k : x; });
    default:
      return joined(equal(floorMod(a.expr, k), 0), [=](int64_t x, int64_t) { return x % k == 0 ? 1 : 0; });
  }
}

TEST(Expr, SimplifyingKeepsTheValueAndBoundsHoldIt) {
  std::mt19937 random(1);
  for (int round = 0; round < 1500; ++round) {
    ExprPool pool;
    // One range is too wide to tabulate.
    const Box box = {{1, 40}, {7, 300}, {1, 9000}};
    const std::vector<Expr> symbols = {pool.addDimension("a", box[0]), pool.addDimension("b", box[1]),
                                       pool.addDimension("c", box[2])};
    const Twin twin = randomTwin(random, symbols, 4);
    for (int sample = 0; sample < 20; ++sample) {
      Point point;
      for (const Interval range : box)
        point.push_back(sample == 0 ? range.lo : sample == 1 ? range.hi : range.lo + random() % range.count());
      ASSERT_EQ(evaluate(twin.expr, point), twin.plain(point)) << toString(twin.expr);
      ASSERT_TRUE(twin.expr.bounds().contains(twin.plain(point))) << toString(twin.expr);
      const Box around = {{box[0].lo, point[0]}, {point[1], box[1].hi}, Interval::of(point[2])};
      ASSERT_TRUE(Evaluator(twin.expr).over(around)[0].contains(twin.plain(point))) << toString(twin.expr);
    }
  }
}

TEST(Expr, TwoStridedWindowsBecomeOneDivision) {
  ExprPool pool;
  const Expr height = pool.addDimension("height", {450, 1000});
  EXPECT_EQ(toString(floorDiv(floorDiv(height - 1, 2), 2) + 1), "(height + 3) // 4");
}

TEST(ExprParser, DivisionInAConditionIsExact) {
  ExprPool pool;
  const NamedExprs names = {{"h", pool.addDimension("h", {1, 100})}, {"w", pool.addDimension("w", {1, 100})}};
  const Expr condition = parseCondition("h / w <= 1.5", names, "--where");
  EXPECT_EQ(evaluate(condition, {15, 10}), 1);
  EXPECT_EQ(evaluate(condition, {16, 10}), 0);
  EXPECT_THROW(parseCondition("h <", names, "--where"), BadInput);
}

TEST(IntSet, AStepGivesItsMultiples) {
  const IntSet set = IntSet::parse("30..100:32,7", "--dim");
  EXPECT_EQ(set.count(), 4);
  EXPECT_EQ(set.nth(1), 32);
  EXPECT_EQ(set.atOrBelow(95), 64);
  EXPECT_THROW(IntSet::parse("9..3", "--dim"), BadInput);
}

TEST(ByteSize, OnlyABareBMeansPowersOfTen) {
  EXPECT_EQ(parseByteSize("15G", "--vram"), 15 * kGiB);
  EXPECT_EQ(parseByteSize("1.5 gib", "--vram"), 1536 * kMiB);
  EXPECT_EQ(parseByteSize("16GB", "--vram"), 16'000'000'000);
  EXPECT_THROW(parseByteSize("15 apples", "--vram"), BadInput);
}

}  // namespace
}  // namespace memplan
