#include "cli/shared_flags.h"

#include <fmt/core.h>

#include <filesystem>

#include "core/byte_size.h"
#include "core/error.h"
#include "core/protected_files.h"
#include "core/text.h"
#include "measure/installed_ort.h"

namespace memplan {

int64_t parseCount(std::string_view text, std::string_view flag, int64_t most) {
  const int64_t count = parseInteger(text, flag);
  if (count < 1 || count > most) {
    throw BadInput(fmt::format("{}: {} is out of range; give a number from 1 to {}", flag, count, withCommas(most)));
  }
  return count;
}

void ModelFlags::declare(std::vector<Flag>& flags) {
  flags.insert(
      flags.end(),
      {{"MODEL", "FILE", "An ONNX file, a Transformers folder or Hub name, package.module:factory, or a saved trace",
        &path},
       {"--res", "RANGE", "Height and width of the images: 450..1000, or 480x640,450..1000x1000", &inputs.res},
       {"--dim", "NAME=RANGE", "A dimension: seq=1..512, seq=8..512:8, or total=past+seq", &inputs.dims},
       {"--shape", "INPUT=SHAPE", "A whole input: images=1x3x450..1000x640", &inputs.shapes},
       {"--value", "INPUT=VALUE", "An input whose value steers the graph: sr=16000", &inputs.values},
       {"--where", "CONDITION", "A constraint between dimensions: 'height*width <= 1000000'", &inputs.where},
       {"--batch", "N", "Judge batches up to N", &batch},
       {"--bound", "NAME=N", "The most that a size can be which only the data decides", &inputs.bounds},
       {"--assume", "TENSOR=TYPE", "An output of an unknown operator: 'lanes=float32[batch,4]'", &inputs.assumed},
       {"--trust-declared", "", "Take the file's own shapes for the outputs of unknown operators",
        &inputs.trustDeclared},
       {"--trust-remote-code", "", "Run the code that comes with a Transformers model", &trustsCode}});
}

std::optional<int64_t> ModelFlags::parsedBatch() const {
  return batch.empty() ? std::nullopt : std::optional(parseCount(batch, "--batch", limits::kDimension));
}

SourceModel ModelFlags::read() const {
  if (path.empty()) throw BadInput("no model is given; try memplan model.onnx --res 450..1000 --vram 15G, or --help");
  protectInput(path);
  SourceModel source = readModel(path);
  for (const auto& [weights, length] : source.externalFiles)
    protectInput(std::filesystem::path(path).parent_path() / weights);
  return source;
}

InputRequest ModelFlags::parse() const {
  InputRequest request = inputs.parse();
  request.batch = parsedBatch();
  return request;
}

Model loadModel(const SourceModel& source, const InputRequest& request) {
  Model model = importModel(source, request);
  for (const std::string& warning : model.warnings) Console::warn(warning);
  return model;
}

void RuntimeFlags::declare(std::vector<Flag>& flags) {
  flags.insert(
      flags.end(),
      {{"--runtime", "NAME", "ort-cuda (the default), ort-cpu, torch, tensorrt or ideal", &name},
       {"--runtime-version", "VERSION", "Such as 1.30; by default the one installed, else the newest", &version},
       {"--set", "KEY=VALUE", "An option of the runtime, under its own name", &settings},
       {"--tuned", "", "Plan under the recommended settings", &tuned},
       {"--precision", "TYPE", "What the model would need in fp16 or bf16, or under autocast: amp", &precision},
       {"--io-binding", "", "Inputs and outputs stay on the device", &ioBinding},
       {"--concurrency", "N", "Runs in flight at once on one loaded model", &concurrency},
       {"--workspace", "none", "Leave out cuDNN's workspace, to compare with a record that has none", &workspace},
       {"--scratch", "OP=SIZE", "The most work space that a node of a custom operator takes", &scratch}});
  torch.declare(flags);
}

RuntimeOptions RuntimeFlags::parse(bool isModule) const {
  constexpr int64_t kMostConcurrentRuns = 1024;
  RuntimeOptions options{.tuned = tuned, .ioBinding = ioBinding, .countsWorkspace = workspace.empty()};
  const std::string torchFlag = lowercase(precision) == "amp" ? "--precision amp" : torch.firstGiven();
  options.kind = !name.empty()                    ? runtimeKindNamed(name)
                 : torchFlag.empty() && !isModule ? options.kind
                                                  : RuntimeKind::Torch;
  if (isModule && options.kind != RuntimeKind::Torch)
    throw BadInput("a PyTorch model is planned for --runtime torch; for another, export it and plan that file");
  if (const std::string flag = torch.firstForModules(); !isModule && !flag.empty())
    throw BadInput(fmt::format(
        "{} needs the model's own code; name its Transformers folder or Hub name, or package.module:factory", flag));
  if (!torchFlag.empty() && options.kind != RuntimeKind::Torch)
    throw BadInput(fmt::format("{} describes a PyTorch job; drop it, or use --runtime torch", torchFlag));
  options.version = !version.empty()  ? RuntimeVersion::parse(version)
                    : options.isOrt() ? installedOrtVersion()
                                      : std::nullopt;
  if (!version.empty() && !options.version)
    throw BadInput(fmt::format("--runtime-version: {} is no version; write it as 1.30", quote(version)));
  if (!workspace.empty() && lowercase(workspace) != "none")
    throw BadInput(fmt::format("--workspace: {} is unknown; use none, or leave the flag out", quote(workspace)));
  for (const std::string& text : scratch) {
    const auto [op, size] = parseAssignment(text, "--scratch", "Lanes=64M");
    options.scratch[op] = parseByteSize(size, "--scratch");
  }
  TorchJob job = torch.parse();
  for (const std::string& text : settings) {
    auto [key, value] = parseAssignment(text, "--set", "enable_mem_pattern=0");
    options.settings.emplace_back(std::move(key), std::move(value));
  }
  if (const std::string type = lowercase(precision); type == "fp16" || type == "float16") {
    options.precision = DataType::Float16;
  } else if (type == "bf16" || type == "bfloat16") {
    options.precision = DataType::BFloat16;
  } else if (type == "amp") {
    job.autocast = true;
  } else if (type == "fp32" || type == "float32") {
    job.doublesAsFloats = true;
  } else if (!type.empty()) {
    throw BadInput(fmt::format("--precision: {} is unknown; use fp32, fp16, bf16 or amp", quote(precision)));
  }
  if (!concurrency.empty()) options.concurrency = parseCount(concurrency, "--concurrency", kMostConcurrentRuns);
  job.doublesAsFloats = job.doublesAsFloats || options.precision;
  if (options.kind == RuntimeKind::Torch) options.torch = std::move(job);
  return options;
}

}  // namespace memplan
