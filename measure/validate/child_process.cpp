#include "measure/validate/child_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/Errno.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "core/error.h"

namespace memplan {
namespace {

/// The byte before each thing in the pipe. A MessageText follows those that end the work with an error.
enum class PipeMark : char { Message, Returned, ThrewBadInput, ThrewUndecided };

void writeToPipe(int pipe, PipeMark mark, const void* bytes, size_t count) {
  std::string packet(1, static_cast<char>(mark));
  packet.append(static_cast<const char*>(bytes), count);
  for (std::string_view left = packet; !left.empty();) {
    const ssize_t written = llvm::sys::RetryAfterSignal(-1, write, pipe, left.data(), left.size());
    if (written <= 0) _exit(1);
    left.remove_prefix(written);
  }
}

bool readFromPipe(int pipe, void* bytes, size_t count) {
  for (size_t done = 0; done < count;) {
    const ssize_t got = llvm::sys::RetryAfterSignal(-1, read, pipe, static_cast<char*>(bytes) + done, count - done);
    if (got <= 0) return false;
    done += got;
  }
  return true;
}

/// Where the host runs out of memory, the kernel should pick this process and not a neighbour.
void volunteerForOomKiller() {
  if (std::FILE* file = std::fopen("/proc/self/oom_score_adj", "w")) {
    std::fputs("1000", file);
    std::fclose(file);
  }
}

[[noreturn]] void beChild(int pipe, size_t messageBytes, const std::function<void(const SendBytes&)>& work) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  volunteerForOomKiller();
  dup2(STDERR_FILENO, STDOUT_FILENO);  // Standard output is for the result alone.
  const auto fail = [pipe](PipeMark mark, const std::exception& error) {
    const MessageText text(error.what());
    writeToPipe(pipe, mark, &text, sizeof text);
  };
  try {
    work([&](const void* message) { writeToPipe(pipe, PipeMark::Message, message, messageBytes); });
    writeToPipe(pipe, PipeMark::Returned, "", 0);
  } catch (const BadInput& error) {
    fail(PipeMark::ThrewBadInput, error);
  } catch (const std::exception& error) {
    fail(PipeMark::ThrewUndecided, error);
  }
  _exit(0);  // The exit handlers belong to the parent.
}

int waitForChild(pid_t child) {
  int status = 0;
  llvm::sys::RetryAfterSignal(-1, waitpid, child, &status, 0);
  return status;
}

[[noreturn]] void cannotStartChild() {
  throw Undecided(fmt::format("cannot start a child process: {}", llvm::sys::StrError()));
}

}  // namespace

std::optional<std::string> runInChildRaw(size_t messageBytes, const std::function<void(const SendBytes&)>& work,
                                         const SendBytes& receive) {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) cannotStartChild();
  const auto closeOwnEnd = llvm::make_scope_exit([&] { close(ends[0]); });
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) beChild(ends[1], messageBytes, work);
  close(ends[1]);
  if (child < 0) cannotStartChild();
  auto endChild = llvm::make_scope_exit([child] {
    kill(child, SIGKILL);
    waitForChild(child);
  });

  std::string message(messageBytes, '\0');
  for (PipeMark mark{}; readFromPipe(ends[0], &mark, 1);) {
    if (mark == PipeMark::Returned) return std::nullopt;
    if (mark == PipeMark::Message) {
      if (readFromPipe(ends[0], message.data(), messageBytes)) receive(message.data());
    } else if (MessageText text; readFromPipe(ends[0], &text, sizeof text)) {
      if (mark == PipeMark::ThrewBadInput) throw BadInput(text.str());
      throw Undecided(text.str());
    }
  }
  endChild.release();
  const int status = waitForChild(child);
  if (WIFSIGNALED(status))
    return fmt::format("killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  return fmt::format("ended early, with status {}", WEXITSTATUS(status));
}

}  // namespace memplan
