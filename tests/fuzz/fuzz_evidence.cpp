// Any bytes as a snapshot, a log or a message. BadInput is the only way to fail.
#include "core/error.h"
#include "measure/diagnose/diagnosis.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    memplan::diagnose(memplan::bytesOfText({reinterpret_cast<const char*>(data), size}), {});
  } catch (const memplan::BadInput&) {
  }
  return 0;
}
