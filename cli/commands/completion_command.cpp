#include <fmt/core.h>

#include "cli/command.h"
#include "cli/json_writer.h"
#include "core/error.h"
#include "core/text.h"
#include "job/device_table.h"

namespace memplan {
namespace {

std::string flagWords(Command& command) {
  std::vector<std::string> words = {"--help", "--json"};
  for (const Flag& flag : command.flags())
    if (flag.name.starts_with('-')) words.push_back(flag.name);
  return join(words, " ");
}

std::string deviceWords() {
  std::string words = "auto";
  for (const Device& device : listedDevices()) words += " " + device.name;
  return words;
}

constexpr std::string_view kRuntimeWords = "ort-cuda ort-cpu torch tensorrt ideal";

std::string bashCompletion() {
  std::string cases;
  std::string names;
  const auto commands = allCommands();
  for (size_t i = 1; i < commands.size(); ++i) {
    cases += fmt::format("    {}) words='{}' ;;\n", commands[i]->about().name, flagWords(*commands[i]));
    names += commands[i]->about().name + " ";
  }
  return fmt::format(R"(_memplan() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} words
  case ${{COMP_WORDS[1]}} in
{}    *) words='{} --version' ;;
  esac
  [[ $current == -* ]] || words=
  ((COMP_CWORD > 1)) || words="$words {}"
  case ${{COMP_WORDS[COMP_CWORD - 1]}} in
    --gpu) words='{}' ;;
    --runtime) words='{}' ;;
  esac
  # shellcheck disable=SC2207
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -o default -F _memplan memplan
)",
                     cases, flagWords(*commands.front()), names, deviceWords(), kRuntimeWords);
}

std::string fishCompletion() {
  std::string script = fmt::format("complete -c memplan -l gpu -r -a '{}'\ncomplete -c memplan -l runtime -x -a '{}'\n",
                                   deviceWords(), kRuntimeWords);
  const auto commands = allCommands();
  std::string names;
  for (const auto& command : commands) names += command->about().name.empty() ? "" : " " + command->about().name;
  script += fmt::format("complete -c memplan -n __fish_use_subcommand -a '{}'\n", trim(names));
  for (const auto& command : commands) {
    const std::string name = command->about().name;
    const std::string when =
        name.empty() ? "not __fish_seen_subcommand_from" + names : "__fish_seen_subcommand_from " + name;
    const std::string words = flagWords(*command);
    for (const std::string_view word : split(words, ' '))
      script += fmt::format("complete -c memplan -n '{}' -l {}\n", when, word.substr(2));
  }
  return script;
}

class CompletionCommand final : public Command {
 public:
  About about() const override {
    return {"completion",
            "Prints a completion script for bash, zsh or fish.",
            {"source <(memplan completion bash)", "memplan completion fish > ~/.config/fish/completions/memplan.fish"}};
  }

  std::vector<Flag> flags() override { return {{"SHELL", "NAME", "bash, zsh or fish", &shell_}}; }

  ExitCode run(Console& console) override {
    if (shell_ != "bash" && shell_ != "zsh" && shell_ != "fish") throw BadInput("name the shell: bash, zsh or fish");
    const std::string prelude =
        shell_ == "zsh" ? "autoload -U +X compinit bashcompinit && compinit && bashcompinit\n" : "";
    const std::string script = shell_ == "fish" ? fishCompletion() : prelude + bashCompletion();
    if (json) {
      JsonWriter::document(console.out, [&](JsonWriter& out) { out.field("script", script); });
    } else {
      console.out = script;
    }
    return ExitCode::Ok;
  }

 private:
  std::string shell_;
};

}  // namespace

std::unique_ptr<Command> makeCompletionCommand() { return std::make_unique<CompletionCommand>(); }

}  // namespace memplan
