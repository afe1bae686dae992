#include "cli/tracer/traced_model.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "cli/plan_flags.h"
#include "core/error.h"
#include "core/text.h"
#include "planner/traced_batch.h"

namespace memplan {
namespace {

constexpr std::string_view kLength = "seq";

/// The sizes of the outline's axes, some of which may be formulas of others.
Named<Expr> axesOf(const Model& model, const TraceOutline& outline) {
  Named<Expr> axes;
  for (const auto& [input, bound] : llvm::zip(outline.inputs, model.inputs)) {
    const Tensor& tensor = model.graph.tensors[bound.tensor];
    if (tensor.shape.size() != input.shape.size() || model.resized)
      throw BadInput(
          fmt::format("the model fixes the other sizes of {}; give sizes only for its named axes", quote(input.name)));
    for (const auto& [axis, size] : llvm::zip(input.shape, tensor.shape)) {
      if (axis.name.empty()) continue;
      const auto known = findNamed(axes, axis.name);
      if (known != axes.end() && known->second != size)
        throw BadInput(fmt::format("the inputs share {}; give it one range, with --dim", quote(axis.name)));
      if (known == axes.end()) axes.emplace_back(axis.name, size);
    }
  }
  return axes;
}

Point heaviestInputs(const Model& model, const Job& job) {
  Job plain{.inputs = job.inputs, .runtime = {.kind = RuntimeKind::Ideal}};
  const Plan plan = makePlan(viewOf(model), plain);
  if (!plan.runtime) throw BadInput("no shape meets every constraint; loosen --where");
  return plan.live.witness;
}

/// Advice needs more than the job's own lengths: half the longest in training, and the whole context in generation.
Interval lengthsToTrace(Interval asked, const TraceOutline& outline, const TorchJob& job) {
  constexpr int64_t kContextWhereNoneIsGiven = 1 << 17;
  if (job.train) return {std::clamp<int64_t>(asked.hi / 2, std::min<int64_t>(asked.lo, 1), asked.lo), asked.hi};
  if (job.newTokens == 0) return asked;
  const int64_t context = outline.context > 0 ? outline.context : kContextWhereNoneIsGiven;
  return {std::min<int64_t>(asked.lo, 1), std::max(asked.hi, context - (outline.decodesApart ? 0 : job.newTokens))};
}

void warnOfContext(Model& model, int64_t longest, const TraceOutline& outline, const TorchJob& job) {
  const int64_t tokens = outline.decodesApart ? std::max(longest, job.newTokens) : longest + job.newTokens;
  if (outline.context == 0 || tokens <= outline.context) return;
  model.warnings.push_back(fmt::format("the model is made for {} tokens, and this job has {}, which it may refuse",
                                       withCommas(outline.context), withCommas(tokens)));
  Console::warn(model.warnings.back());
}

std::vector<int64_t> batchesToTrace(const Model& model, const Job& job) {
  const std::optional<size_t> batch = model.domain.find(AxisRole::Batch);
  IntSet given;
  for (const Named<int64_t>& run : job.inputs.points)
    given.add(IntSet(Interval::of(parsePoint(model.domain, run, "--run", job.inputs.batch.value_or(1))[*batch])));
  if (given.empty()) return {job.inputs.batch.value_or(model.batchIsOpen ? 1 : batchesOf(model.domain).hull().hi)};
  std::vector<int64_t> batches;
  for (int64_t i = 0; i < given.count(); ++i) batches.push_back(given.nth(i));
  return batches;
}

}  // namespace

SourceModel sourceOf(std::shared_ptr<TraceSource> traces) {
  SourceModel source;
  for (const TraceOutline::Input& input : traces->outline().inputs)
    source.graph.inputs.push_back({input.name, input.type, input.shape});
  source.graph.outputs = source.graph.inputs;
  source.traces = std::move(traces);
  return source;
}

InputRequest withDefaultRanges(InputRequest request, const TraceOutline& outline) {
  for (const auto& [name, range] : outline.ranges) {
    const bool isSide = name == "height" || name == "width";
    const bool isGiven = findNamed(request.dims, name) != request.dims.end() || !request.shapes.empty() ||
                         (isSide && !request.res.boxes.empty()) ||
                         llvm::any_of(request.points, [&, &axis = name](Named<int64_t>& run) {
                           return findNamed(run, axis) != run.end();
                         });
    if (!isGiven) request.dims.emplace_back(name, AxisSize{IntSet(range)});
  }
  return request;
}

void attachTraces(Model& model, std::shared_ptr<TraceSource> traces, const Job& job, bool isSaved) {
  const TraceOutline& outline = traces->outline();
  const auto traced = std::make_shared<TracedModel>(TracedModel{std::move(traces), {}, axesOf(model, outline)});
  const Point heaviest = heaviestInputs(model, job);
  TraceScope& scope = traced->scope;
  scope.namesBatch = model.domain.find(AxisRole::Batch) && (job.inputs.batch || !model.batchIsOpen);
  for (const auto& [name, size] : traced->dimensions) {
    Interval range = size.bounds();
    if (name == kLength) warnOfContext(model, range.hi, outline, job.runtime.torch);
    if (name == kLength && !isSaved) range = lengthsToTrace(range, outline, job.runtime.torch);
    scope.ranges.emplace_back(name, range);
    scope.heaviest.emplace_back(name, evaluate(size, heaviest));
  }
  model.name = outline.name;
  llvm::append_range(model.assumptions, outline.assumptions);
  model.graph.traced = traced;

  const Trace& first = traced->traceOf(job.runtime, job.budget.capability);
  for (size_t i = 0; first.fixesSizes && i < scope.ranges.size(); ++i)
    scope.ranges[i].second = traced->dimensions[i].second.bounds();
  const int64_t lastBatch = first.lastBatch;
  const std::optional<size_t> batch = model.domain.find(AxisRole::Batch);
  if (lastBatch == 0 || !batch) return;
  scope.batches = batchesToTrace(model, job);
  if (model.batchIsOpen && !job.inputs.batch && job.budget.bytes) {
    const auto traceAt = [&](int64_t size) { scope.batches = {size}; };
    traceAt(isSaved ? lastBatch : findLargestTracedBatch(viewOf(model), job, lastBatch, traceAt));
  }
  model.domain = model.domain.within(*batch, {0, isSaved && model.batchIsOpen ? lastBatch : scope.batches.back()});
  model.batchEndsWithTrace = true;
  traced->traceOf(job.runtime, job.budget.capability);
}

std::optional<Model> withEveryLength(const Model& model, const SourceModel& source, const Job& job) try {
  if (!model.graph.traced || !job.budget.bytes || !(job.runtime.torch.train || job.runtime.torch.newTokens > 0))
    return std::nullopt;
  TracedModel traced = *model.graph.traced;
  const TraceOutline& outline = traced.source->outline();
  const auto lengths = findNamed(traced.scope.ranges, kLength);
  if (lengths == traced.scope.ranges.end() || traced.traceOf(job.runtime, job.budget.capability).fixesSizes)
    return std::nullopt;
  lengths->second = lengthsToTrace(lengths->second, outline, job.runtime.torch);
  InputRequest request{.where = job.inputs.where};
  for (const Dimension& dimension : model.domain.dimensions)
    request.dims.emplace_back(dimension.name,
                              AxisSize{dimension.name == kLength ? IntSet(lengths->second) : dimension.values});
  Model wider = importModel(source, request);
  traced.dimensions = axesOf(wider, outline);
  traced.traceOf(job.runtime, job.budget.capability);
  wider.graph.traced = std::make_shared<TracedModel>(std::move(traced));
  return wider;
} catch (const BadInput&) {
  return std::nullopt;  // A saved trace may end with the job's own lengths, or one length be a formula of another.
}

}  // namespace memplan
