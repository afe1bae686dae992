#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cost_models/ort/ort_settings.h"
#include "measure/validate/feeds.h"
#include "measure/validate/ort_api.h"

namespace memplan {

/// The start of an OrtAllocator, as of API version 18.
struct OrtAllocatorHooks {
  uint32_t version = 18;
  void* (*allocate)(OrtAllocatorHooks*, size_t) = nullptr;
  void (*free)(OrtAllocatorHooks*, void*) = nullptr;
  void* (*info)(OrtAllocatorHooks*) = nullptr;
  void* (*reserve)(OrtAllocatorHooks*, size_t) = nullptr;
};

struct OrtSessionSetup {
  std::string modelPath;
  std::vector<std::string> outputs;
  OrtSettings settings;
  bool ioBinding = false;
  OrtAllocatorHooks* allocator = nullptr;  ///< Takes the place of the arena.
};

/// A real InferenceSession. It is made in a child process, and lasts until that ends.
/// Everything here throws OrtFailure.
class OrtSession {
 public:
  /// Throws BadInput where the CUDA provider cannot be loaded.
  OrtSession(const OrtApi& api, OrtSessionSetup setup);

  /// Takes one block from the arena, and gives it back.
  void presize(int64_t bytes);
  /// Several threads may call it at once.
  void run(const std::vector<Feed>& feeds) const;
  /// What the arena holds from the system. Empty without an arena, and before version 1.23.
  std::optional<int64_t> arenaBytes() const;

  /// An OrtMemoryInfo of the device or the host.
  static void* memoryInfo(const OrtApi& api, bool cuda, bool isArena);

 private:
  void* sessionOptions(void* environment) const;
  bool shareAllocator(void* environment) const;
  void appendCudaProvider(void* options) const;

  const OrtApi& api_;
  OrtSessionSetup setup_;
  void* hostMemory_;
  void* arenaMemory_;
  void* session_ = nullptr;
  void* allocator_ = nullptr;
  void* runOptions_ = nullptr;
};

}  // namespace memplan
