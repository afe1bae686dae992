#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace memplan {

/// The first visible GPU, through the driver's library, which is opened at run time.
/// Make it only in a child process: its context lasts as long as the process, and does not survive a fork.
class CudaDevice {
 public:
  /// Throws BadInput that says what is missing.
  CudaDevice();

  const std::string& name() const { return name_; }
  /// 75 for compute capability 7.5.
  int capability() const;
  bool sharesHostMemory() const;
  /// What CUDA calls the total: less than the nominal size.
  int64_t totalBytes() const { return totalBytes_; }
  /// What this process can have, its context included: the total, less other processes and what is held back.
  /// It errs high without NVML, as all that is in use then counts as this process's.
  int64_t availableBytes() const { return availableBytes_; }
  /// The same, but it errs low: without NVML it is what CUDA calls free, which leaves out this process's context.
  int64_t surelyAvailableBytes() const { return knowsOthers_ ? availableBytes_ : freeBytes(); }
  /// What this process holds by the driver's count, its context included.
  int64_t usedBytes() const { return availableBytes_ - freeBytes(); }

  /// Takes whatever is available beyond `budget`, so that memory runs out as on a device of that size.
  void holdBackBeyond(int64_t budget);
  /// Null where the device is full.
  void* allocate(int64_t bytes) const;
  void free(void* pointer) const;

 private:
  template <typename... Arguments>
  int tryCall(const char* function, Arguments... arguments) const;
  template <typename... Arguments>
  void call(const char* function, Arguments... arguments) const;
  int attribute(int which) const;
  int64_t freeBytes() const;
  std::optional<int64_t> freeBytesWithoutContext() const;

  void* driver_;
  int device_ = 0;
  std::string name_;
  int64_t totalBytes_ = 0;
  int64_t availableBytes_ = 0;
  bool knowsOthers_ = false;
};

}  // namespace memplan
