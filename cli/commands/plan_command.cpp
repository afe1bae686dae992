#include "cli/emit/emit.h"
#include "cli/html/html_report.h"
#include "cli/report/plan_report.h"
#include "core/atomic_file.h"
#include "core/error.h"

namespace memplan {
namespace {

class PlanCommand final : public Command {
 public:
  About about() const override {
    return {"",
            "Says whether a model fits a GPU at every input size in a range, and finds the largest safe batch.",
            {"memplan detr.onnx --res 450..1000 --vram 15G",
             "memplan Qwen/Qwen3-8B --generate 1024 --dim seq=1..8192 --gpu l40s",
             "memplan bert.onnx --dim seq=1..512 --batch 32 --vram 8G --json",
             "memplan detr.onnx --res 450..1333 --where 'height*width <= 1066400' --vram 15G --tuned"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags;
    plan_.declare(flags);
    plan_.declareEffort(flags);
    flags.push_back(
        {"--certificate", "FILE", "Write the proof of the live peak as SMT-LIB", &certificate_, /*isOutput=*/true});
    flags.push_back({"--save-trace", "FILE", "Write a PyTorch model's trace, which plans without PyTorch", &trace_,
                     /*isOutput=*/true});
    flags.push_back({"--report", "FILE", "Also write the text report, as beside --json", &report_, /*isOutput=*/true});
    emit_.declare(flags);
    html_.declare(flags);
    return flags;
  }

  ExitCode run(Console& console) override {
    Job job = plan_.job();
    if (!trace_.empty() && !isModule(kindOfModel(job.modelPath)))
      throw BadInput("--save-trace is for a PyTorch model; an ONNX file needs no PyTorch as it is");
    emit_.prepare(job, json);
    emit_.fillGaps(job, plan_.sizes);
    const PlannedModel planned =
        plan_.plan(job, plan_.read(job), {.advice = !emit_.isGiven(), .certificate = !certificate_.empty()});
    const Plan& plan = planned.plan;
    if (!plan.certificate.empty()) writeFileAtomically(certificate_, plan.certificate, "--certificate");
    if (!trace_.empty()) writeFileAtomically(trace_, plan_.formatTraceFile(planned.model), "--save-trace");
    const std::string text = describePlan(planned.model, plan, /*colour=*/false);
    if (!report_.empty()) writeFileAtomically(report_, text, "--report");
    html_.write(text, [&](JsonWriter& out) {
      if (plan.runtime) writePlanCharts(out, planned);
    });
    if (emit_.isGiven()) {
      console.out = emit_.write(deploymentOf(planned, plan_.sizes.path, plan));
    } else if (json) {
      JsonWriter::document(console.out, [&](JsonWriter& out) { writePlan(out, job.modelPath, planned.model, plan); });
    } else {
      console.out = describePlan(planned.model, plan, console.colour);
    }
    return exitCodeOf(plan.verdict);
  }

 private:
  PlanFlags plan_;
  EmitFlag emit_;
  HtmlFlag html_;
  std::string certificate_;
  std::string trace_;
  std::string report_;
};

}  // namespace

std::unique_ptr<Command> makePlanCommand() { return std::make_unique<PlanCommand>(); }

}  // namespace memplan
