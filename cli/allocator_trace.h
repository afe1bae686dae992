#pragma once

#include "cli/command.h"
#include "cost_models/runtime.h"

namespace memplan {

/// `simulate --trace`: replays a list of requests through PyTorch's caching allocator. Throws BadInput.
ExitCode replayAllocatorTrace(const std::string& path, const RuntimeOptions& options, std::optional<int64_t> capacity,
                              bool json, Console& console);

}  // namespace memplan
