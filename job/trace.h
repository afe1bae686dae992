#pragma once

#include <memory>

#include "core/graph.h"
#include "job/inputs.h"
#include "job/runtime_options.h"

/// What a PyTorch module did when the Python package ran it on tensors with symbolic sizes.
namespace memplan {

/// The first compute capability with every fused attention kernel.
constexpr int kAmpere = 80;

/// The part of a job that changes what the module does, and so needs a trace of its own.
struct TracedJob {
  bool train = false;
  std::string precision;  ///< "fp32", "fp16", "bf16", or empty for the module's own.
  bool autocast = false;
  bool mathAttention = false;
  bool checkpoints = false;
  bool sparseEmbeddings = false;
  std::vector<std::string> frozen;
  int64_t loraRank = 0;
  std::string quantization;
  int64_t newTokens = 0;
  bool staticCache = false;
  int64_t mostBoxes = TorchJob().mostBoxes;

  static TracedJob of(const RuntimeOptions& options);
  /// Gives `options` whatever it leaves at its default.
  void fillIn(RuntimeOptions& options) const;
  bool operator==(const TracedJob&) const = default;
};

/// What is known of a model before any trace.
struct TraceOutline {
  struct Input {
    std::string name;
    DataType type = DataType::Undefined;
    DeclaredShape shape;
  };

  std::string name;
  std::vector<Input> inputs;
  Named<Interval> ranges;     ///< For dimensions that the job gives none.
  int64_t context = 0;        ///< The most tokens that it is made for; 0 where it does not say.
  bool decodesApart = false;  ///< New tokens do not lengthen the prompt, as in an encoder-decoder.
  std::vector<std::string> assumptions;
};

/// The shapes that a trace must cover.
struct TraceScope {
  Named<Interval> ranges;
  Named<int64_t> heaviest;
  bool namesBatch = false;  ///< That of `heaviest` is the job's own, and no mere start.
  /// For code that loops over the batch: it is traced at each of these, which stands for those down to the one before.
  std::vector<int64_t> batches;
};

struct TracedParameter {
  std::string name;
  DataType type = DataType::Undefined;
  std::vector<int64_t> shape;
  int64_t bytes = 0;
  bool trainable = false;
  bool isTable = false;  ///< An embedding that no other layer shares.
  bool sparse = false;
};

/// Its operands are earlier formulas.
struct TracedFormula {
  enum class Kind : uint8_t { Dimension, Sum, Product, Div, Min, Max, Negative, Zero };

  Kind kind = Kind::Sum;
  std::string dimension;
  std::vector<uint32_t> operands;
  std::vector<int64_t> weights;  ///< Of a sum: one for each operand.
  int64_t constant = 0;
};

struct TracedCudnnCall {
  DataType type = DataType::Undefined;
  std::vector<uint32_t> sizes;           ///< Formulas.
  std::map<std::string, int64_t> facts;  ///< Such as "pass" and "groups".
};

struct TraceEvent {
  enum class Kind : uint8_t { Allocate, Release, Output, Gradient, Cache, Cudnn };

  Kind kind = Kind::Allocate;
  uint32_t buffer = 0;  ///< They count from 0 in each piece.
  uint32_t bytes = 0;   ///< A formula.
  uint32_t index = 0;   ///< By its kind: of a place, an output's name, a parameter or a call.
};

struct Trace {
  struct Piece {
    uint32_t when = 0;  ///< A formula that is 1 where it applies.
    /// Forward, and backward. In generation: the prompt's, the first token's, and one for every later token.
    std::vector<std::vector<TraceEvent>> passes;
    uint32_t bufferCount = 0;
    /// The pieces of one way share the shapes among them. The data decides which way is taken.
    uint32_t way = 0;
  };
  struct Place {
    std::string module;
    std::string op;
  };

  TracedJob job;
  Interval cards;           ///< The compute capabilities that give this very trace.
  int64_t lastBatch = 0;    ///< Where the code loops over the batch: the largest that it holds for.
  bool fixesSizes = false;  ///< Some other dimension became a plain number, so it holds only up to the heaviest shape.
  /// In generation: a step is traced as it follows a prompt, so this dimension takes the tokens so far on top.
  std::string grows;
  std::vector<std::string> caveats;
  std::vector<TracedParameter> parameters;
  std::vector<TracedFormula> formulas;
  std::vector<Place> places;
  std::vector<std::string> outputNames;
  std::vector<TracedCudnnCall> cudnnCalls;
  std::vector<Piece> pieces;
};

/// A Python process that has the module, or a saved file.
class TraceSource {
 public:
  virtual ~TraceSource() = default;
  virtual const TraceOutline& outline() const = 0;
  /// It lives as long as the source. Throws BadInput or Undecided.
  virtual const Trace& traceOf(const TracedJob& job, int capability, const TraceScope& scope) = 0;
};

/// A Graph that has one holds only its inputs.
struct TracedModel {
  std::shared_ptr<TraceSource> source;
  TraceScope scope;
  Named<Expr> dimensions;

  /// With no card named, it is taken to have the fused attention kernels, as every card since 2020 has.
  const Trace& traceOf(const RuntimeOptions& options, int capability) const;
};

}  // namespace memplan
