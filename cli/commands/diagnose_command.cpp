#include <fmt/core.h>
#include <unistd.h>

#include <charconv>

#include "cli/html/html_report.h"
#include "cli/plan_flags.h"
#include "cli/report/diagnosis_report.h"
#include "core/byte_size.h"
#include "core/error.h"
#include "core/text.h"
#include "cost_models/precision.h"

namespace memplan {
namespace {

/// "0.4", "0.4s" or "400ms".
std::optional<double> parseSeconds(std::string_view text, std::string_view flag) {
  if (text.empty()) return std::nullopt;
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const std::string unit = lowercase(trim({end, text.end()}));
  if (error != std::errc() || !(number > 1e-9 && number < 1e9) || (!unit.empty() && unit != "s" && unit != "ms"))
    throw BadInput(fmt::format("{}: {} is no time; write 0.4s or 400ms", flag, quote(text)));
  return unit == "ms" ? number / 1000 : number;
}

struct LoaderFlags {
  std::string loadTime;
  std::string stepTime;
  std::string cachedLoadTime;
  std::string workers;
  std::string cores;
  std::string prefetch;
  std::string batchBytes;
  std::string batches;
  std::string ram;
  bool pinMemory = false;

  void declare(std::vector<Flag>& flags) {
    flags.insert(flags.end(),
                 {{"--load-time", "TIME", "In place of a file: what one worker takes to load a batch", &loadTime},
                  {"--step-time", "TIME", "What the GPU takes for a batch: 0.2s or 200ms", &stepTime},
                  {"--cached-load-time", "TIME", "What is left of the load once the data is decoded", &cachedLoadTime},
                  {"--workers", "N", "The DataLoader's num_workers; by default 0", &workers},
                  {"--cores", "N", "The CPU cores for this GPU", &cores},
                  {"--prefetch", "N", "Its prefetch_factor; by default 2", &prefetch},
                  {"--pin-memory", "", "It has pin_memory=True", &pinMemory},
                  {"--batch-bytes", "SIZE", "One decoded batch", &batchBytes},
                  {"--batches", "N", "The batches in an epoch", &batches},
                  {"--ram", "SIZE", "The host's memory", &ram}});
  }

  LoaderFacts parse() const {
    const auto count = [](const std::string& text, const char* flag) {
      return text.empty() ? std::nullopt : std::optional(parseCount(text, flag, limits::kDimension));
    };
    const auto size = [](const std::string& text, const char* flag) {
      return text.empty() ? std::nullopt : std::optional(parseByteSize(text, flag));
    };
    return {parseSeconds(loadTime, "--load-time"),
            parseSeconds(stepTime, "--step-time"),
            parseSeconds(cachedLoadTime, "--cached-load-time"),
            workers == "0" ? 0 : count(workers, "--workers"),
            count(cores, "--cores"),
            count(prefetch, "--prefetch"),
            size(batchBytes, "--batch-bytes"),
            count(batches, "--batches"),
            size(ram, "--ram"),
            pinMemory};
  }
};

/// The flags that were given, as a shell takes them.
void appendGivenFlags(const std::vector<Flag>& flags, std::vector<std::string>& words) {
  for (const Flag& flag : flags) {
    const auto append = [&](const std::string& value) {
      if (flag.name.starts_with("--")) words.push_back(flag.name);
      words.push_back(shellWord(value));
    };
    if (const auto* text = std::get_if<std::string*>(&flag.target); text && !(*text)->empty()) append(**text);
    if (const auto* list = std::get_if<std::vector<std::string>*>(&flag.target)) std::ranges::for_each(**list, append);
    if (const auto* given = std::get_if<bool*>(&flag.target); given && **given) words.push_back(flag.name);
  }
}

/// All that `diagnose` takes from the flags of a plan.
class SuspectModelFlags {
 public:
  void declare(std::vector<Flag>& flags) {
    const size_t first = flags.size();
    model_.declare(flags);
    flags[first] = {"--model", "FILE", "The model, to name the tensors that match a failed request", &model_.path};
    flags.push_back(precisionFlag());
    budget_.declare(flags);
  }

  bool hasModel() const { return !model_.path.empty(); }
  std::optional<int64_t> capacityBytes() const { return budget_.parse().bytes; }

  Model load() const {
    ModelFlags flags = model_;
    flags.inputs.searchBatch = flags.batch.empty();
    Model model = PlanFlags{.model = flags, .runtime = runtime_}.loadTensors();
    if (const auto precision = runtime_.parse().precision) model.graph = convertPrecision(model.graph, *precision);
    return model;
  }

