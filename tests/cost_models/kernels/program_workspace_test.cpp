#include <gmock/gmock.h>

#include "core/byte_size.h"
#include "core/error.h"
#include "cost_models/ort/graph/build_program.h"
#include "cost_models/torch/module.h"
#include "tests/support/test_model.h"

namespace memplan {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// The events, with a star for each workspace.
std::string eventsAndWorkspaces(const AllocationProgram& program) {
  std::string text;
  for (size_t i = 0; i < program.events.size(); ++i) {
    for (const Workspace& workspace : program.workspaces) text += workspace.beforeEvent == i ? " *" : "";
    text += (program.events[i].allocates ? " +" : " -") + program.buffers[program.events[i].buffer].name;
  }
  return text.substr(1);
}

std::vector<Expr> workspaceSizes(const AllocationProgram& program) {
  std::vector<Expr> sizes;
  sizes.reserve(program.workspaces.size());
  for (const Workspace& workspace : program.workspaces) sizes.push_back(workspace.mostBytes);
  return sizes;
}

AllocationProgram torchIteration(const Graph& graph, TorchJob job) {
  job.keptBatches = 0;
  RunBuilder builder({.capabilities = {80}});
  writeIteration(*moduleOfExport(graph, job, builder), job, builder);
  return std::move(builder).finish().program;
}

Expr torchWorkspace(const CudnnLayer& layer, CudnnPass pass) {
  return mostWorkspaceBytes(layer, pass, {.capabilities = {80}, .heuristic = CudnnHeuristic::A});
}

Model twoConvolutions() {
  return test::importText(R"(
    g (float[n,2,64,64] x) => (float y) <float[2,2,1,1] w = {1,2,3,4}, float[2,1,2,2] v = {1,2,3,4,5,6,7,8}> {
      a = Conv(x, w)  y = ConvTranspose<strides=[2,2]>(a, v)
    })",
                          {.dims = {"n=1..100"}});
}

std::pair<Convolution, Convolution> layersOfTwoConvolutions(const Model& model, DataType type) {
  const auto shape = [&](const char* name) { return test::tensorNamed(model, name).shape; };
  return {{type, shape("x"), shape("w"), shape("a")}, {type, shape("a"), shape("v"), shape("y"), 1, 2, 1, true}};
}

TEST(OrtWorkspace, FollowsTheOutputAndPrecedesTheRelease) {
  const Model model = twoConvolutions();
  const WorkspaceTarget target{.capabilities = {90}};
  const AllocationProgram program = buildOrtProgram(model.graph, {.workspace = target}).program;
  EXPECT_THAT(eventsAndWorkspaces(program), HasSubstr("+x +a * +y * -a"));
  const auto [plain, transposed] = layersOfTwoConvolutions(model, DataType::Float32);
  EXPECT_THAT(workspaceSizes(program), ElementsAre(mostWorkspaceBytes(plain, CudnnPass::Forward, target),
                                                   mostWorkspaceBytes(transposed, CudnnPass::Forward, target)));
  EXPECT_TRUE(buildOrtProgram(model.graph, {.cuda = false}).program.workspaces.empty());
  EXPECT_TRUE(buildOrtProgram(model.graph, {.workspace = {.counted = false}}).program.workspaces.empty());
}

TEST(OrtWorkspace, IsNoneForANodeThatFallsToTheCpu) {
  const Model model = test::importText(R"(
    g (float[1,2,64,64] x, float[2,2,3,3] w) => (float y) { y = ConvTranspose<pads=[0,0,1,1]>(x, w) })");
  EXPECT_TRUE(buildOrtProgram(model.graph, {}).program.workspaces.empty());
}

TEST(OrtWorkspace, CountsInABranchOnlyWhereItRuns) {
  const Model model = test::importText(R"(
    g (float[n,2,64,64] x, float[2,2,1,1] w) => (float y) <int64[1] ten = {10}> {
      size = Shape<end=1>(x)  large = Greater(size, ten)
      y = If<then_branch = t () => (float r) { r = Conv(x, w) }, else_branch = e () => (float s) { s = Neg(x) }>(large)
    })",
                                       {.dims = {"n=1..100"}});
  const std::vector<Expr> sizes = workspaceSizes(buildOrtProgram(model.graph, {}).program);
  ASSERT_EQ(sizes.size(), 1U);
  EXPECT_EQ(evaluate(sizes[0], {10}), 0);
  EXPECT_GT(evaluate(sizes[0], {11}), 0);
}

