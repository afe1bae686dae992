#include "cli/command.h"

#include <fmt/core.h>

#include <cstdio>

#include "core/progress.h"

namespace memplan {

// Each is defined in its own file of commands/.
std::unique_ptr<Command> makePlanCommand();
std::unique_ptr<Command> makeShapesCommand();
std::unique_ptr<Command> makeSimulateCommand();
std::unique_ptr<Command> makeBucketsCommand();
std::unique_ptr<Command> makeValidateCommand();
std::unique_ptr<Command> makeDiagnoseCommand();
std::unique_ptr<Command> makeGpusCommand();
std::unique_ptr<Command> makeCheckCommand();
std::unique_ptr<Command> makeInitCommand();
std::unique_ptr<Command> makeCompletionCommand();

std::vector<std::unique_ptr<Command>> allCommands() {
  std::vector<std::unique_ptr<Command>> commands;
  commands.push_back(makePlanCommand());
  commands.push_back(makeShapesCommand());
  commands.push_back(makeSimulateCommand());
  commands.push_back(makeBucketsCommand());
  commands.push_back(makeValidateCommand());
  commands.push_back(makeCheckCommand());
  commands.push_back(makeInitCommand());
  commands.push_back(makeDiagnoseCommand());
  commands.push_back(makeGpusCommand());
  commands.push_back(makeCompletionCommand());
  return commands;
}

void Console::tell(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void Console::warn(std::string_view message) {
  endProgress();
  Console::tell(fmt::format("memplan: warning: {}\n", message));
}

}  // namespace memplan
