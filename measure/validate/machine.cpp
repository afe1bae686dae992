#include "measure/validate/machine.h"

#include <fmt/core.h>
#include <unistd.h>

#include "core/error.h"
#include "core/text.h"
#include "measure/validate/child_process.h"
#include "measure/validate/cuda_device.h"
#include "measure/validate/find_ort.h"
#include "measure/validate/ort_api.h"

namespace memplan {
namespace {

struct MachineMessage {
  MessageText device{"cpu"};
  int64_t totalBytes = 0;
  int64_t availableBytes = 0;
  int capability = 0;
  bool sharesHostMemory = false;
  MessageText ortVersion;
  int ortMinorVersion = 0;
};

/// Returns what is missing, or "".
std::string probeGpu(MachineMessage& found) try {
  const CudaDevice device;
  found.device = MessageText(device.name());
  found.totalBytes = device.totalBytes();
  found.availableBytes = device.surelyAvailableBytes();
  found.capability = device.capability();
  found.sharesHostMemory = device.sharesHostMemory();
  return "";
} catch (const BadInput& missing) {
  return missing.what();
}

/// Likewise.
std::string probeOrt(const std::string& library, bool cuda, MachineMessage& found) try {
  const OrtApi api(library);
  found.ortVersion = MessageText(api.version());
  found.ortMinorVersion = api.minorVersion();
  if (!cuda || api.hasCudaProvider()) return "";
  return fmt::format("ONNX Runtime {} at {} has no CUDA provider (pip install onnxruntime-gpu)", api.version(),
                     printable(library));
} catch (const BadInput& missing) {
  return missing.what();
}

MachineMessage probeHere(const MachineNeeds& needs, const std::string& library) {
  MachineMessage found;
  found.totalBytes = found.availableBytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const std::string gpu = needs.cuda ? probeGpu(found) : "";
  const std::string ort = needs.ort ? probeOrt(library, needs.cuda, found) : "";
  if (!gpu.empty())
    throw BadInput(fmt::format("{}{}{}; run this on a machine with a GPU, or validate --runtime ort-cpu", gpu,
                               ort.empty() ? "" : ", and ", ort));
  if (!ort.empty()) throw BadInput(ort + (needs.cuda ? "; --replay needs only the GPU" : ""));
  return found;
}

}  // namespace

Machine probeMachine(const MachineNeeds& needs) {
  Machine machine{.ortLibrary = needs.ort ? findOrtLibrary(needs.ortLibrary) : ""};
  const std::optional<std::string> death =
      runInChild<MachineMessage>([&](const auto& send) { send(probeHere(needs, machine.ortLibrary)); },
                                 [&](const MachineMessage& found) {
                                   machine.device = found.device.str();
                                   machine.totalBytes = found.totalBytes;
                                   machine.availableBytes = found.availableBytes;
                                   machine.capability = found.capability;
                                   machine.sharesHostMemory = found.sharesHostMemory;
                                   machine.ortVersion = found.ortVersion.str();
                                   machine.ortMinorVersion = found.ortMinorVersion;
                                 });
  if (death)
    throw BadInput(fmt::format("the process that opened {} was {}; install it again",
                               needs.ort ? quote(machine.ortLibrary) : "the NVIDIA driver", *death));
  return machine;
}

}  // namespace memplan
