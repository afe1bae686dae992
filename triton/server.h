#pragma once

#include "core/byte_size.h"
#include "job/budget.h"
#include "job/runtime_options.h"

/// What the server does unless it is told otherwise.
namespace memplan::triton {

constexpr std::string_view kRelease = "Triton 26.07";
/// That release is built with it. Whatever pip has installed beside the server is not used.
constexpr RuntimeVersion kBundledOrt{.major = 1, .minor = 27};

constexpr int64_t kCudaPoolBytes = 64 * kMiB;     ///< --cuda-memory-pool-byte-size, on each GPU.
constexpr int64_t kPinnedPoolBytes = 256 * kMiB;  ///< --pinned-memory-pool-byte-size.
constexpr int64_t kContextBytes = 500 * kMiB;     ///< The pool needs a context; this is the runtimes' estimate too.
constexpr int64_t kDefaultMaxBatch = 4;           ///< For a config that it completes.
constexpr int64_t kDefaultCpuSessions = 2;        ///< For a KIND_CPU group with no count.

/// What its pools take of the device.
inline int64_t poolBytes(const Budget& budget) { return kCudaPoolBytes + (budget.sharedPool ? kPinnedPoolBytes : 0); }

}  // namespace memplan::triton
