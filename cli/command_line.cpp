#include <fcntl.h>
#include <fmt/core.h>
#include <llvm/ADT/ScopeExit.h>
#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <csignal>
#include <cstring>

#include "cli/command.h"
#include "cli/json_writer.h"
#include "core/error.h"
#include "core/progress.h"
#include "core/protected_files.h"
#include "core/text.h"

namespace memplan {
namespace {

using Commands = std::vector<std::unique_ptr<Command>>;

std::string usageName(const Command& command) {
  return command.about().name.empty() ? "memplan" : "memplan " + command.about().name;
}

std::string helpFooter(const Command& command, const Commands& commands) {
  std::string text = "Examples:\n";
  for (const std::string& example : command.about().examples) text += "  " + example + "\n";
  if (&command == commands.front().get()) {
    text += "\nOther commands, each with its own --help:\n";
    for (const auto& other : commands) {
      if (other.get() != &command) text += fmt::format("  {:<12}{}\n", other->about().name, other->about().summary);
    }
  }
  return text + "\nExit codes: 0 fits or done, 1 does not fit, 2 bad input, 3 undecided.";
}

void declareFlag(CLI::App& app, const Flag& flag) {
  if (bool* const* toggle = std::get_if<bool*>(&flag.target)) {
    app.add_flag(flag.name, **toggle, flag.help);
    return;
  }
  const bool positional = !flag.name.starts_with('-');
  CLI::Option* option = nullptr;
  if (std::string* const* text = std::get_if<std::string*>(&flag.target)) {
    option = app.add_option(flag.name, **text, flag.help);
    // An unset variable in a script must not pass for a flag that was left out.
    option->check([](const std::string& value) { return trim(value).empty() ? "the value is empty" : ""; });
  } else {
    auto* list = std::get<std::vector<std::string>*>(flag.target);
    option = app.add_option(
        flag.name, [list](const CLI::results_t& values) { return *list = values, true; }, flag.help);
    option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (positional) option->expected(0, -1)->allow_extra_args();
  }
  option->type_name(flag.valueName);
}

[[noreturn]] void refuseExtra(const std::vector<std::string>& extras, const std::vector<std::string>& arguments,
                              const std::vector<Flag>& flags, const Command& command, const Commands& commands) {
  const auto flag = std::find_if(extras.begin(), extras.end(), [](const auto& word) { return word.starts_with('-'); });
  std::vector<std::string> known;
  if (flag != extras.end()) {
    for (const Flag& declared : flags) known.push_back(declared.name);
    const std::string name = flag->substr(0, flag->find('='));
    const std::string hint = suggestion(name, known);
    throw BadInput(fmt::format("unknown flag {}{}", quote(name),
                               hint.empty() ? fmt::format("; see {} --help", usageName(command)) : hint));
  }
  for (const auto& other : commands) known.push_back(other->about().name);
  const std::string hint = &command == commands.front().get() ? suggestion(arguments.front(), known) : "";
  if (!hint.empty()) throw BadInput(fmt::format("unknown command {}{}", quote(arguments.front()), hint));
  throw BadInput(fmt::format("unexpected argument {}; see {} --help", quote(extras.front()), usageName(command)));
}

/// Before any work. Files that other files name are protected as they are read.
void refuseOutputsOverInputs(const std::vector<Flag>& flags) {
  for (const Flag& flag : flags) {
    if (flag.isOutput || (flag.valueName != "FILE" && flag.valueName != "PATH")) continue;
    if (const auto* path = std::get_if<std::string*>(&flag.target)) protectInput(**path);
    if (const auto* paths = std::get_if<std::vector<std::string>*>(&flag.target))
      std::ranges::for_each(**paths, protectInput);
  }
  for (const Flag& flag : flags)
    if (flag.isOutput) requireUnprotected(*std::get<std::string*>(flag.target), flag.name);
}

/// The next file to be opened would take a closed stream's number, and get its text. The stand-in still fails in use.
void occupyClosedStreams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

/// False if the arguments asked for help or the version, which is then in the console.
bool parseArguments(Command& command, const Commands& commands, const std::vector<std::string>& arguments,
                    Console& console) {
  CLI::App app(command.about().summary, usageName(command));
  app.allow_extras()->footer(helpFooter(command, commands));
  app.set_version_flag("--version", "memplan " MEMPLAN_VERSION, "Print the version and exit");
  app.get_formatter()->column_width(34);
  std::vector<Flag> flags = command.flags();
  flags.push_back({"--json", "", "Print one JSON object in place of the report", &command.json});
  for (const Flag& flag : flags) declareFlag(app, flag);
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    console.out = app.help();
    return false;
  } catch (const CLI::CallForVersion& version) {
    console.out = std::string(version.what()) + "\n";
    return false;
  } catch (const CLI::ParseError& error) {
    throw BadInput(fmt::format("{}; see {} --help", printable(error.what()), usageName(command)));
  }
  std::vector<std::string> extras = app.remaining();
  std::erase(extras, "--");
  if (!extras.empty()) refuseExtra(extras, arguments, flags, command, commands);
  refuseOutputsOverInputs(flags);
  return true;
}

ExitCode reportUndecided(const Command& command, const std::string& why, Console& console) {
  Console::tell(fmt::format("memplan: undecided: {}\n", why));
  console.out.clear();
  if (command.json) {
    JsonWriter::document(console.out,
                         [&](JsonWriter& json) { json.field("verdict", "undecided").field("reason", why); });
  }
  return ExitCode::Undecided;
}

}  // namespace

int runCommandLine(const Commands& commands, const std::vector<std::string>& arguments) {
  occupyClosedStreams();
  // Only a reader of the result that has gone ends the program, and not one of the messages.
  const auto onBrokenPipe = std::signal(SIGPIPE, SIG_IGN);
  const auto named = std::find_if(commands.begin() + 1, commands.end(), [&](const auto& command) {
    return !arguments.empty() && command->about().name == arguments.front();
  });
  Command& command = named != commands.end() ? **named : *commands.front();
  const char* noColour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  Console console{.colour = ::isatty(STDOUT_FILENO) != 0 && (noColour == nullptr || *noColour == '\0') &&
                            (terminal == nullptr || std::string_view(terminal) != "dumb")};
  ExitCode code = ExitCode::Ok;
  try {
    if (parseArguments(command, commands, {arguments.begin() + (named != commands.end() ? 1 : 0), arguments.end()},
                       console)) {
      const auto clearsLine = llvm::make_scope_exit(endProgress);
      code = command.run(console);
    }
  } catch (const BadInput& error) {
    Console::tell(fmt::format("memplan: error: {}\n", error.what()));
    return static_cast<int>(ExitCode::BadInput);
  } catch (const Undecided& error) {
    code = reportUndecided(command, error.what(), console);
  } catch (const std::bad_alloc&) {
    code = reportUndecided(command, "memplan itself ran out of memory; narrow the ranges", console);
  } catch (const std::exception& error) {
    code = reportUndecided(command, fmt::format("a fault in memplan ({}); please report it", printable(error.what())),
                           console);
  }
  std::signal(SIGPIPE, onBrokenPipe);
  if (std::fwrite(console.out.data(), 1, console.out.size(), stdout) != console.out.size() ||
      std::fflush(stdout) != 0) {
    Console::tell(fmt::format("memplan: error: cannot write the result ({})\n", std::strerror(errno)));
    return static_cast<int>(ExitCode::BadInput);
  }
  return static_cast<int>(code);
}

}  // namespace memplan
