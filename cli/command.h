#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace memplan {

enum class ExitCode : uint8_t { Ok, DoesNotFit, BadInput, Undecided };

/// One flag of a command, as plain data: the parser, the help and files of settings all read it.
struct Flag {
  /// "--res", or "MODEL" for a positional argument.
  std::string name;
  std::string valueName;  ///< For the help: "RANGE".
  std::string help;
  /// A list takes the flag any number of times, and a bool takes no value.
  std::variant<std::string*, std::vector<std::string>*, bool*> target;
  /// It names a file to write. Any other FILE or PATH is an input, which no output may replace.
  bool isOutput = false;
};

/// Where a command writes. The result is held back until the command returns, so that an error leaves none of it.
struct Console {
  std::string out;
  bool colour = false;

  /// On standard error, at once. Where that is closed or full, the text is lost and the command goes on.
  static void tell(std::string_view text);
  /// One line on standard error, at once.
  static void warn(std::string_view message);
};

class Command {
 public:
  struct About {
    std::string name;  ///< Empty for the main command.
    std::string summary;
    std::vector<std::string> examples;
  };

  virtual ~Command() = default;

  virtual About about() const = 0;
  /// They point into this object. --json is added for every command.
  virtual std::vector<Flag> flags() = 0;
  /// Throws BadInput or Undecided.
  virtual ExitCode run(Console& console) = 0;

  bool json = false;
};

/// Every command, the main one first.
std::vector<std::unique_ptr<Command>> allCommands();

/// Parses the arguments (without the program's name), runs the one of `commands` that they name or else the first,
/// prints, and returns the exit code.
int runCommandLine(const std::vector<std::unique_ptr<Command>>& commands, const std::vector<std::string>& arguments);

}  // namespace memplan
