#pragma once

#include <map>

#include "planner/plan.h"

namespace memplan {

/// A size, or a share of something: "500M" or "10%".
struct Allowance {
  int64_t bytes = 0;
  double share = 0;

  /// An empty text is 0. Throws BadInput, which names `flag`.
  static Allowance parse(std::string_view text, std::string_view flag);
  int64_t of(int64_t whole) const { return bytes + static_cast<int64_t>(share * static_cast<double>(whole)); }
};

/// What an earlier plan's JSON says of one model.
struct Baseline {
  std::string name;
  int64_t batch = 1;
  int64_t weightBytes = 0;
  int64_t liveBytes = 0;
  int64_t reservedBytes = 0;
  int64_t totalBytes = 0;
  bool hasComparableTotal = true;          ///< False where it names no method: a search over orders gave it.
  std::map<std::string, int64_t> tensors;  ///< The largest that were alive at the peak.
};

/// From the --json of `check` or of a plan. Throws BadInput, which names the file.
std::vector<Baseline> readBaselines(const std::string& path);

/// A sentence that names the parts that grew, and the tensors behind them; empty if `plan` is within the allowance. The
/// total is compared only if asked: under a budget it shows the budget, not the model.
std::string describeRegression(const Baseline& baseline, const Plan& plan, const Allowance& growth, bool comparesTotal);

}  // namespace memplan
