#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <cstdint>

namespace memplan {

/// The last of the numbers from 1 to `count` that passes, taking those below one that passes to pass too; else 0.
int64_t lastPassing(int64_t count, llvm::function_ref<bool(int64_t)> passes);

/// The same for a costly test that has a quick form, whose "no" is final. Glances steer, and the answer has passed the
/// whole test. Where that rejects what the glances allowed, the answer may be up to 1/64 below the last that passes.
/// `foresee` is told the next two that may be tested, so that it can work on both at once.
int64_t lastPassing(int64_t count, llvm::function_ref<bool(int64_t)> passesGlance,
                    llvm::function_ref<bool(int64_t)> passes,
                    llvm::function_ref<void(int64_t, int64_t)> foresee = nullptr);

}  // namespace memplan
