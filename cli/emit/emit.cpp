#include "cli/emit/emit.h"

#include <fmt/core.h>

#include "cli/emit/formats.h"
#include "cli/emit/triton_batch.h"
#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

struct ConfigFormat {
  std::string_view name;
  std::string (*write)(const Deployment&, ConfigNotes&);
  std::string_view runtimes;  ///< The --runtime names that model its consumer; empty for any.
  bool printsTunedSettings = false;
  bool hasComments = false;
  bool configuresTraining = false;
  bool spansRanges = false;

  bool suits(RuntimeKind runtime) const {
    return runtimes.empty() || std::ranges::count(split(runtimes, ' '), nameOf(runtime)) > 0;
  }
};

constexpr ConfigFormat kConfigFormats[] = {
    {.name = "trtexec", .write = writeTrtexecCommand, .runtimes = "tensorrt", .spansRanges = true},
    {.name = "polygraphy", .write = writePolygraphyCommand, .runtimes = "tensorrt", .spansRanges = true},
    {.name = "ort", .write = writeOrtConfig, .runtimes = "ort-cuda ort-cpu", .printsTunedSettings = true},
    {.name = "ort-tensorrt", .write = writeOrtTensorRtConfig, .runtimes = "tensorrt", .spansRanges = true},
    {.name = "triton", .write = writeTritonConfig, .runtimes = "ort-cuda ort-cpu tensorrt", .hasComments = true},
    {.name = "torch", .write = writeTorchConfig, .runtimes = "torch", .printsTunedSettings = true},
    {"huggingface", writeHuggingFaceConfig, ""},
    {.name = "kohya", .write = writeKohyaConfig, .runtimes = "torch", .hasComments = true, .configuresTraining = true},
    {.name = "lhotse", .write = writeLhotseConfig, .runtimes = "torch", .configuresTraining = true},
    {.name = "nemo", .write = writeNemoConfig, .runtimes = "torch", .hasComments = true, .configuresTraining = true},
    {"csv", writeCsvConfig, ""},
};

std::vector<std::string> configFormatNames() {
  std::vector<std::string> names;
  for (const ConfigFormat& format : kConfigFormats) names.emplace_back(format.name);
  return names;
}

const ConfigFormat& findConfigFormat(const std::string& name) {
  for (const ConfigFormat& format : kConfigFormats)
    if (format.name == lowercase(name)) return format;
  throw BadInput(fmt::format("--emit: {} is unknown; use one of {}{}", quote(name), join(configFormatNames(), ", "),
                             suggestion(name, configFormatNames())));
}

ConfigNotes notesOnPlan(const ConfigFormat& format, const Deployment& deployment) {
  const RuntimeOptions& options = deployment.options;
  ConfigNotes notes;
  if (format.configuresTraining && !options.torch.train) {
    notes.emplace_back(
        "This configures training, but the plan is for inference and counts no gradients or optimiser state; add "
        "--train.");
  } else if (!format.suits(options.kind)) {
    notes.push_back(fmt::format(
        "The batch sizes were planned for --runtime {}; this format's consumer is modelled by --runtime {}.",
        nameOf(options.kind), split(format.runtimes, ' ').front()));
  }
  if (!format.printsTunedSettings && format.name != "triton" && !deployment.runtime->facts().settings.empty())
    notes.emplace_back("The plan rests on runtime settings that this format does not carry; --json lists them.");
  if (options.precision)
    notes.push_back(fmt::format("The plan is for the model converted to {}.", nameOf(*options.precision)));
  if (deployment.isBuckets)
    notes.emplace_back("Pad each batch to the whole shape of its bucket; other shapes were not planned.");
  return notes;
}

/// True if that adds any size.
bool widenToWholeRanges(InputRequest& inputs) {
  bool isWider = inputs.res.boxes.size() > 1;
  const auto widen = [&](IntSet& values) {
    if (values.intervals().size() < 2) return;
    values = IntSet(values.hull());
    isWider = true;
  };
  if (!inputs.res.boxes.empty()) {
    Resolutions::Sides sides = inputs.res.hull();
    widen(sides.heights);
    widen(sides.widths);
    inputs.res.boxes = {sides};
  }
  for (auto& [name, size] : inputs.dims) widen(size.values);
  for (auto& [name, shape] : inputs.shapes) std::ranges::for_each(shape, widen);
  for (auto& [name, value] : inputs.values) widen(value.range);
  return isWider;
}

}  // namespace

void EmitFlag::declare(std::vector<Flag>& flags) {
  flags.push_back(
      {"--emit", "FORMAT", "Print a config in place of the report: " + join(configFormatNames(), ", "), &name});
}

void EmitFlag::prepare(Job& job, bool json) const {
  if (!isGiven()) return;
  const ConfigFormat& format = findConfigFormat(name);
  if (json) throw BadInput("--emit and --json both replace the report; give one of them");
  if (job.runtime.genAi) throw BadInput("--emit writes nothing that GenAI reads; leave it out");
  if (format.printsTunedSettings && format.suits(job.runtime.kind)) job.runtime.tuned = true;
  if (format.write == writeTritonConfig) adaptToTriton(job);
}

void EmitFlag::fillGaps(Job& job, SizesFlags& sizes) const {
  if (!isGiven()) return;
  const ConfigFormat& format = findConfigFormat(name);
  const bool servesEngine = format.write == writeTritonConfig && job.runtime.kind == RuntimeKind::TensorRt;
  if (!format.spansRanges && !servesEngine) return;
  const bool isWider = widenToWholeRanges(job.inputs);
  // The steps that samples are padded to are gone, so their own sizes no longer bound a batch.
  sizes.narrowing = isWider ? SizesFlags::Narrowing::None : SizesFlags::Narrowing::ToTheirSpan;
  if (isWider)
    Console::tell("memplan: note: A profile has no gaps, so the sizes between those given are planned too.\n");
}

std::string EmitFlag::write(const Deployment& deployment) const {
  const ConfigFormat& format = findConfigFormat(name);
  if (deployment.profiles.empty()) {
    Console::warn("no config is written, since the plan does not say that it fits; leave out --emit for the report");
    return "";
  }
  ConfigNotes notes = notesOnPlan(format, deployment);
  std::string config;
  try {
    config = format.write(deployment, notes);
  } catch (const BadInput& refusal) {
    throw BadInput(fmt::format("--emit {}: {}", format.name, refusal.what()));
  }
  std::string comments;
  for (const std::string& note : notes) {
    if (format.hasComments) {
      comments += fmt::format("# {}\n", printable(note));
    } else {
      Console::tell(fmt::format("memplan: note: {}\n", printable(note)));
    }
  }
  return comments + config;
}

}  // namespace memplan
