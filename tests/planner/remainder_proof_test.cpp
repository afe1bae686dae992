#include <gmock/gmock.h>

#include "core/expr_pool.h"
#include "planner/proof/factor_ends.h"
#include "planner/proof/prover.h"

namespace memplan {
namespace {

constexpr Interval kWideRange = {1, 100'000};

TEST(Remainders, TheirEndsNeedNoSolver) {
  ExprPool pool;
  const std::vector<Factor> factors = {{.expr = floorMod(613 * pool.addDimension("n", kWideRange), 997),
                                        .linear = true,
                                        .needsLow = true,
                                        .needsHigh = true}};
  Solver solver;
  FactorEnds ends(factors, solver);
  EXPECT_EQ(ends.over({kWideRange}).front(), (Interval{0, 996}));
  EXPECT_EQ(ends.over({{1, 3}}).front(), (Interval{229, 842}));
  EXPECT_EQ(solver.questionCount(), 0);
}

TEST(Remainders, ThePeakIsProvedExactly) {
  ExprPool pool;
  const Expr n = pool.addDimension("n", kWideRange);
  AllocationProgram program;
  program.beginStep("node", "Add");
  program.allocate({.bytes = n * (floorMod(613 * n, 997) + 1)});
  int64_t peak = 0;
  for (int64_t size = kWideRange.lo; size <= kWideRange.hi; ++size)
    peak = std::max(peak, size * (613 * size % 997 + 1));

  const Domain domain{.dimensions = {{.name = "n", .values = IntSet(kWideRange), .symbol = n}}};
  const ProgramSizer sizer(program);
  const auto proof = PeakProver(program, sizer, domain).prove(domain, limits::kProofBoxes);
  EXPECT_EQ(proof->bytes, peak);
  EXPECT_EQ(proof->witnessBytes, peak);
}

TEST(Solver, CountsItsStepsOverAllQuestions) {
  Solver solver;
  solver.check({"x"}, "(and (< 0 x 100000) (= (mod (* 613 x) 997) 996))");
  const uint64_t first = solver.stepsTaken();
  solver.check({"x"}, "(< 0 x 2)");
  EXPECT_GT(first, 0);
  EXPECT_GT(solver.stepsTaken(), first);
}

}  // namespace
}  // namespace memplan
