#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "cost_models/torch/run_builder.h"
#include "job/trace.h"

namespace memplan {

struct Parameter {
  std::string name;
  int64_t bytes = 0;
  bool trainable = false;
  bool sparse = false;  ///< Its gradient has only the rows that were looked up.
  std::vector<int64_t> shape;
};

/// The passes of one torch.nn.Module, written into a RunBuilder. Each is called once for each way.
class TorchModule {
 public:
  struct Output {
    std::string name;
    Expr bytes;
    RunBuilder::Storage storage;
  };
  using OnGradient = llvm::function_ref<void(size_t parameter, RunBuilder::Storage gradient)>;

  virtual ~TorchModule() = default;

  /// Its buffers too, which are never trainable.
  virtual const std::vector<Parameter>& parameters() const = 0;
  /// The inputs stay on the device until the module is destroyed.
  virtual std::vector<Output> forward() = 0;
  virtual void backward(OnGradient onGradient) = 0;
  /// Where the data may take its code another way at the same shape: drops all that it holds, for passes of that way.
  virtual bool startNextWay() { return false; }

  /// See RuntimeFacts::margin.
  virtual double margin() const = 0;
  virtual std::vector<std::string> caveats() const = 0;
  /// Of keys and values, after the last forward pass.
  virtual Expr cacheBytes() const { return 0; }
};

/// From an ONNX export: what eager mode probably did. In eager/.
std::unique_ptr<TorchModule> moduleOfExport(const Graph& graph, const TorchJob& job, RunBuilder& builder);
/// From a trace of the Python package: what it did. In traced_module.cpp.
std::unique_ptr<TorchModule> moduleOfTrace(const Trace& trace, const Named<Expr>& dimensions, const TorchJob& job,
                                           RunBuilder& builder);

/// Whether a glob matches the name, or its end after a dot.
bool matchesAnyGlob(const std::vector<std::string>& globs, const std::string& name);
/// Of "encoder.layer.3.output.dense": "encoder.layer.3". Empty for a name with no numbered part.
std::string_view repeatedLayerOf(std::string_view name);

/// One iteration of the job. In iteration.cpp.
void writeIteration(TorchModule& module, const TorchJob& job, RunBuilder& builder);

}  // namespace memplan
