#include "cost_models/packing/packed_runtime.h"

#include <fmt/core.h>

#include "core/byte_size.h"
#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

constexpr int kMostPackedBlocks = 1024;
/// Public reports put a lazily loaded context with its libraries at 300 to 800 MiB.
constexpr int64_t kPackedContextBytes = 500 * kMiB;

class PackedProcess final : public Process {
 public:
  PackedProcess(const PackedRuntime& runtime, int64_t capacity)
      : runtime_(runtime), capacity_(capacity), weightBytes_(runtime.program().weightBytes()) {}

  RunOutcome run(const SizedRun& run) override {
    if (weightBytes_ > capacity_) return {.oom = true, .requestBytes = weightBytes_};
    const int64_t request = runtime_.runBytes(run);
    RunOutcome outcome{.oom = request > capacity_ - weightBytes_, .requestBytes = request};
    outcome.reservedBytes = outcome.peakReservedBytes = weightBytes_ + (outcome.oom ? 0 : request);
    if (request > 0) outcome.step = runtime_.program().events[run.peakEvent].step;
    return outcome;
  }

  std::unique_ptr<Process> clone() const override { return std::make_unique<PackedProcess>(*this); }

 private:
  const PackedRuntime& runtime_;
  int64_t capacity_;
  int64_t weightBytes_;
};

}  // namespace

PackedRuntime::PackedRuntime(AllocationProgram program, const RuntimeOptions& options, BlockRules rules)
    : program_(std::move(program)), lifetimes_(lifetimesOf(program_)), rules_(rules) {
  if (!options.settings.empty()) {
    throw BadInput(fmt::format("--set: --runtime {} has no settings; leave out {}", options.name,
                               quote(options.settings.front().first)));
  }
  if (!options.version.empty())
    throw BadInput(fmt::format("--runtime-version: --runtime {} has one model for all; leave it out", options.name));
  if (options.concurrency < 1 || options.concurrency > kMostPackedBlocks) {
    throw BadInput(
        fmt::format("--concurrency: {} is out of range; use 1 to {}", options.concurrency, kMostPackedBlocks));
  }
  for (Buffer& buffer : program_.buffers) buffer.bytes = buffer.bytes * options.concurrency;
  rules_.alignment *= options.concurrency;
}

OverheadEstimate PackedRuntime::overhead() const {
  return {.contextBytes = kPackedContextBytes, .processBytes = kPackedContextBytes};
}

std::unique_ptr<Process> PackedRuntime::start(const ProcessSetup& setup) const {
  return std::make_unique<PackedProcess>(*this, setup.capacity);
}

int64_t PackedRuntime::runBytes(const SizedRun& run) const {
  std::vector<PackItem> items = lifetimes_;
  int64_t apart = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    const int64_t bytes = roundUp(run.bufferBytes[i], rules_.alignment);
    if (program_.buffers[i].kind == Buffer::Kind::Direct) {
      apart = checkedAdd(apart, bytes);
    } else {
      items[i].bytes = bytes;
    }
  }
  const int64_t block = packBuffers(items).bytes;
  return checkedAdd(apart, block + block / 100 * rules_.extraPercent);
}

}  // namespace memplan
