#include <fmt/core.h>

#include "cli/bucket_flags.h"
#include "cli/report/plan_report.h"
#include "cli/report/validation_report.h"
#include "core/atomic_file.h"
#include "core/byte_size.h"
#include "core/error.h"

namespace memplan {
namespace {

class ValidateCommand final : public Command {
 public:
  About about() const override {
    return {"validate",
            "Runs the plan's hardest shapes for real, and prints predicted beside measured memory.",
            {"memplan validate detr.onnx --res 450..1000 --gpu auto --save-profile gpu.json",
             "memplan validate bert.onnx --dim seq=1..128 --batch 4 --runtime ort-cpu",
             "memplan validate detr.onnx --res 450..1000 --vram 15G --buckets 4 --replay"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags;
    plan_.declare(flags);
    plan_.declareEffort(flags);
    buckets_.declare(flags);
    flags.insert(
        flags.end(),
        {{"--run", "SHAPE", "Run these shapes in this order, in place of the plan's own", &runs_},
         {"--ort-library", "FILE", "The libonnxruntime to open; by default that of the pip package", &library_},
         {"--region", "SIZE", "With --run: pre-size the arena with this, in place of the plan's region", &region_},
         {"--replay", "", "Make the plan's allocations on the GPU, with no ONNX Runtime", &replay_},
         {"--save-profile", "FILE", "Write the measured device, for --gpu FILE", &profile_, /*isOutput=*/true}});
    return flags;
  }

  ExitCode run(Console& console) override {
    Job job = plan_.job();
    const std::optional<NamedModule> module = plan_.namedModule(job);
    const MachineNeeds needs = needsOf(job.runtime, replay_, library_, module.has_value());
    if (!profile_.empty() && !needs.cuda) throw BadInput("--save-profile describes a GPU; drop --runtime ort-cpu");
    if (!region_.empty() && runs_.empty()) throw BadInput("--region is for runs of your own; add --run");
    const SourceModel file = module ? SourceModel() : plan_.read(job);
    machine_ = probeMachine(needs);
    // The card that it runs on chooses a module's kernels.
    if (module && job.budget.capability == 0) job.budget.capability = machine_.capability;
    const SourceModel source = module ? plan_.read(job) : file;
    if (!replay_) module_ = module;
    if (needs.ort && plan_.runtime.version.empty())
      job.runtime.version = {1, machine_.ortMinorVersion, /*isInstalled=*/true};
    work_ = {.modelPath = plan_.model.path,
             .externalFiles = source.externalFiles,
             .options = job.runtime,
             .replay = replay_,
             .budget = job.budget.bytes.value_or(kInfinity)};
    return buckets_.count.empty() ? validatePlan(source, job, console) : validateBuckets(source, job, console);
  }

 private:
  ExitCode validatePlan(const SourceModel& source, const Job& job, Console& console) {
    const PlannedModel planned = plan_.plan(job, source);
    const Plan& plan = planned.plan;
    if (!plan.runtime) return refuse("the model accepts no shape in the range", console);
    addSequence("worst shape", {plan.live.witness, plan.live.witness}, plan.fit);
    addHostileOrder(plan.verdict != Verdict::Fits && plan.failure() != nullptr ? *plan.failure() : plan.fit.order,
                    plan.fit);
    work_.overheadBytes = plan.overhead.bytes;
    return runAndReport(planned.model, *plan.runtime, plan.verdict, console);
  }

  ExitCode validateBuckets(const SourceModel& source, const Job& job, Console& console) {
    const BucketedModel bucketed = buckets_.plan(plan_, job, source);
    const BucketPlan& plan = bucketed.plan;
    const BucketBatches& together = plan.configured.together;
    if (plan.layout.buckets.empty() || !together.fits()) return refuse("no buckets fit; see memplan buckets", console);
    std::vector<Point> each;
    for (const PeakProof& live : together.answer.live) each.insert(each.end(), 2, live.witness);
    addSequence("each bucket", each, together.answer.fit);
    addHostileOrder(together.answer.fit.order, together.answer.fit);
    work_.overheadBytes = plan.overhead.bytes;
    return runAndReport(bucketed.model, *plan.configured.runtime, plan.verdict, console);
  }

  void addSequence(std::string title, std::vector<Point> points, const Fit& fit) {
    work_.sequences.push_back({std::move(title), std::move(points), fit.regionBytes, fit.reservedBytes});
  }

  void addHostileOrder(const RunOrder& order, const Fit& fit) {
    if (order.shapes.size() > 1) addSequence("hostile order", order.shapes, fit);
  }

  ExitCode runAndReport(const Model& model, const Runtime& runtime, Verdict planned, Console& console) {
    if (model.resized && !replay_)
      throw BadInput("the file fixes other sizes; export it again, and validate that file");
    if (!runs_.empty()) {
      work_.sequences.resize(1);
      work_.sequences.front().title = "as given";
      work_.sequences.front().points.clear();
      if (!region_.empty()) work_.sequences.front().regionBytes = parseByteSize(region_, "--region");
      for (const std::string& text : runs_)
        work_.sequences.front().points.push_back(parsePoint(model.domain, parseCoordinates(text, "--run"), "--run"));
    }
    work_.onRunStart = [&](const RunSequence& sequence, size_t run) {
      Console::tell(fmt::format("memplan: {}: run {} of {}, {}\n", sequence.title, run + 1, sequence.points.size(),
                                model.domain.format(sequence.points[run])));
    };
    if (module_) {
      work_.runModule = [&](const RunSequence& sequence, int64_t mostBytes) {
        return runInPython(*module_, work_.options, model.domain, sequence.points, mostBytes, machine_);
      };
    }
    const Validation validation = validate(model.graph, runtime, work_, machine_);
    if (!profile_.empty()) {
      const DeviceProfile profile = measureProfile(model.graph, runtime, work_, machine_, validation);
      writeFileAtomically(profile_, formatDeviceProfile(profile), "--save-profile");
    }
    const ValidationReport report{model.domain, machine_, work_, validation, planned};
    if (json) {
      JsonWriter::document(console.out, [&](JsonWriter& out) { report.write(out); });
    } else {
      console.out = report.text(console.colour);
    }
    return exitCodeOf(report.verdict());
  }

  ExitCode refuse(std::string_view why, Console& console) const {
    if (json) {
      JsonWriter::document(console.out, [&](JsonWriter& out) {
        out.field("verdict", nameOf(Verdict::DoesNotFit)).field("reason", why).field("device", machine_.device);
        out.array("runs", [] {});
      });
    } else {
      console.out = fmt::format("Nothing to run: {}.\n", why);
    }
    return ExitCode::DoesNotFit;
  }

  PlanFlags plan_;
  BucketFlags buckets_;
  std::vector<std::string> runs_;
  std::string region_;
  std::string library_;
  bool replay_ = false;
  std::string profile_;
  Machine machine_;
  std::optional<NamedModule> module_;  ///< To run in Python.
  ValidationRequest work_;
};

}  // namespace

std::unique_ptr<Command> makeValidateCommand() { return std::make_unique<ValidateCommand>(); }

}  // namespace memplan
