#include "core/parallel.h"

#include <atomic>
#include <exception>
#include <thread>
#include <vector>

namespace memplan {

void forEachInParallel(size_t count, llvm::function_ref<void(size_t)> work) {
  std::vector<std::exception_ptr> errors(count);
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    for (size_t index = next++; index < count; index = next++) {
      try {
        work(index);
      } catch (...) {
        errors[index] = std::current_exception();
      }
    }
  };
  {
    // They end here, since validate forks afterwards.
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < std::min<size_t>(count, std::thread::hardware_concurrency()))
      helpers.emplace_back(drain);
    drain();
  }
  for (const std::exception_ptr& error : errors)
    if (error) std::rethrow_exception(error);
}

}  // namespace memplan
