#include <fmt/core.h>

#include <map>

#include "cli/html/html_report.h"
#include "core/byte_size.h"
#include "planner/batch_map.h"

namespace memplan {
namespace {

void writeNodeChart(JsonWriter& json, const Domain& domain, const AllocationProgram& program, const Point& worst) {
  const SizedRun run = ProgramSizer(program).at(worst);
  // Each step shows the moment at which most is alive in it.
  std::vector<size_t> moments;
  std::vector<int64_t> live;
  std::vector<std::pair<size_t, size_t>> lifetimes(program.buffers.size(), {0, program.events.size()});
  int64_t now = program.weightBytes();
  for (size_t e = 0; e < program.events.size(); ++e) {
    const Event& event = program.events[e];
    (event.allocates ? lifetimes[event.buffer].first : lifetimes[event.buffer].second) = e;
    now += event.allocates ? run.bufferBytes[event.buffer] : -run.bufferBytes[event.buffer];
    if (!event.allocates) continue;
    if (moments.empty() || program.events[moments.back()].step != event.step) moments.push_back(e), live.push_back(now);
    if (now > live.back()) moments.back() = e, live.back() = now;
  }
  json.object("nodes", [&] {
    json.field("shape", domain.format(worst)).field("weights", program.weightBytes());
    json.field("live", live).field("moments", moments);
    std::map<uint32_t, int64_t> workspaces;
    for (size_t w = 0; w < program.workspaces.size(); ++w) {
      int64_t& most = workspaces[program.workspaces[w].step];
      most = std::max(most, run.workspaceBytes[w]);
    }
    json.array("workspace", [&] {
      for (const size_t e : moments) json.value(workspaces[program.events[e].step]);
    });
    json.array("names", [&] {
      for (const size_t e : moments) {
        const Step& step = program.steps[program.events[e].step];
        json.value(step.op.empty() ? step.name : fmt::format("{} ({})", step.name, step.op));
      }
    });
    json.array("tensors", [&] {
      for (size_t id = 0; id < lifetimes.size(); ++id) {
        if (run.bufferBytes[id] == 0) continue;
        json.array([&] {
          json.value(program.buffers[id].name);
          for (const int64_t number :
               {run.bufferBytes[id], int64_t(lifetimes[id].first), int64_t(lifetimes[id].second)})
            json.value(number);
        });
      }
    });
  });
}

void writeBatchMap(JsonWriter& json, const std::shared_ptr<const Runtime>& runtime, const Domain& asked,
                   const Validity& validity, const Point& worst, const Budget& budget) {
  const auto map =
      budget.bytes ? mapLargestBatch(runtime, validity.accepted, worst, capacityOf(*runtime, budget)) : std::nullopt;
  if (!map) return;
  const auto writeAxis = [&](size_t dimension, const std::vector<int64_t>& values) {
    constexpr size_t kMostPieces = 2000;
    const Dimension& accepted = validity.accepted.dimensions[dimension];
    const IntSet& wanted = asked.dimensions[dimension].values;
    json.field("name", accepted.name)
        .field("values", values)
        .field("range", std::vector{wanted.hull().lo, wanted.hull().hi});
    json.array("accepted", [&] {
      const bool rejects = accepted.values != wanted && accepted.values.intervals().size() <= kMostPieces;
      for (const Interval piece : rejects
                                      ? accepted.values.intervals()
                                      : std::vector{accepted.values == wanted ? wanted.hull() : accepted.values.hull()})
        json.value(std::vector{piece.lo, piece.hi});
    });
  };
  json.object("map", [&] {
    json.object("x", [&] { writeAxis(map->columnDimension, map->columns); });
    if (map->rowDimension) json.object("y", [&] { writeAxis(*map->rowDimension, map->rows); });
    json.field("batches", map->batches);
  });
}

void writeSizeChart(JsonWriter& json, const SizedModel& sized, const BucketPlan* plan) {
  if (!sized.axes || (!sized.sizes && plan == nullptr)) return;
  std::map<Extent, int64_t> counts;
  if (sized.sizes) {
    Extent largest{1, 1};
    for (const Sample& sample : sized.sizes->samples)
      largest = {std::max<int64_t>(largest.height, sample.height), std::max<int64_t>(largest.width, sample.width)};
    // Rounding to a grid keeps the file small whatever the data.
    const Extent cell{largest.height / 128 + 1, largest.width / 128 + 1};
    for (const Sample& sample : sized.sizes->samples)
      counts[{roundUp(sample.height, cell.height), roundUp(sample.width, cell.width)}] += sample.count;
  }
  const std::vector<Dimension>& dimensions = sized.model.domain.dimensions;
  json.object("sizes", [&] {
    json.field("first", dimensions[sized.axes->height].name);
    if (sized.axes->width) json.field("second", dimensions[*sized.axes->width].name);
    json.array("samples", [&] {
      for (const auto& [size, count] : counts) json.value(std::vector{size.height, size.width, count});
    });
    json.array("buckets", [&] {
      for (size_t b = 0; plan != nullptr && b < plan->layout.buckets.size(); ++b) {
        const Extent sides = plan->layout.buckets[b];
        json.value(std::vector{sides.height, sides.width, plan->counts[b], plan->configured.together.batches[b]});
      }
    });
  });
}

TimelinePoint timelinePointOf(const Domain& domain, const Runtime& runtime, const Point& shape, int64_t live,
                              const RunOutcome& outcome) {
  TimelinePoint point{domain.format(shape), live, std::max(outcome.reservedBytes, outcome.peakReservedBytes)};
  if (outcome.step || outcome.oom) point.mark = outcome.oom ? "out of memory" : "grows";
  if (outcome.step)
    point.mark +=
        fmt::format(" for {} at {}", formatBytes(outcome.requestBytes), runtime.program().steps[*outcome.step].name);
  return point;
}

void writeOrderChart(JsonWriter& json, const Domain& domain, const Runtime& runtime, const RunOrder& order,
                     const Budget& budget) {
  const ProgramSizer& sizer = runtime.sizer();
  std::vector<TimelinePoint> points;
  for (size_t i = 0; i < order.outcomes.size(); ++i)
    points.push_back(
        timelinePointOf(domain, runtime, order.shapes[i], sizer.at(order.shapes[i]).peakLiveBytes, order.outcomes[i]));
  writeTimeline(json, "Live beside reserved, in a hostile order", points, capacityOf(runtime, budget));
}

}  // namespace

void writeTimeline(JsonWriter& json, std::string_view title, const std::vector<TimelinePoint>& points,
                   int64_t capacity) {
  if (points.empty()) return;
  json.object("timeline", [&] {
    json.field("title", title).field("capacity", capacity == kInfinity ? std::nullopt : std::optional(capacity));
    json.array("points", [&] {
      for (const TimelinePoint& point : points) {
        json.object([&] {
          json.field("label", point.label).field("live", point.liveBytes).field("reserved", point.reservedBytes);
          json.field("mark", point.mark);
        });
      }
    });
  });
}

void writePlanCharts(JsonWriter& json, const PlannedModel& planned) {
  const Plan& plan = planned.plan;
  const Budget& budget = plan.job.budget;
  writeNodeChart(json, plan.domain, plan.runtime->program(), plan.live.witness);
  writeBatchMap(json, plan.runtime, planned.model.domain, plan.validity, plan.live.witness, budget);
  writeSizeChart(json, planned, nullptr);
  const bool showsFailure = plan.failure() != nullptr && plan.verdict != Verdict::Fits;
  writeOrderChart(json, plan.domain, *plan.runtime, showsFailure ? *plan.failure() : plan.fit.order, budget);
}

void writeBucketCharts(JsonWriter& json, const BucketedModel& bucketed) {
  const BucketPlan& plan = bucketed.plan;
  const Budget& budget = plan.job.budget;
  const BucketBatches& together = plan.configured.together;
  writeSizeChart(json, bucketed, &plan);
  if (together.answer.live.empty()) return;
  const Runtime& runtime = *plan.configured.runtime;
  const Point& worst = std::ranges::max_element(together.answer.live, {}, &PeakProof::bytes)->witness;
  writeNodeChart(json, bucketed.model.domain, runtime.program(), worst);
  writeBatchMap(json, plan.configured.runtime, bucketed.model.domain, plan.validity, worst, budget);
  writeOrderChart(json, bucketed.model.domain, runtime, together.answer.fit.order, budget);
}

void writeSimulationCharts(JsonWriter& json, const SizedModel& sized, const Runtime& runtime,
                           const Simulation& simulation, const Budget& budget) {
  if (simulation.runs.empty()) return;
  const Domain& domain = sized.model.domain;
  std::vector<TimelinePoint> points;
  points.reserve(simulation.runs.size());
  for (const SimulatedRun& run : simulation.runs)
    points.push_back(timelinePointOf(domain, runtime, run.point, run.peakLiveBytes, run.outcome));
  writeTimeline(json, "Live beside reserved, run by run", points, capacityOf(runtime, budget));
  writeNodeChart(json, domain, runtime.program(),
                 std::ranges::max_element(simulation.runs, {}, &SimulatedRun::peakLiveBytes)->point);
  writeSizeChart(json, sized, nullptr);
}

}  // namespace memplan
