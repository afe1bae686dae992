#include "core/progress.h"

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <mutex>

namespace memplan {
namespace {

using ProgressClock = std::chrono::steady_clock;

struct ProgressLine {
  const bool onTerminal = ::isatty(STDERR_FILENO) != 0;
  const std::chrono::milliseconds interval{onTerminal ? 100 : 10'000};
  ProgressClock::time_point due = ProgressClock::now() + std::chrono::seconds(onTerminal ? 1 : 10);
  bool isShown = false;
  std::mutex mutex;
};
ProgressLine progressLine;

}  // namespace

void showProgress(std::string_view reached) {
  const std::lock_guard lock(progressLine.mutex);
  if (ProgressClock::now() < progressLine.due) return;
  progressLine.due = ProgressClock::now() + progressLine.interval;
  progressLine.isShown = progressLine.onTerminal;
  std::fprintf(stderr, progressLine.onTerminal ? "\r\x1b[Kmemplan: %.*s" : "memplan: %.*s\n",
               static_cast<int>(reached.size()), reached.data());
}

void endProgress() {
  const std::lock_guard lock(progressLine.mutex);
  if (progressLine.isShown) std::fputs("\r\x1b[K", stderr);
  progressLine.isShown = false;
}

}  // namespace memplan
