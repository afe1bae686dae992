#include "measure/validate/validation.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/text.h"
#include "measure/validate/workspace.h"

namespace memplan {
namespace {

std::vector<SizedRun> sizedRunsOf(const Runtime& runtime, const RunSequence& sequence) {
  const ProgramSizer& sizer = runtime.sizer();
  std::vector<SizedRun> runs;
  runs.reserve(sequence.points.size());
  for (const Point& point : sequence.points) runs.push_back(sizer.at(point));
  return runs;
}

/// Fills in the predictions of `checked`, and returns the variant that fails or else reserves most.
size_t predictRuns(std::vector<CheckedRun>& checked, const std::vector<SizedRun>& runs, const Runtime& runtime,
                   ProcessSetup setup) {
  checked.assign(runs.size(), {.predictedLowBytes = kInfinity});
  std::pair<int64_t, size_t> worst;
  for (setup.variant = 0; setup.variant < runtime.facts().variants.size(); ++setup.variant) {
    const std::unique_ptr<Process> process = runtime.start(setup);
    for (size_t i = 0; i < runs.size(); ++i) {
      const RunOutcome outcome = process->run(runs[i]);
      checked[i].point = runs[i].point;
      checked[i].predictedBytes = std::max(checked[i].predictedBytes, outcome.reservedBytes);
      checked[i].predictedLowBytes = std::min(checked[i].predictedLowBytes, outcome.reservedBytes);
      checked[i].predictedToFail = checked[i].predictedToFail || outcome.oom;
      const int64_t cost = outcome.oom ? kInfinity : outcome.peakReservedBytes;
      if (cost > worst.first) worst = {cost, setup.variant};
    }
  }
  return worst.second;
}

int64_t lessBytes(int64_t bytes, int64_t taken) {
  return bytes == kInfinity ? kInfinity : std::max<int64_t>(bytes - taken, 0);
}

CheckedRun::Verdict verdictOf(const Reading& reading, const CheckedRun& run, int64_t allocatorAllowance) {
  using Verdict = CheckedRun::Verdict;
  if (reading.result == Reading::Result::OutOfMemory) return Verdict::OutOfMemory;
  if (reading.result == Reading::Result::Crashed) return Verdict::Crashed;
  if (reading.result == Reading::Result::Error) return Verdict::Error;
  const bool isOver = run.deviceBytes > run.allowedBytes || run.measuredBytes > allocatorAllowance;
  return isOver ? Verdict::OverPlan : Verdict::WithinPlan;
}

OrtTrialSetup ortTrialOf(const Graph& graph, const Runtime& runtime, const ValidationRequest& request,
                         const Machine& machine, const RunSequence& sequence, Filler filler) {
  OrtTrialSetup setup{.library = machine.ortLibrary,
                      .session = {.modelPath = request.modelPath,
                                  .settings = parseOrtSettings(request.options),
                                  .ioBinding = request.options.ioBinding},
                      .externalFiles = request.externalFiles,
                      .concurrency = request.options.concurrency,
                      .budget = request.budget,
                      .regionBytes = sequence.regionBytes,
                      .hostWeightBytes = runtime.program().weightBytes()};
  for (const TensorId output : graph.main.outputs) setup.session.outputs.push_back(graph.tensors[output].name);
  for (const Point& point : sequence.points) setup.runs.push_back(feedsAt(graph, point, filler));
  return setup;
}

class Validator {
 public:
  Validator(const Graph& graph, const Runtime& planned, const ValidationRequest& request, const Machine& machine)
      : graph_(graph), runtime_(planned), request_(request), machine_(machine) {
    if (request.replay || request.runModule) return;
    if (planned.facts().version->minor != machine.ortMinorVersion)
      note("The plan is for version {}, but the runs were made with {}.", planned.facts().version->toString(),
           machine.ortVersion);
    const std::vector<std::string> absent = absentWeightFiles(request.modelPath, request.externalFiles);
    if (!absent.empty())
      note("Zeros stand in for the weights of {}{}, which {} absent.", quote(absent.front()),
           absent.size() > 1 ? fmt::format(" and {} more files", absent.size() - 1) : "",
           absent.size() > 1 ? "are" : "is");
  }

  Validation run() && {
    for (const RunSequence& sequence : request_.sequences) {
      const auto onRunStart = [&](size_t run) { request_.onRunStart(sequence, run); };
      const Trial trial = request_.replay      ? replay(sequence, onRunStart)
                          : request_.runModule ? runModule(sequence)
                                               : runOnOrt(sequence, onRunStart);
      result_.runs.push_back(checkTrial(trial, sequence, runtime_, request_));
    }
    return std::move(result_);
  }

