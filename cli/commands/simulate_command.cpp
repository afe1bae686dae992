#include <fmt/core.h>

#include "cli/allocator_trace.h"
#include "cli/html/html_report.h"
#include "cli/plan_flags.h"
#include "cli/report/model_report.h"
#include "cli/report/simulation_report.h"
#include "cli/report/text_layout.h"
#include "core/byte_size.h"
#include "core/error.h"

namespace memplan {
namespace {

/// Of a generation. Each takes about a megabyte for a model of 32 layers.
constexpr int64_t kMostSimulatedSteps = 2048;

class SimulateCommand final : public Command {
 public:
  About about() const override {
    return {"simulate",
            "Replays a sequence of input shapes, and prints live and reserved memory run by run.",
            {"memplan simulate detr.onnx --run batch=4,height=480,width=640 --run batch=4,height=1000,width=1000",
             "memplan simulate detr.onnx --sizes instances_val.json --resize shortest=800,longest=1333 --batch 4"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags;
    plan_.declare(flags);
    flags.push_back(
        {"--run", "SHAPE", "One run, such as batch=2,height=450,width=610; repeat it for a sequence", &runs_});
    flags.push_back({"--region", "SIZE", "Pre-size the arena with one region of this size", &region_});
    flags.push_back({"--events", "", "Also list each request and release of the first run", &events_});
    flags.push_back(
        {"--trace", "FILE", "In place of a model: requests to replay through PyTorch's allocator", &trace_});
    html_.declare(flags);
    return flags;
  }

  ExitCode run(Console& console) override {
    plan_.model.inputs.points = runs_;
    Job job = plan_.job();
    job.runtime.torch.mostReplayedSteps = kMostSimulatedSteps;
    if (!trace_.empty()) {
      if (!plan_.model.path.empty() || !runs_.empty() || !html_.path.empty() ||
          (!plan_.runtime.name.empty() && job.runtime.kind != RuntimeKind::Torch))
        throw BadInput(
            "--trace replays PyTorch's allocator alone; drop the model, --run, --html and any other --runtime");
      return replayAllocatorTrace(trace_, job.runtime, job.budget.bytes, json, console);
    }
    const auto region = region_.empty() ? std::nullopt : std::optional(parseByteSize(region_, "--region"));
    if (!runs_.empty() && !plan_.sizes.path.empty())
      throw BadInput("--run and --sizes both give the runs; give one of them");
    const SizedModel sized = plan_.loadAsGiven(job, plan_.read(job), SizesFlags::Sides::OfTheData);
    const Model& model = sized.model;
    std::vector<Point> shapes = sized.sizes ? batchesInOrder(sized, job.inputs.batch) : runsOf(model, job.inputs);
    if (model.graph.rejectsEverything()) return reportRejection(model, shapes.front(), console);
    const auto runtime = loadRuntime(model.graph, job.runtime, job.budget.capability);
    SimulationReport report{.model = model,
                            .runtime = *runtime,
                            .budget = job.budget,
                            .listsEvents = events_,
                            .listsOnlyJumps = sized.sizes.has_value()};
    for (size_t i = 0; i < shapes.size(); ++i) {
      report.rejection = findRejection(model.graph.requirements, shapes[i]);
      if (report.rejection == nullptr) continue;
      report.rejectedShape = shapes[i];
      shapes.resize(i);
    }
    report.simulation = simulate(*runtime, shapes, capacityOf(*runtime, job.budget), region);
    html_.write(report.text(/*colour=*/false),
                [&](JsonWriter& out) { writeSimulationCharts(out, sized, *runtime, report.simulation, job.budget); });
    if (json) {
      JsonWriter::document(console.out, [&](JsonWriter& out) { report.write(out); });
    } else {
      console.out = report.text(console.colour);
    }
    return report.fits() ? ExitCode::Ok : ExitCode::DoesNotFit;
  }

 private:
  /// Without --run there is one, if the other flags leave one shape.
  static std::vector<Point> runsOf(const Model& model, const InputRequest& inputs) {
    std::vector<Point> shapes;
    for (const Named<int64_t>& run : inputs.points.empty() ? std::vector<Named<int64_t>>(1) : inputs.points)
      shapes.push_back(parsePoint(model.domain, run, "--run", inputs.batch.value_or(1)));
    return shapes;
  }

  ExitCode reportRejection(const Model& model, const Point& shape, Console& console) const {
    const Requirement& cause = *findRejection(model.graph.requirements, shape);
    if (json) {
      JsonWriter::document(console.out, [&](JsonWriter& out) {
        out.field("verdict", nameOf(Verdict::DoesNotFit)).field("fails_at", cause.node);
        out.field("weights_bytes", nullptr).array("runs", [] {});
      });
    } else {
      console.out = fmt::format("{}: {}.\n", styled("Rejected", Tone::Bad, console.colour),
                                describeRejection(model.domain, cause, shape));
    }
    return ExitCode::DoesNotFit;
  }

  PlanFlags plan_;
  std::vector<std::string> runs_;
  std::string region_;
  std::string trace_;
  bool events_ = false;
  HtmlFlag html_;
};

}  // namespace

std::unique_ptr<Command> makeSimulateCommand() { return std::make_unique<SimulateCommand>(); }

}  // namespace memplan
