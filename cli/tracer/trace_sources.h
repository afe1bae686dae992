#pragma once

#include "cli/model_kind.h"
#include "job/trace.h"
#include "measure/validate/validation.h"

namespace memplan {

constexpr int kTraceFileVersion = 1;

/// A PyTorch model, as the user named it.
struct NamedModule {
  ModelKind kind = ModelKind::Checkpoint;
  std::string name;
  std::string folder;  ///< Where a factory is looked for.
  bool trustsCode = false;
  std::vector<std::string> dimensions;  ///< Those that the job gives sizes. "(sizes)" stands for a size list's.
};

class StoredTraces : public TraceSource {
 public:
  /// With the traces so far that cover `scope`. A plan of the file takes `ranges` by default.
  virtual std::string formatFile(const TraceScope& scope, const Named<Interval>& ranges) const = 0;
};

/// Starts Python, and has it load the model. In live_traces.cpp.
std::shared_ptr<StoredTraces> traceInPython(const NamedModule& module, const TracedJob& job);
/// Runs it for real, in a new process that may take `mostBytes` of the GPU. In live_traces.cpp.
Trial runInPython(const NamedModule& module, const RuntimeOptions& options, const Domain& domain,
                  const std::vector<Point>& points, int64_t mostBytes, const Machine& machine);

/// A file of --save-trace, and the job that it was made for. In saved_traces.cpp.
std::pair<std::shared_ptr<StoredTraces>, TracedJob> readTraceFile(const std::string& path);

}  // namespace memplan
