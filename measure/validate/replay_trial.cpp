#include <fmt/core.h>

#include <map>
#include <numeric>

#include "measure/validate/cuda_device.h"
#include "measure/validate/trial.h"

namespace memplan {
namespace {

/// Keeps on the GPU the blocks that a modelled process holds.
class MirroredBlocks {
 public:
  explicit MirroredBlocks(int64_t budget) {
    gpu_.holdBackBeyond(budget);
    contextBytes_ = gpu_.usedBytes();
  }

  /// Frees the blocks that are no longer among `sizes`, then allocates the new ones.
  Reading become(const std::vector<int64_t>& sizes) {
    std::multimap<int64_t, void*> kept;
    std::vector<int64_t> missing;
    for (const int64_t bytes : sizes) {
      if (auto block = blocks_.extract(bytes)) {
        kept.insert(std::move(block));
      } else if (bytes > 0) {
        missing.push_back(bytes);
      }
    }
    for (const auto& [bytes, pointer] : blocks_) gpu_.free(pointer);
    blocks_ = std::move(kept);
    for (const int64_t bytes : missing) {
      void* pointer = gpu_.allocate(bytes);
      if (pointer == nullptr) return outOfMemory(fmt::format("the driver refused {} bytes", bytes));
      blocks_.emplace(bytes, pointer);
    }
    return reading();
  }

  Reading outOfMemory(std::string_view cause) const {
    Reading failed = reading();
    failed.result = Reading::Result::OutOfMemory;
    failed.error = MessageText(cause);
    return failed;
  }

 private:
  Reading reading() const {
    const int64_t used = gpu_.usedBytes();
    return {.allocatorBytes = used - contextBytes_, .deviceBytes = used, .availableBytes = gpu_.availableBytes()};
  }

  CudaDevice gpu_;
  int64_t contextBytes_ = 0;
  std::multimap<int64_t, void*> blocks_;
};

/// The blocks that the model tells apart, and one more for whatever else makes up `totalBytes`.
std::vector<int64_t> blocksMakingUp(const Process& process, int64_t totalBytes) {
  std::vector<int64_t> blocks = process.driverBlocks();
  blocks.push_back(totalBytes - std::accumulate(blocks.begin(), blocks.end(), int64_t{0}));
  return blocks;
}

}  // namespace

Trial runReplayTrial(Process& process, const std::vector<SizedRun>& runs, int64_t budget,
                     const OnRunStart& onRunStart) {
  const auto work = [&](const std::function<void(const Reading&)>& send) {
    MirroredBlocks mirror(budget);
    Reading reading = mirror.become(process.driverBlocks());
    send(reading);
    for (size_t i = 0; i < runs.size() && reading.result == Reading::Result::Held; ++i) {
      const RunOutcome outcome = process.run(runs[i]);
      reading = mirror.become(blocksMakingUp(process, outcome.peakReservedBytes));
      if (reading.result == Reading::Result::Held) {
        reading = outcome.oom ? mirror.outOfMemory("the modelled allocator has no room left in the budget")
                              : mirror.become(blocksMakingUp(process, outcome.reservedBytes));
      }
      send(reading);
    }
  };
  return collectReadings(runs.size(), work, onRunStart);
}

}  // namespace memplan
