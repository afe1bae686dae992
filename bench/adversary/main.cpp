// Attacks the largest safe batch of one plan, and prints the outcome as JSON. bench/adversary.py runs it.
// It takes the flags of a plan or, with --buckets K, of buckets.
#include <fmt/core.h>

#include "bench/adversary/bucket_attack.h"
#include "cli/bucket_flags.h"
#include "cli/report/model_report.h"
#include "core/shape_set.h"

namespace memplan::adversary {
namespace {

class AdversaryCommand final : public Command {
 public:
  About about() const override { return {"", "Searches for an order of shapes that breaks a plan."}; }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags = {{"--attack-effort", "N", "By default 50", &effort_}};
    plan_.declare(flags);
    plan_.declareEffort(flags);
    buckets_.declare(flags);
    return flags;
  }

  ExitCode run(Console& console) override {
    const Job job = plan_.job();
    const size_t effort = parseCount(effort_, "--attack-effort", 10'000);
    JsonWriter::document(console.out, [&](JsonWriter& out) {
      buckets_.count.empty() ? attackPlan(job, effort, out) : attackBuckets(job, effort, out);
    });
    return ExitCode::Ok;
  }

 private:
  static void write(JsonWriter& out, const Domain& domain, const Attack& attack) {
    out.field("broken", attack.fails).field("runs", attack.runsTried).field("variant", attack.order.variant);
    out.array("order", [&] {
      for (const Point& shape : attack.fails ? attack.order.shapes : std::vector<Point>())
        out.value(domain.format(shape));
    });
  }

  /// On the range, and then on its corner, where only the batch varies.
  static Attack attackBatch(const Plan& plan, int64_t batch, int64_t regionBytes, size_t effort) {
    const Target target(*plan.runtime);
    const int64_t capacity = capacityOf(*plan.runtime, plan.job.budget);
    const Domain range = upToBatch(plan.validity.accepted, batch);
    const size_t batchAxis = *range.find(AxisRole::Batch);
    Point worst = plan.live.witness;
    worst[batchAxis] = batch;
    worst = ShapeSet(range).near(worst).value_or(plan.live.witness);
    Domain corner = range;
    for (size_t i = 0; i < worst.size(); ++i)
      if (i != batchAxis) corner = corner.within(i, Interval::of(worst[i]));
    Attack attack;
    for (const Domain& domain : {range, corner}) {
      ShapeSamples samples(domain, worst, target.sizer());
      const size_t before = attack.runsTried;
      attack = regionBytes > 0
                   ? attackRegion(target, samples, {.capacity = capacity, .regionBytes = regionBytes}, effort)
                   : attackWithOrders(target, samples, capacity, effort);
      attack.runsTried += before;
      if (attack.fails) break;
    }
    return attack;
  }

  /// The largest batch that a short attack does not break, to 2%. A longer one could only lower it.
  static int64_t allowedBatch(const Plan& plan) {
    const int64_t capacity = capacityOf(*plan.runtime, plan.job.budget);
    const int64_t outside = plan.fit.reservedBytes - plan.fit.regionBytes;
    const int64_t region = plan.fit.regionBytes > 0 ? (capacity - outside) / kMiB * kMiB - kMiB : 0;
    const int64_t most =
        plan.obstacle && plan.obstacle->refusal ? plan.batch : batchesOf(plan.validity.accepted).hull().hi;
    int64_t allowed = plan.batch;
    for (int64_t step = 1 + allowed / 50;
         allowed + step <= most && !attackBatch(plan, allowed + step, region, 1).fails;) {
      allowed += step;
      step = 1 + (allowed - plan.batch) / 4 + allowed / 50;
    }
    return allowed;
  }

  void attackPlan(const Job& job, size_t effort, JsonWriter& out) const {
    const PlannedModel planned = plan_.plan(job, plan_.read(job), {.advice = job.runtime.isOrt()});
    const Plan& plan = planned.plan;
    out.field("batch", plan.maxBatch.value_or(0));
    if (plan.maxBatch.value_or(0) == 0) return;
    write(out, plan.domain, attackBatch(plan, plan.batch, plan.fit.regionBytes, effort));
    out.field("allowed", allowedBatch(plan));
  }

  void attackBuckets(const Job& job, size_t effort, JsonWriter& out) const {
    const BucketedModel bucketed = buckets_.plan(plan_, job, plan_.read(job));
    const BucketPlan& plan = bucketed.plan;
    const BucketBatches& together = plan.configured.together;
    out.field("batch", together.fits() ? together.batches.back() : 0);
    if (!together.fits()) return;
    std::vector<BatchedBucket> buckets;
    for (size_t b = 0; b < together.batches.size(); ++b)
      buckets.push_back({plan.layout.buckets[b], together.batches[b], together.answer.live[b].witness});
    const Target target(*plan.configured.runtime);
    const BucketSpace space(plan.validity.accepted, plan.axes);
    BucketRuns runs(space, target.sizer());
    runs.use(buckets);
    const ProcessSetup setup{capacityOf(*plan.configured.runtime, job.budget), 0, together.answer.fit.regionBytes};
    write(out, space.domain(),
          setup.regionBytes > 0 ? attackRegion(target, runs, setup, effort)
                                : attackBucketOrders(target, runs, buckets, setup.capacity, effort));
  }

  PlanFlags plan_;
  BucketFlags buckets_;
  std::string effort_ = "50";
};

}  // namespace
}  // namespace memplan::adversary

int main(int count, char** arguments) {
  std::vector<std::unique_ptr<memplan::Command>> commands;
  commands.push_back(std::make_unique<memplan::adversary::AdversaryCommand>());
  return memplan::runCommandLine(commands, {arguments + 1, arguments + count});
}
