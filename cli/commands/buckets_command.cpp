#include "cli/emit/emit.h"
#include "cli/html/html_report.h"
#include "cli/report/bucket_report.h"
#include "cli/report/plan_report.h"

namespace memplan {
namespace {

class BucketsCommand final : public Command {
 public:
  About about() const override {
    return {"buckets",
            "Chooses the padded shapes with the least padding, and the largest safe batch for each.",
            {"memplan buckets detr.onnx --sizes instances_train.json --resize shortest=800,longest=1333 --vram 15G",
             "memplan buckets resnet50.onnx --sizes photos/ --res 32..1024:32 --buckets 8 --vram 15G --emit ort",
             "memplan buckets bert.onnx --dim seq=8..512:8 --buckets 4 --minimize compute --vram 8G"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags;
    plan_.declare(flags);
    plan_.declareEffort(flags);
    buckets_.declare(flags);
    emit_.declare(flags);
    html_.declare(flags);
    return flags;
  }

  ExitCode run(Console& console) override {
    Job job = plan_.job();
    emit_.prepare(job, json);
    const BucketedModel bucketed = buckets_.plan(plan_, job, plan_.read(job));
    const BucketReport report{plan_.model.path, bucketed, job.inputs.batch};
    html_.write(report.text(/*colour=*/false), [&](JsonWriter& out) { writeBucketCharts(out, bucketed); });
    if (emit_.isGiven()) {
      for (const std::string& problem : report.problems()) Console::warn(problem);
      console.out = emit_.write(deploymentOf(bucketed, plan_.sizes.path, bucketed.plan));
    } else if (json) {
      JsonWriter::document(console.out, [&](JsonWriter& out) { report.write(out); });
    } else {
      console.out = report.text(console.colour);
    }
    return exitCodeOf(bucketed.plan.verdict);
  }

 private:
  PlanFlags plan_;
  BucketFlags buckets_;
  EmitFlag emit_;
  HtmlFlag html_;
};

}  // namespace

std::unique_ptr<Command> makeBucketsCommand() { return std::make_unique<BucketsCommand>(); }

}  // namespace memplan