 private:
  template <typename... Arguments>
  void note(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    result_.notes.push_back(fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  /// PyTorch's cache takes all the room that it finds, so it gets only what the plan says that it needs.
  Trial runModule(const RunSequence& sequence) const {
    return request_.runModule(sequence,
                              std::min(saturatingAdd(sequence.plannedBytes, request_.overheadBytes), request_.budget));
  }

  Trial runOnOrt(const RunSequence& sequence, const OnRunStart& onRunStart) {
    const auto attempt = [&](Filler filler) {
      return runOrtTrial(ortTrialOf(graph_, runtime_, request_, machine_, sequence, filler), onRunStart);
    };
    const auto endsInError = [](const Trial& trial) { return trial.readings.back().result == Reading::Result::Error; };
    Trial trial = attempt(filler_);
    if (!endsInError(trial) || trial.readings.size() == 1 || filler_ == Filler::Ones) return trial;
    Trial second = attempt(Filler::Ones);
    if (endsInError(second)) return trial;
    filler_ = Filler::Ones;
    note("The model rejects zeros, so its integer inputs hold ones.");
    return second;
  }

  Trial replay(const RunSequence& sequence, const OnRunStart& onRunStart) const {
    const std::vector<SizedRun> runs = sizedRunsOf(runtime_, sequence);
    ProcessSetup setup{.capacity = lessBytes(request_.budget, request_.overheadBytes),
                       .regionBytes = sequence.regionBytes};
    std::vector<CheckedRun> unused;
    setup.variant = predictRuns(unused, runs, runtime_, setup);
    return runReplayTrial(*runtime_.start(setup), runs, request_.budget, onRunStart);
  }

  const Graph& graph_;
  const Runtime& runtime_;
  const ValidationRequest& request_;
  const Machine& machine_;
  Filler filler_ = Filler::Zeros;
  Validation result_;
};

}  // namespace

MachineNeeds needsOf(const RuntimeOptions& options, bool replay, const std::string& ortLibrary, bool isModule) {
  const bool isCpu = options.runsOnHost();
  if (replay && isCpu) throw BadInput("--replay allocates on a GPU; leave it out to validate --runtime ort-cpu");
  const TorchJob& job = options.torch;
  if (isModule && !replay &&
      (job.sharding != TorchJob::Sharding::None || job.concatenates || !job.droppedOutputs.empty()))
    throw BadInput(
        "validate runs one process that keeps whole outputs; for --ddp, --fsdp, --concat-outputs or --drop-output, use "
        "--replay");
  if (replay || isModule) return {.ort = false};
  if (options.genAi) throw BadInput("validate does not run GenAI; --replay makes the plan's allocations on the GPU");
  if (!options.isOrt())
    throw BadInput(
        fmt::format("validate runs an ONNX file under ort-cuda and ort-cpu, and a PyTorch model from its code; for "
                    "--runtime {}, --replay makes the plan's "
                    "allocations on the GPU",
                    nameOf(options.kind)));
  if (options.precision)
    throw BadInput("--precision plans a model that does not exist yet; convert it and validate that, or use --replay");
  if (!parseOrtSettings(options).memoryReuse)
    throw BadInput("--set enable_mem_reuse: ONNX Runtime's C API cannot turn it off; leave it out, or use --replay");
  return {.cuda = !isCpu, .ortLibrary = ortLibrary};
}

std::vector<CheckedRun> checkTrial(const Trial& trial, const RunSequence& sequence, const Runtime& runtime,
                                   const ValidationRequest& request) {
  // An arena backs off where memory ends, so the prediction needs the room that it really had.
  const Reading& loaded = trial.readings.front();
  const int64_t capacity = request.replay
                               ? lessBytes(request.budget, request.overheadBytes)
                               : lessBytes(loaded.availableBytes, loaded.deviceBytes - loaded.allocatorBytes);
  std::vector<CheckedRun> checked;
  predictRuns(checked, sizedRunsOf(runtime, sequence), runtime,
              {.capacity = capacity, .regionBytes = sequence.regionBytes});

  const bool didLoad = loaded.result == Reading::Result::Held;
  checked.resize(std::min(checked.size(), didLoad ? trial.readings.size() - 1 : 1));
  for (size_t i = 0; i < checked.size(); ++i) {
    CheckedRun& run = checked[i];
    const Reading& reading = didLoad ? trial.readings[i + 1] : loaded;
    // An arena that finds more room than the plan left it may use that room.
    const bool hadMoreRoom = request.budget != kInfinity && !request.replay;
    const int64_t reserved = hadMoreRoom ? std::max(sequence.plannedBytes, run.predictedBytes) : sequence.plannedBytes;
    const int64_t allowance = saturatingAdd(reserved, request.overheadBytes);
    run.measuredBytes = reading.allocatorBytes;
    run.deviceBytes = reading.deviceBytes;
    // On the host, the process also holds the runtime's own code, which no plan counts.
    run.allowedBytes = request.options.runsOnHost() ? request.budget : std::min(allowance, request.budget);
    run.verdict = verdictOf(reading, run, allowance);
    if (run.measuredBytes > allowance) run.allowedBytes = std::min(allowance, run.allowedBytes);
    run.error = (didLoad ? "" : "while loading: ") + reading.error.str();
  }
  return checked;
}

Validation validate(const Graph& graph, const Runtime& planned, const ValidationRequest& request,
                    const Machine& machine) {
  return Validator(graph, planned, request, machine).run();
}

DeviceProfile measureProfile(const Graph& graph, const Runtime& planned, const ValidationRequest& request,
                             const Machine& machine, const Validation& validation) {
  DeviceProfile profile{.device = machine.device, .capacityBytes = machine.totalBytes};
  if (request.replay) return profile;  // It loads neither cuBLAS nor cuDNN, so its context is too small.
  profile.runtime = request.runModule ? "PyTorch" : "ONNX Runtime " + machine.ortVersion;
  profile.model = request.modelPath.substr(request.modelPath.rfind('/') + 1);
  for (const std::vector<CheckedRun>& runs : validation.runs) {
    for (const CheckedRun& run : runs) {
      const bool completed =
          run.verdict == CheckedRun::Verdict::WithinPlan || run.verdict == CheckedRun::Verdict::OverPlan;
      if (completed && (request.runModule || machine.ortMinorVersion >= kFirstOrtMinorWithStatistics))
        profile.contextBytes = std::max(profile.contextBytes.value_or(0), run.deviceBytes - run.measuredBytes);
    }
  }
  if (!planned.program().workspaces.empty() && request.options.concurrency == 1 && !request.runModule) {
    const RunSequence& first = request.sequences.front();
    profile.workspaceBytes = measureWorkspace(ortTrialOf(graph, planned, request, machine, first, Filler::Zeros),
                                              planned.sizer().at(first.points.front()));
  }
  return profile;
}

}  // namespace memplan
