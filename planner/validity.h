#pragma once

#include "core/domain.h"
#include "core/graph.h"

namespace memplan {

/// One way in which the model rejects shapes that were asked for.
struct SizeRule {
  /// What the accepted shapes meet: "seq <= 512", "height mod 32 is 29, 30, 31 or 0". Empty if none is accepted.
  std::string text;
  std::optional<size_t> dimension;  ///< Empty for a rule that joins dimensions.
  Requirement cause;                ///< Of the example.
  Point example;                    ///< A rejected shape.
  std::vector<Point> nearest;       ///< The accepted shapes on either side of it.
};

/// Which of the shapes asked for the model accepts.
struct Validity {
  /// The shapes asked for, less the rejected ones. Not to be used where `acceptsNothing`.
  Domain accepted;
  std::vector<SizeRule> rules;
  /// The last rule then names the node that rejects what the others leave.
  bool acceptsNothing = false;
};

/// Never drops a shape that the model accepts. Throws BadInput where the user's own constraints leave no shape.
Validity findValidity(const Domain& asked, llvm::ArrayRef<Requirement> requirements);

/// The first requirement, in node order, that fails at `point`; null if none does.
const Requirement* findRejection(llvm::ArrayRef<Requirement> requirements, const Point& point);

}  // namespace memplan
