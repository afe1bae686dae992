#include <utility>

#include "core/byte_size.h"
#include "cost_models/torch/module.h"
#include "cost_models/torch/traced_cudnn_call.h"
#include "cost_models/torch/traced_formulas.h"

namespace memplan {
namespace {

/// The last few steps of a generation follow each other, as all do in a real one.
constexpr int64_t kAdjacentSteps = 3;

/// Which of `count` steps are replayed, where at most `most` can be.
std::vector<int64_t> chooseSteps(int64_t count, int64_t most) {
  std::vector<int64_t> steps;
  const int64_t adjacent = count <= most ? count : kAdjacentSteps;
  for (int64_t i = 0; count > most && i < most - adjacent; ++i)
    steps.push_back(i * (count - adjacent) / (most - adjacent));
  for (int64_t step = count - adjacent; step < count; ++step) steps.push_back(step);
  return steps;
}

class TracedModule final : public TorchModule {
 public:
  TracedModule(const Trace& trace, const Named<Expr>& dimensions, const TorchJob& job, RunBuilder& builder)
      : trace_(trace),
        dimensions_(dimensions),
        job_(job),
        builder_(builder),
        first_(bindFormulas(trace, dimensions, 0)) {
    for (const TracedParameter& parameter : trace.parameters)
      parameters_.push_back({parameter.name, parameter.bytes, parameter.trainable, parameter.sparse, parameter.shape});
    for (const Trace::Piece& piece : trace.pieces) alive_.emplace_back(piece.bufferCount);
  }

  const std::vector<Parameter>& parameters() const override { return parameters_; }

  std::vector<Output> forward() override {
    const bool generates = job_.newTokens > 0;
    replay(0, generates ? TorchPhase::Prompt : TorchPhase::Forward, first_);
    if (job_.newTokens > 1) replay(1, TorchPhase::Decoding, first_);
    if (job_.newTokens > 2) decode(job_.newTokens - 2);
    return std::exchange(outputs_, {});
  }

  void backward(OnGradient onGradient) override {
    onGradient_ = onGradient;
    replay(1, TorchPhase::Backward, first_);
  }

  bool startNextWay() override {
    for (std::vector<Storage>& alive : alive_) std::ranges::fill(alive, nullptr);
    return std::ranges::count(trace_.pieces, ++way_, &Trace::Piece::way) > 0;
  }

  double margin() const override { return trace_.caveats.empty() ? 0.04 : 0.15; }
  std::vector<std::string> caveats() const override { return trace_.caveats; }
  Expr cacheBytes() const override { return cacheBytes_; }

 private:
  using Storage = RunBuilder::Storage;

  /// The last step is whole. The others have only the buffers that can leave segments of their own behind.
  void decode(int64_t count) {
    const std::vector<Expr> second = bindFormulas(trace_, dimensions_, 1);
    const std::vector<Expr> last = bindFormulas(trace_, dimensions_, count - 1);
    std::vector<bool> matters;
    for (size_t f = 0; f < first_.size(); ++f)
      matters.push_back(first_[f] != second[f] || first_[f] != last[f] || first_[f].bounds().lo > kMiB);
    for (const int64_t step : chooseSteps(count, trace_.grows.empty() ? kAdjacentSteps : job_.mostReplayedSteps)) {
      replay(2, TorchPhase::Decoding, bindFormulas(trace_, dimensions_, step), step < count - 1 ? &matters : nullptr);
    }
  }

  void replay(size_t pass, TorchPhase phase, const std::vector<Expr>& formulas,
              const std::vector<bool>* only = nullptr) {
    if (phase != TorchPhase::Backward && way_ == 0) cacheBytes_ = 0;
    for (size_t p = 0; p < trace_.pieces.size(); ++p) {
      if (trace_.pieces[p].way != way_) continue;
      const Expr when = clamp(formulas[trace_.pieces[p].when], 0, 1);
      std::vector<Storage>& alive = alive_[p];
      std::vector<std::optional<Expr>> sizes(formulas.size());
      Dims cache;
      for (const TraceEvent& event : trace_.pieces[p].passes[pass]) {
        if (event.kind == TraceEvent::Kind::Allocate) {
          if (only != nullptr && !(*only)[event.bytes]) continue;
          if (!sizes[event.bytes]) sizes[event.bytes] = maximum(formulas[event.bytes], 0) * when;
          // In a step that is replayed again, this drops what the step before left, as a real one does.
          alive[event.buffer] = allocate(*sizes[event.bytes], trace_.places[event.index], phase);
        } else if (event.kind == TraceEvent::Kind::Release) {
          alive[event.buffer] = nullptr;
        } else if (event.kind == TraceEvent::Kind::Cudnn) {
          replayCudnnCall(trace_.cudnnCalls[event.index], formulas, when, builder_);
        } else if (const Storage& storage = alive[event.buffer]) {
          if (event.kind == TraceEvent::Kind::Cache) cache.push_back(storage->bytes);
          note(event, storage);
        }
      }
      if (!cache.empty() && way_ == 0) cacheBytes_ = maximum(cacheBytes_, sum(cache));
    }
  }

  Storage allocate(Expr bytes, const Trace::Place& place, TorchPhase phase) {
    if (bytes == 0) return nullptr;
    builder_.beginStep(phase, place.module, place.op);
    Storage storage = builder_.allocate({bytes, Buffer::Kind::Activation, place.module + ": " + place.op});
    if (place.op.ends_with("mm") || place.op.ends_with("mv")) builder_.useBlas();
    return storage;
  }

  void note(const TraceEvent& event, const Storage& storage) {
    if (event.kind == TraceEvent::Kind::Cache) builder_.classify(storage, Buffer::Kind::Cache);
    if (event.kind == TraceEvent::Kind::Output)
      outputs_.push_back({trace_.outputNames[event.index], storage->bytes, storage});
    if (event.kind == TraceEvent::Kind::Gradient && onGradient_) onGradient_(event.index, storage);
  }

  const Trace& trace_;
  const Named<Expr>& dimensions_;
  const TorchJob& job_;
  RunBuilder& builder_;
  std::vector<Expr> first_;  ///< The formulas before any token is generated.
  std::vector<Parameter> parameters_;
  std::vector<Output> outputs_;
  std::vector<std::vector<Storage>> alive_;  ///< For each piece, by buffer.
  OnGradient onGradient_;
  Expr cacheBytes_;
  uint32_t way_ = 0;
};

}  // namespace

std::unique_ptr<TorchModule> moduleOfTrace(const Trace& trace, const Named<Expr>& dimensions, const TorchJob& job,
                                           RunBuilder& builder) {
  return std::make_unique<TracedModule>(trace, dimensions, job, builder);
}

}  // namespace memplan
