#include <fmt/core.h>

#include "cli/report/check_report.h"
#include "cli/report/plan_report.h"
#include "core/atomic_file.h"
#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

class CheckCommand final : public Command {
 public:
  About about() const override {
    return {
        "check",
        "Checks that the models of memplan.toml, or of a Triton repository, fit their device together; a gate for CI.",
        {"memplan check", "memplan check deploy/memplan.toml --headroom 10% --junit memplan.xml",
         "memplan check --baseline plan.json --max-growth 5%", "memplan check model_repository --gpu t4"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags = {{"FILE", "FILE", "memplan.toml (the default), or a Triton model repository", &path_}};
    overrides_.gate.declare(flags);
    overrides_.device.declare(flags);
    overrides_.triton.declare(flags);
    flags.push_back({"--emit", "ort", "Print each ONNX Runtime session's settings in place of the report", &emit_});
    return flags;
  }

  ExitCode run(Console& console) override {
    if (!emit_.empty() && lowercase(emit_) != "ort")
      throw BadInput(
          fmt::format("--emit: check writes only ort, not {}; plan one model for other formats", quote(emit_)));
    if (!emit_.empty() && json) throw BadInput("--emit and --json both replace the report; give one of them");
    const GateResult result = runGate(path_, overrides_);
    if (!emit_.empty() && !result.file.triton.repository.empty())
      throw BadInput("--emit: Triton opens its sessions itself; plan one model with --emit triton for its config");
    if (!result.file.gate.junit.empty()) writeFileAtomically(result.file.gate.junit, formatJUnit(result), "--junit");
    reportToGitHub(result, describeCheck(result, /*colour=*/false));
    if (!emit_.empty() && result.verdict() != Verdict::Fits) {
      Console::warn("no config is written, since the check does not pass; leave out --emit for the report");
    } else if (!emit_.empty()) {
      console.out = formatOrtConfig(result);
    } else if (json) {
      JsonWriter::document(console.out, [&](JsonWriter& out) { writeCheck(out, result); });
    } else {
      console.out = describeCheck(result, console.colour);
    }
    return exitCodeOf(result.verdict());
  }

 private:
  std::string path_ = kProjectFileName;
  std::string emit_;
  ProjectFile overrides_;
};

}  // namespace

std::unique_ptr<Command> makeCheckCommand() { return std::make_unique<CheckCommand>(); }

}  // namespace memplan
