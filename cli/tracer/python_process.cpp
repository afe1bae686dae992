#include "cli/tracer/python_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <utility>

#include "core/error.h"
#include "core/progress.h"
#include "core/text.h"

namespace memplan {
namespace {

constexpr const char* kParentSocket = "MEMPLAN_TRACER_SOCKET";
constexpr int kChildSocket = 3;
// The current folder leaves the path, since a model's folder may hold code that must not run.
constexpr const char* kStartTracer = R"(
import importlib.util, sys
sys.path[:] = sys.argv[1:] + [folder for folder in sys.path if folder]
if sys.version_info < (3, 10) or not importlib.util.find_spec("memplan"):
    sys.exit(90)
from memplan._tracer.server import main
main(3)
)";
constexpr int kLacksPackage = 90;

/// The folder with the package that this program came with: in a checkout, or in the wheel. Else empty.
std::string packageFolder() {
  std::error_code unknown;
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path();
  for (const char* relative : {"../python", "../../.."})
    if (std::filesystem::exists(folder / relative / "memplan/_tracer/server.py", unknown))
      return (folder / relative).lexically_normal();
  return "";
}

std::string pythonProgram() {
  const char* chosen = std::getenv("MEMPLAN_PYTHON");
  return chosen != nullptr && *chosen != '\0' ? chosen : "python3";
}

[[noreturn]] void failToStart(std::string_view why) {
  throw BadInput(fmt::format(
      "a PyTorch model is traced in Python 3.10 or later, and {} {}; run pip install 'memplan[transformers]', or name "
      "another Python in MEMPLAN_PYTHON",
      printable(pythonProgram()), why));
}

}  // namespace

bool PythonProcess::isParent() { return std::getenv(kParentSocket) != nullptr; }

PythonProcess::PythonProcess() {
  if (const char* inherited = std::getenv(kParentSocket)) {
    socket_ = ::dup(static_cast<int>(parseInteger(inherited, kParentSocket)));
    return;
  }
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) failToStart("cannot be connected to");
  std::string program = pythonProgram();
  std::string folder = packageFolder();
  char* arguments[] = {program.data(), const_cast<char*>("-c"), const_cast<char*>(kStartTracer),
                       folder.empty() ? nullptr : folder.data(), nullptr};
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], kChildSocket);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  // What the model's code prints is no part of the result.
  posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
  const int error = ::posix_spawnp(&child_, program.c_str(), &files, nullptr, arguments, environ);
  posix_spawn_file_actions_destroy(&files);
  ::close(ends[1]);
  socket_ = ends[0];
  if (error == 0) return;
  ::close(socket_);
  failToStart(fmt::format("does not start ({})", std::strerror(error)));
}

PythonProcess::~PythonProcess() {
  ::close(socket_);
  if (child_ > 0) ::waitpid(child_, nullptr, 0);
}

std::string PythonProcess::ask(const std::string& question, std::string_view doing) {
  constexpr int kPollMilliseconds = 500;
  const std::string line = question + "\n";
  if (::send(socket_, line.data(), line.size(), MSG_NOSIGNAL) != std::ssize(line)) failAsEnded();
  std::string answer;
  std::array<char, size_t{1} << 16> chunk{};
  while (!answer.ends_with('\n')) {
    showProgress(doing);
    pollfd waiting{.fd = socket_, .events = POLLIN};
    if (::poll(&waiting, 1, kPollMilliseconds) <= 0) continue;
    const ssize_t count = ::read(socket_, chunk.data(), chunk.size());
    if (count <= 0) failAsEnded();
    answer.append(chunk.data(), count);
  }
  return answer;
}

void PythonProcess::failAsEnded() {
  int status = 0;
  if (child_ > 0) ::waitpid(std::exchange(child_, 0), &status, 0);
  if (WIFEXITED(status) && WEXITSTATUS(status) == kLacksPackage) failToStart("is older, or lacks the package memplan");
  throw Undecided(fmt::format(
      "Python ended without an answer ({})",
      WIFSIGNALED(status) ? ::strsignal(WTERMSIG(status)) : fmt::format("exit status {}", WEXITSTATUS(status))));
}

}  // namespace memplan
