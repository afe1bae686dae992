#pragma once

#include <cstdint>
#include <string>

namespace memplan {

/// What real runs will use.
struct Machine {
  std::string device;      ///< The name that the driver gives, or "cpu".
  int64_t totalBytes = 0;  ///< Of the GPU, or of the host.
  /// Less what other processes hold. Where NVML cannot tell, a bare context is taken off too.
  int64_t availableBytes = 0;
  int capability = 0;  ///< 75 for compute capability 7.5; 0 for the CPU.
  bool sharesHostMemory = false;
  std::string ortLibrary;  ///< Empty where none was asked for.
  std::string ortVersion;
  int ortMinorVersion = 0;
};

struct MachineNeeds {
  bool cuda = true;
  bool ort = true;
  std::string ortLibrary;  ///< --ort-library.
};

/// Looks in a child process. Throws BadInput that names everything that is missing: there is no fallback.
Machine probeMachine(const MachineNeeds& needs);

}  // namespace memplan
