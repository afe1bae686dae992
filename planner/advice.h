#pragma once

#include "planner/plan.h"

namespace memplan {

/// For each dimension that varies, the peak at half its worst value or at its least.
std::vector<Growth> measureGrowth(const Domain& domain, const Point& worst, const ProgramSizer& sizer);

/// The largest resolution, or else the largest value of the dimension that weighs most, at which `domain` fits.
std::optional<SizeLimit> findSizeLimit(RangeJudge& judge, const Domain& domain, llvm::ArrayRef<Growth> growth,
                                       int64_t capacity);

struct DeviceAdvice {
  const Device* card = nullptr;
  bool metLeak = false;
};

/// The whole discrete card with the least memory on which `domain` fits; null for none.
DeviceAdvice findSmallestDevice(RangeJudge& judge, const Domain& domain, bool stopsAtLeak);

}  // namespace memplan
