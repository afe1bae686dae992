#include <fmt/core.h>

#include <filesystem>

#include "cli/gate/project_file.h"
#include "cli/json_writer.h"
#include "cli/tracer/traced_model.h"
#include "core/atomic_file.h"
#include "core/error.h"
#include "core/text.h"
#include "cost_models/ort/ort_settings.h"
#include "measure/installed_ort.h"
#include "onnx_import/inputs/open_ranges.h"

namespace memplan {
namespace {

std::string tomlString(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text)
    quoted += c < ' ' || c == 0x7F    ? fmt::format("\\u{:04X}", c)
              : c == '"' || c == '\\' ? std::string{'\\', static_cast<char>(c)}
                                      : std::string(1, static_cast<char>(c));
  return quoted + "\"";
}

/// A common range for each dimension that needs one, cut to what the model accepts.
std::vector<Dimension> startingRanges(const SourceModel& source) {
  InputRequest request{.searchBatch = true};
  if (source.traces) request = withDefaultRanges(request, source.traces->outline());
  InputLayout layout = layOutInputs(source.graph, request);
  try {
    closeOpenRanges(source.graph, request, layout);
  } catch (const BadInput&) {
    // It says which dimensions have no range, and the layout now shows the same.
  }
  std::vector<Dimension> open;
  for (const auto& [name, size] : request.dims) open.push_back({.name = name, .values = size.values});
  for (AxisGroup& group : layout.groups) {
    if (!group.dimension.values.empty() || !group.formula.empty()) continue;
    const bool isSide = group.dimension.role == AxisRole::Height || group.dimension.role == AxisRole::Width;
    group.dimension.values = IntSet(isSide ? Interval{224, 1024} : Interval{1, 512});
    request.dims.emplace_back(group.dimension.name, AxisSize{group.dimension.values});
    open.push_back(group.dimension);
  }
  try {
    const Model model = importModel(source, request);
    const Validity validity = findValidity(model.domain, model.graph.requirements);
    for (Dimension& dimension : open)
      if (!validity.acceptsNothing)
        dimension.values = validity.accepted.dimensions[model.domain.indexOf(dimension.name, "init")].values;
  } catch (const std::runtime_error& error) {
    Console::warn(fmt::format("check will need more than the starting file gives: {}", error.what()));
  }
  return open;
}

class InitCommand final : public Command {
 public:
  About about() const override {
    return {"init",
            "Writes a starting memplan.toml for these models. It never overwrites one.",
            {"memplan init detr.onnx bert.onnx --gpu l4"}};
  }

  std::vector<Flag> flags() override {
    return {{"MODEL", "FILE", "The models", &models_},
            {"--gpu", "NAME", "The device; by default t4", &gpu_},
            {"--output", "FILE", "Where to write; by default memplan.toml", &output_, /*isOutput=*/true}};
  }

  ExitCode run(Console& console) override {
    if (models_.empty()) throw BadInput("no model is given; try memplan init model.onnx");
    std::string text = fmt::format(
        "# memplan check reads this file. A key is a long flag of memplan.\nversion = {}\n\n"
        "[device]\ngpu = {}  # see memplan gpus; or vram = \"15G\"\n\n[check]\nheadroom = \"5%\"\n",
        kProjectFileVersion, tomlString(requireDevice(gpu_).name));
    for (const std::string& path : models_) text += describeEntry(path);
    createFileAtomically(output_, text, "--output");
    if (json) {
      JsonWriter::document(console.out, [&](JsonWriter& out) { out.field("file", output_); });
    } else {
      console.out =
          fmt::format("Wrote {}. Put in the sizes that you will send, then run memplan check.\n", printable(output_));
    }
    return ExitCode::Ok;
  }

 private:
  std::string describeEntry(const std::string& path) const {
    namespace fs = std::filesystem;
    const PlanFlags flags{.model = {.path = path}};
    const SourceModel source = flags.read(flags.job());
    const fs::path relative = isModelName(path, "") ? fs::path(path)
                                                    : fs::absolute(path).lexically_normal().lexically_proximate(
                                                          fs::absolute(output_).lexically_normal().parent_path());
    std::vector<std::string> ranges;
    for (const Dimension& dimension : flags.genAi ? std::vector<Dimension>() : startingRanges(source))
      ranges.push_back(tomlString(dimension.name) + " = " + tomlString(dimension.values.toString()));
    const int minor =
        std::max(installedOrtVersion().value_or(RuntimeVersion{1, kNewestOrtMinor}).minor, kOldestOrtMinor);
    return fmt::format(
        "\n[[model]]\npath = {}\n{}\n{}# batch = 4      "
        "  # without it, the largest that fits\n"
        "# process = \"api\"  # models of one process share a CUDA context\n",
        tomlString(relative.string()),
        source.traces ? "# generate = 256  # or train = true; else one forward pass"
                      : fmt::format("runtime-version = \"1.{}\"  # of the ONNX Runtime that you deploy", minor),
        ranges.empty() ? "" : "dim = { " + join(ranges, ", ") + " }  # a guess: put in your own sizes\n");
  }

  std::vector<std::string> models_;
  std::string gpu_ = "t4";
  std::string output_ = kProjectFileName;
};

}  // namespace

std::unique_ptr<Command> makeInitCommand() { return std::make_unique<InitCommand>(); }

}  // namespace memplan
