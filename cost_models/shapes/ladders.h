#pragma once

#include "core/program.h"
#include "cost_models/fit.h"

namespace memplan {

struct Rung {
  Point shape;
  std::vector<int64_t> sizes;  ///< As ProgramSizer::distinctAt gives them.
  int64_t largestBytes = 0;
};

/// A grid of shapes that stands for some ranges. A ladder goes down from a heavy shape along one way of shrinking it:
/// the batch first, the other dimensions first, or one of them first. Its rungs are the largest shapes at which the
/// largest buffer is within fixed sizes, so that neighbouring questions share them. Allocators change their ways at
/// powers of two, so the shape just past each is a rung too.
struct Ladders {
  struct Spacing {
    int rungsPerOctave = 1;
    int octaves = 1;
  };

  std::vector<Rung> rungs;                 ///< Shapes with about the same sizes are one rung.
  std::vector<std::vector<size_t>> paths;  ///< Places in `rungs`, the heaviest first.

  Ladders(const std::vector<ShapeRange>& ranges, const ProgramSizer& sizer, Spacing spacing);
};

}  // namespace memplan
