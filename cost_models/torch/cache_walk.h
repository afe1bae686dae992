#pragma once

#include "cost_models/torch/torch_process.h"

namespace memplan {

struct CacheWalk {
  int64_t neededBytes = 0;  ///< Where it passes the capacity, the walk has ended early.
  size_t states = 0;
  size_t runs = 0;
  std::vector<Point> shapes;  ///< A first run and a later one that come near to needing that.
};

/// PyTorch empties its cache before it fails, so what counts is the memory that live tensors pin: a small tensor that
/// best fit has put in a large cached segment keeps all of it. Earlier runs decide which segments the cache has. The
/// walk forgets how they came there: it grants the cache segments of any size up to the largest request, climbs to the
/// cache in which a heavy run pins most, and adds a margin. `loaded` has no bound on its device, and has made no run.
/// A convolution's workspace counts only through the segment that it leaves, since PyTorch can do without it.
CacheWalk walkCache(const TorchProcess& loaded, const AllocatorSettings& settings, const ProgramSizer& sizer,
                    const FitQuestion& question);

}  // namespace memplan