  /// With no batch, so that the plan finds the largest.
  std::string planCommand(const PlanSetting& setting) {
    std::vector<Flag> flags;
    model_.declare(flags);
    std::erase_if(flags, [](const Flag& flag) { return flag.name == "--batch"; });
    flags.push_back(precisionFlag());
    budget_.declare(flags);
    std::vector<std::string> words = {"memplan"};
    appendGivenFlags(flags, words);
    if (!setting.runtime.empty()) words.push_back("--runtime " + setting.runtime);
    if (setting.trains) words.emplace_back("--train");
    if (!capacityBytes()) {
      words.push_back(setting.deviceBytes            ? fmt::format("--vram {}M", *setting.deviceBytes / kMiB)
                      : setting.runtime == "ort-cpu" ? "--vram SIZE"
                                                     : "--gpu auto");
    }
    return join(words, " ");
  }

 private:
  Flag precisionFlag() { return {"--precision", "TYPE", "The model ran in fp16 or bf16", &runtime_.precision}; }

  ModelFlags model_;
  RuntimeFlags runtime_;
  BudgetFlags budget_;
};

class DiagnoseCommand final : public Command {
 public:
  About about() const override {
    return {"diagnose",
            "Says why a real job ran out of memory, grew, or left the GPU idle.",
            {"memplan diagnose snapshot.pickle --html timeline.html", "python train.py 2>&1 | memplan diagnose",
             "memplan diagnose error.txt --model unet.onnx --res 256..8000",
             "memplan diagnose --load-time 1.2s --step-time 200ms --workers 2 --cores 8"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags = {
        {"FILE", "FILE", "A memory snapshot, a log with an error, or a watch log; else standard input", &path_}};
    suspect_.declare(flags);
    loader_.declare(flags);
    html_.declare(flags);
    return flags;
  }

  ExitCode run(Console& console) override {
    DiagnosisReport report;
    report.diagnosis = diagnoseEvidence(report);
    if (suspect_.hasModel() && report.diagnosis.planSetting) {
      report.planCommand = suspect_.planCommand(*report.diagnosis.planSetting);
    } else if (suspect_.hasModel() && !report.model) {
      Console::warn("--model is not used, since no request for a tensor failed");
    }
    html_.write(report.text(/*colour=*/false), [&](JsonWriter& out) {
      std::vector<TimelinePoint> points;
      for (const Moment& moment : report.diagnosis.timeline)
        points.push_back({moment.label, moment.allocatedBytes, moment.reservedBytes, moment.mark});
      writeTimeline(out, "Allocated beside reserved, over the job", points,
                    report.diagnosis.capacityBytes.value_or(kInfinity));
    });
    if (json) {
      JsonWriter::document(console.out, [&](JsonWriter& out) { report.write(out); });
    } else {
      console.out = report.text(console.colour);
    }
    return ExitCode::Ok;
  }

 private:
  Diagnosis diagnoseEvidence(DiagnosisReport& report) const {
    DiagnosisHints hints{suspect_.capacityBytes(), loader_.parse()};
    if (hints.loader.loadSeconds || hints.loader.stepSeconds) {
      if (!hints.loader.loadSeconds || !hints.loader.stepSeconds || !path_.empty())
        throw BadInput("give both --load-time and --step-time, and no file");
      return diagnoseLoader(hints.loader);
    }
    if (path_.empty() && ::isatty(STDIN_FILENO) != 0) Console::tell("memplan: paste the message, then press Ctrl-D\n");
    // Errors about the model name it themselves.
    bool isReadingModel = false;
    if (suspect_.hasModel()) {
      hints.identify = [&](const FailedRequest& request) {
        isReadingModel = true;
        const RequestIdentity identity = matchTensors(request, report);
        isReadingModel = false;
        return identity;
      };
    }
    const bool isStandardInput = path_.empty() || path_ == "-";
    try {
      return diagnose(bytesOfFile(isStandardInput ? "-" : path_), hints);
    } catch (const BadInput& error) {
      if (isReadingModel) throw;
      throw BadInput(fmt::format("{} {}", isStandardInput ? "standard input" : quote(path_), error.what()));
    }
  }

  RequestIdentity matchTensors(const FailedRequest& request, DiagnosisReport& report) const {
    constexpr size_t kListed = 3;
    const Model& model = report.model.emplace(suspect_.load());
    const Validity validity = findValidity(model.domain, model.graph.requirements);
    if (validity.acceptsNothing) throw BadInput("--model accepts no shape in these ranges; see memplan shapes");
    report.matched = matchRequest(model.graph, validity.accepted, {request.bytes, request.node, request.isLoading});
    std::vector<RequestMatch>& matches = report.matched.matches;
    if (matches.empty()) return RequestIdentity::Unmatched;
    matches.resize(std::min(matches.size(), kListed));
    return matches.front().kind == RequestMatch::Kind::Workspace ? RequestIdentity::Workspace
           : matches.front().kind == RequestMatch::Kind::Weight  ? RequestIdentity::Parameter
                                                                 : RequestIdentity::Activation;
  }

  std::string path_;
  SuspectModelFlags suspect_;
  LoaderFlags loader_;
  HtmlFlag html_;
};

}  // namespace

std::unique_ptr<Command> makeDiagnoseCommand() { return std::make_unique<DiagnoseCommand>(); }

}  // namespace memplan