TEST(OrtWorkspace, BoundsARecurrentLayer) {
  const Model model = test::importText(R"(
    g (float[t,4,16] x, float[2,32,16] w, float[2,32,8] r) => (float y) {
      y = LSTM<direction="bidirectional", hidden_size=8>(x, w, r)
    })",
                                       {.dims = {"t=1..100"}}, 14);
  const OrtProgram built = buildOrtProgram(model.graph, {});
  const Recurrence layer{DataType::Float32, 4, test::tensorNamed(model, "x").shape[0], 4, 16, 8, 2};
  EXPECT_THAT(workspaceSizes(built.program), ElementsAre(mostWorkspaceBytes(layer, CudnnPass::Forward, {})));
  EXPECT_THAT(built.program.weights, ElementsAre(8 * kMiB));
  EXPECT_TRUE(built.caveats.empty());
}

TEST(TorchWorkspace, AnExportTakesItInEachPassThatRuns) {
  const Model model = twoConvolutions();
  const AllocationProgram program = torchIteration(model.graph, {.autocast = true, .train = true});
  const auto [plain, transposed] = layersOfTwoConvolutions(model, DataType::Float16);
  // The model's input needs no gradient.
  EXPECT_THAT(workspaceSizes(program),
              ElementsAre(torchWorkspace(plain, CudnnPass::Forward), torchWorkspace(transposed, CudnnPass::Forward),
                          torchWorkspace(transposed, CudnnPass::BackwardData),
                          torchWorkspace(transposed, CudnnPass::BackwardWeights),
                          torchWorkspace(plain, CudnnPass::BackwardWeights)));
  // The optimizer's state is moved to the front, and the workspaces keep their places.
  EXPECT_THAT(eventsAndWorkspaces(program), testing::AllOf(testing::StartsWith("+optimizer state"), HasSubstr("+a *"),
                                                           HasSubstr("+y *"), HasSubstr("+gradient of a *")));
}

/// Its sizes are d, 4 * d, and then `sizes`, with 0 for d.
AllocationProgram programWithCall(Expr d, const std::vector<int64_t>& sizes, std::map<std::string, int64_t> facts) {
  using Kind = TraceEvent::Kind;
  Trace trace{.formulas = {{TracedFormula::Kind::Dimension, "d"}, {.operands = {0}, .weights = {4}}, {.constant = 1}},
              .places = {{"m", "convolution"}},
              .cudnnCalls = {{DataType::Float16, {}, std::move(facts)}},
              .pieces = {{2, {{{Kind::Allocate, 0, 1}, {Kind::Cudnn}, {Kind::Release}}}, 1}}};
  for (const int64_t size : sizes) {
    trace.cudnnCalls[0].sizes.push_back(size == 0 ? 0 : trace.formulas.size());
    trace.formulas.push_back({.constant = size});
  }
  RunBuilder builder({.capabilities = {80}});
  const TorchJob job;
  const Named<Expr> dimensions = {{"d", d}};
  writeIteration(*moduleOfTrace(trace, dimensions, job, builder), job, builder);
  return std::move(builder).finish().program;
}

TEST(TorchWorkspace, ATraceTakesItForEachCall) {
  const Model model = twoConvolutions();
  const Expr n = test::tensorNamed(model, "x").shape[0];
  const AllocationProgram program = programWithCall(n, {0, 8, 200, 16, 8, 2, 0, 16, 100},
                                                    {{"pass", 1}, {"groups", 1}, {"stride", 2}, {"dilation", 1}});
  const Convolution layer{DataType::Float16, {n, 8, 200}, {16, 8, 2}, {n, 16, 100}, 1, 2};
  EXPECT_EQ(eventsAndWorkspaces(program), "+m: convolution * -m: convolution");
  EXPECT_THAT(workspaceSizes(program), ElementsAre(torchWorkspace(layer, CudnnPass::BackwardData)));
}

TEST(TorchWorkspace, ATraceWithABrokenCallIsRefused) {
  EXPECT_THROW(programWithCall(2, {1, 2}, {{"groups", 1}, {"stride", 1}, {"dilation", 1}}), BadInput);
  EXPECT_THROW(programWithCall(2, std::vector<int64_t>(9, 1), {{"stride", 1}, {"dilation", 1}}), BadInput);
  EXPECT_THROW(programWithCall(2, {1, 1, 1, 1}, {{"pass", 3}, {"gates", 4}, {"directions", 1}, {"layers", 1}}),
               BadInput);
}

}  // namespace
}  // namespace memplan
