#pragma once

#include "core/program.h"
#include "job/runtime_options.h"

namespace memplan {

/// What ONNX Runtime GenAI holds for a session, in an arena of its own.
struct GenAiBuffers {
  Expr cacheBytes;
  Expr otherBytes;

  /// The most that its arena, which doubles its regions, holds beyond them.
  int64_t slackAt(const Point& point) const;
};

/// Takes the inputs and outputs of `program` out of the session's arena, and adds GenAI's other buffers.
GenAiBuffers handBuffersToGenAi(AllocationProgram& program, const GenAiJob& job);

}  // namespace memplan
