#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace memplan {

constexpr int kFirstOrtMinorWithStatistics = 23;

/// Places in the OrtApi table of onnxruntime_c_api.h, which only ever grows at its end.
enum class OrtCall : uint16_t {
  GetErrorMessage = 2,
  CreateEnv = 3,
  DisableTelemetryEvents = 6,
  CreateSession = 7,
  Run = 9,
  CreateSessionOptions = 10,
  DisableMemPattern = 17,
  DisableCpuMemArena = 19,
  SetSessionLogSeverityLevel = 22,
  SetSessionGraphOptimizationLevel = 23,
  CreateRunOptions = 39,
  CreateTensorAsOrtValue = 48,
  CreateTensorWithDataAsOrtValue = 49,
  CreateMemoryInfo = 68,
  AllocatorAlloc = 75,
  AllocatorFree = 76,
  GetAllocatorWithDefaultOptions = 78,
  ReleaseStatus = 93,
  ReleaseValue = 96,
  GetAvailableProviders = 125,
  AddSessionConfigEntry = 130,
  CreateAllocator = 131,
  RunWithBinding = 133,
  CreateIoBinding = 134,
  ReleaseIoBinding = 135,
  BindInput = 136,
  BindOutputToDevice = 138,
  CreateAndRegisterAllocator = 144,
  CreateArenaCfgV2 = 164,
  AddRunConfigEntry = 165,
  RegisterAllocator = 176,
  AppendCudaProvider = 204,
  CreateCudaProviderOptions = 205,
  UpdateCudaProviderOptions = 206,
  CreateAndRegisterAllocatorV2 = 259,
  GetKeyValue = 297,
  ReleaseKeyValuePairs = 300,
  AllocatorGetStats = 319,
};

/// A call to ONNX Runtime failed. The message is the runtime's own.
class OrtFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;

  bool isOutOfMemory() const;
  /// On one line, without the runtime's source locations.
  std::string summary() const;
};

/// ONNX Runtime's C API, from a library that is opened at run time and never closed.
/// Nothing checks the arguments: give each exactly the type that the header declares, and void* for a handle.
class OrtApi {
 public:
  /// Throws BadInput where `library` cannot be opened, is something else, or is too old.
  explicit OrtApi(const std::string& library);

  /// "1.30.0".
  const std::string& version() const { return version_; }
  int minorVersion() const { return minorVersion_; }
  bool hasCudaProvider() const;
  bool hasArenaStatistics() const { return minorVersion_ >= kFirstOrtMinorWithStatistics; }

  template <typename Result, typename... Arguments>
  Result invoke(OrtCall function, Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(table_[static_cast<size_t>(function)])(arguments...);
  }
  /// For a function that returns a status. Throws OrtFailure.
  template <typename... Arguments>
  void call(OrtCall function, Arguments... arguments) const {
    check(invoke<void*>(function, arguments...));
  }
  /// Likewise, for one whose last parameter receives a handle.
  template <typename... Arguments>
  void* create(OrtCall function, Arguments... arguments) const {
    void* handle = nullptr;
    call(function, arguments..., &handle);
    return handle;
  }

 private:
  void check(void* status) const;

  void* const* table_ = nullptr;
  std::string version_;
  int minorVersion_ = 0;
};

}  // namespace memplan
