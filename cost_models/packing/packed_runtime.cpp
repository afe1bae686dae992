#include "cost_models/packing/packed_runtime.h"

#include <fmt/core.h>

#include "core/byte_size.h"
#include "core/error.h"
#include "core/text.h"
#include "cost_models/shapes/shape_draws.h"

namespace memplan {
namespace {

constexpr int kMostPackedBlocks = 1024;
/// Public reports put a lazily loaded context with its libraries at 300 to 800 MiB.
constexpr int64_t kPackedContextBytes = 500 * kMiB;

AllocationProgram timesConcurrency(AllocationProgram program, const RuntimeOptions& options) {
  if (options.concurrency < 1 || options.concurrency > kMostPackedBlocks) {
    throw BadInput(
        fmt::format("--concurrency: {} is out of range; use 1 to {}", options.concurrency, kMostPackedBlocks));
  }
  for (Buffer& buffer : program.buffers) buffer.bytes = buffer.bytes * options.concurrency;
  return program;
}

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
    : Runtime(options),
      program_(timesConcurrency(std::move(program), options)),
      sizer_(program_),
      lifetimes_(lifetimesOf(program_)),
      rules_(rules) {
  if (!options.settings.empty()) {
    throw BadInput(fmt::format("--set: --runtime {} has no settings; leave out {}", nameOf(options.kind),
                               quote(options.settings.front().first)));
  }
  if (options.version) {
    throw BadInput(
        fmt::format("--runtime-version: --runtime {} has one model for all; leave it out", nameOf(options.kind)));
  }
  rules_.alignment *= options.concurrency;
  facts_.overhead = {.contextBytes = kPackedContextBytes, .processBytes = kPackedContextBytes};
}

Fit PackedRuntime::fit(const FitQuestion& question) const {
  // Packing one shape takes milliseconds.
  constexpr size_t kPackedShapes = 24;
  const size_t count = std::max(kPackedShapes * question.effort, question.ranges.size());
  std::optional<std::vector<Point>> shapes = listShapes(question.ranges, count);
  Fit fit{.holds = true, .exhaustive = shapes.has_value()};
  ShapeDraws draws(question.ranges);
  for (shapes = shapes.value_or(std::vector<Point>()); !fit.exhaustive && shapes->size() < count;)
    shapes->push_back(draws.next());
  for (size_t i = 0; i < shapes->size() && fit.holds; ++i, ++fit.runs) {
    RunOrder order = replayOrder(*this, {question.capacity}, {(*shapes)[i]});
    fit.holds = !order.fails();
    if (fit.holds && order.outcomes.front().peakReservedBytes < fit.reservedBytes) continue;
    fit.leastCapacity = fit.reservedBytes = order.outcomes.front().peakReservedBytes;
    fit.order = std::move(order);
  }
  return fit;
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
