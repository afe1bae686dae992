// The stand-in for NVML, which sees the device as it is before a process makes its context.
#include "device.h"

extern "C" {

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetHandleByPciBusId_v2(const char* /*id*/, void** /*device*/) { return 0; }

/// `memory` is the total, what is free, and what is used.
int nvmlDeviceGetMemoryInfo(void* /*device*/, unsigned long long* memory) {
  constexpr int kNotSupported = 3;
  if (stand_in::setting("STAND_IN_NVML", 1) == 0) return kNotSupported;
  memory[0] = stand_in::totalBytes();
  memory[2] = stand_in::setting("STAND_IN_OTHERS", 0);
  memory[1] = memory[0] - memory[2];
  return 0;
}
}
