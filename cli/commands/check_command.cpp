#include "cli/report/check_report.h"
#include "cli/report/plan_report.h"
#include "core/atomic_file.h"

namespace memplan {
namespace {

class CheckCommand final : public Command {
 public:
  About about() const override {
    return {"check",
            "Checks that the models of memplan.toml fit their device together; a gate for CI.",
            {"memplan check", "memplan check deploy/memplan.toml --headroom 10% --junit memplan.xml",
             "memplan check --baseline plan.json --max-growth 5%"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags = {{"FILE", "FILE", "The models and their device; by default memplan.toml", &path_}};
    gate_.declare(flags);
    device_.declare(flags);
    return flags;
  }

  ExitCode run(Console& console) override {
    const GateResult result = runGate(path_, device_, gate_);
    if (!result.file.gate.junit.empty()) writeFileAtomically(result.file.gate.junit, formatJUnit(result), "--junit");
    reportToGitHub(result, describeCheck(result, /*colour=*/false));
    if (json) {
      JsonWriter::document(console.out, [&](JsonWriter& out) { writeCheck(out, result); });
    } else {
      console.out = describeCheck(result, console.colour);
    }
    return exitCodeOf(result.verdict());
  }

 private:
  std::string path_ = kProjectFileName;
  GateFlags gate_;
  BudgetFlags device_;
};

}  // namespace

std::unique_ptr<Command> makeCheckCommand() { return std::make_unique<CheckCommand>(); }

}  // namespace memplan
