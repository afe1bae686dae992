#include "measure/validate/workspace.h"

#include <map>
#include <set>

#include "measure/validate/cuda_device.h"
#include "measure/validate/find_ort.h"

namespace memplan {
namespace {

/// Passes each request to the driver, and notes the largest that the program does not explain.
class WatchingAllocator : public OrtAllocatorHooks {
 public:
  WatchingAllocator(const OrtApi& api, const std::vector<int64_t>& plannedSizes)
      : memoryInfo_(OrtSession::memoryInfo(api, true, false)) {
    for (const int64_t bytes : plannedSizes) plannedSizes_.insert(Arena::rounded(bytes));
    allocate =
        reserve = [](OrtAllocatorHooks* self, size_t bytes) { return of(self).take(static_cast<int64_t>(bytes)); };
    free = [](OrtAllocatorHooks* self, void* pointer) { of(self).give(pointer); };
    info = [](OrtAllocatorHooks* self) { return of(self).memoryInfo_; };
  }

  /// Weights are no work space.
  void forgetLoading() {
    largestUnplanned_ = 0;
    peakBytes_ = liveBytes_;
  }
  int64_t workspaceBytes(int64_t plannedPeak) const { return std::max(largestUnplanned_, peakBytes_ - plannedPeak); }

 private:
  static WatchingAllocator& of(OrtAllocatorHooks* self) { return *static_cast<WatchingAllocator*>(self); }

  void* take(int64_t bytes) {
    if (bytes == 0) return nullptr;
    void* pointer = gpu_.allocate(bytes);
    if (pointer == nullptr) std::_Exit(1);  // No exception may cross the C API, and a kernel must not get null.
    live_[pointer] = bytes;
    liveBytes_ += bytes;
    peakBytes_ = std::max(peakBytes_, liveBytes_);
    if (!plannedSizes_.contains(Arena::rounded(bytes))) largestUnplanned_ = std::max(largestUnplanned_, bytes);
    return pointer;
  }

  void give(void* pointer) {
    if (const auto block = live_.extract(pointer)) {
      liveBytes_ -= block.mapped();
      gpu_.free(pointer);
    }
  }

  CudaDevice gpu_;
  void* memoryInfo_;
  std::set<int64_t> plannedSizes_;
  std::map<void*, int64_t> live_;
  int64_t liveBytes_ = 0;
  int64_t peakBytes_ = 0;
  int64_t largestUnplanned_ = 0;
};

}  // namespace

std::optional<int64_t> measureWorkspace(OrtTrialSetup setup, const SizedRun& planned) {
  const LoadableModel model(setup.session.modelPath, setup.externalFiles);
  std::optional<int64_t> workspace;
  runInChild<int64_t>(
      [&](const auto& send) {
        const OrtApi api(setup.library);
        preloadCudaLibrariesBeside(setup.library);
        WatchingAllocator allocator(api, planned.bufferBytes);
        setup.session.modelPath = model.path();
        setup.session.allocator = &allocator;
        setup.session.settings.memoryPatterns = false;
        try {
          const OrtSession session(api, setup.session);
          allocator.forgetLoading();
          session.run(setup.runs.front());
          send(allocator.workspaceBytes(planned.peakLiveBytes));
        } catch (const OrtFailure&) {
          return;  // The trials report it.
        }
      },
      [&](int64_t bytes) { workspace = bytes; });
  return workspace;
}

}  // namespace memplan
