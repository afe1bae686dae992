#pragma once

#include "cost_models/ort/graph/build_program.h"
#include "cost_models/ort/ort_process.h"
#include "cost_models/ort/pattern_keys.h"
#include "cost_models/ort/weight_orders.h"

namespace memplan {

/// ONNX Runtime's CUDA or CPU provider. fit/ holds the ways in which it answers.
class OrtRuntime final : public Runtime {
 public:
  /// All that the arena's settings leave unchanged.
  struct Model {
    Model(const Graph& graph, const RuntimeOptions& options, int capability);

    OrtProgram built;
    ProgramSizer sizer;
    ReplayScript script;
    PatternKeys keys;
    bool allowsPatterns;
  };

  OrtRuntime(const Graph& graph, const RuntimeOptions& options, int capability);
  OrtRuntime(std::shared_ptr<const Model> model, const RuntimeOptions& options);

  const ProgramSizer& sizer() const override { return model_->sizer; }
  Fit fit(const FitQuestion& question) const override;
  std::unique_ptr<Process> start(const ProcessSetup& setup) const override;
  std::unique_ptr<Runtime> reconfigured(const RuntimeOptions& options) const override;
  std::vector<Alternative> alternatives(const Graph& graph, const Point& heaviest) const override;

  const SessionModel& session() const { return session_; }
  /// Null where memory patterns are off.
  const PatternKeys* patternKeys() const { return session_.patternKey ? &model_->keys : nullptr; }
  /// The first variants are the orders of the weights.
  size_t weightOrderCount() const { return std::max<size_t>(orders_.size(), 1); }
  /// Empty where the weights do not fit.
  std::optional<Arena> loadedArena(int64_t capacity, size_t weightOrder) const;

 private:
  Fit fitInSession(const FitQuestion& question) const;
  void describe();
  void listCaveats();
  int64_t weightPageRounding() const;

  std::shared_ptr<const Model> model_;
  SessionModel session_;
  std::vector<WeightOrder> orders_;  ///< Empty where the weights bypass the arena.
};

}  // namespace memplan
