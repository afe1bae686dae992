#include <fmt/core.h>

#include "cli/shared_flags.h"
#include "core/byte_size.h"
#include "core/error.h"
#include "core/text.h"
#include "measure/validate/machine.h"

namespace memplan {
namespace {

/// An Orin with a desktop was reported to use 1,957 MiB before any model was loaded.
constexpr int64_t kSystemBytesOfSharedPool = 2 * kGiB;

constexpr int64_t kMostBytesOfCommonCards = 144 * kGiB;

Budget budgetOfLocalGpu() try {
  const Machine machine = probeMachine({.ort = false});
  // An unlisted card may be a large one, so it gets the largest context that is listed.
  Device device{.kind = isSharedPoolName(machine.device) ? Device::Kind::SharedPool : Device::Kind::Card};
  for (const Device& listed : listedDevices())
    device.extraContextBytes = std::max(device.extraContextBytes, listed.extraContextBytes);
  if (const Device* listed = findDevice(machine.device)) device = *listed;
  device.name = machine.device;
  device.capability = machine.capability;
  if (machine.sharesHostMemory) device.kind = Device::Kind::SharedPool;
  device.totalBytes = device.kind == Device::Kind::SharedPool ? machine.totalBytes : machine.availableBytes;
  return Budget::of(device);
} catch (const BadInput& error) {
  throw BadInput(
      fmt::format("--gpu auto: {}; name a device of memplan gpus, or give --vram", split(error.what(), ';').front()));
}

Budget budgetOfGpu(const std::string& gpu) {
  if (lowercase(gpu) == "auto") return budgetOfLocalGpu();
  return namesProfileFile(gpu) ? Budget::of(readDeviceProfile(gpu)) : Budget::of(requireDevice(gpu));
}

}  // namespace

bool namesProfileFile(const std::string& gpu) {
  return lowercase(gpu).ends_with(".json") || gpu.find('/') != std::string::npos;
}

void BudgetFlags::declare(std::vector<Flag>& flags) {
  flags.insert(flags.end(),
               {{"--vram", "SIZE", "The budget: 15G (2^30 each) or 16GB (10^9); unlimited without it", &vram},
                {"--gpu", "NAME", "A device of memplan gpus, auto for the local one, or a profile.json", &gpu},
                {"--overhead", "SIZE", "Replaces the estimate for context and libraries", &overhead},
                {"--reserve", "SIZE", "Memory that others use, taken off the budget; 2G on a Jetson", &reserve}});
}

Budget BudgetFlags::parse() const {
  Budget budget = gpu.empty() ? Budget() : budgetOfGpu(gpu);
  int64_t reserved = budget.sharedPool && vram.empty() ? kSystemBytesOfSharedPool : 0;
  if (!vram.empty()) {
    const int64_t bytes = parseByteSize(vram, "--vram");
    if (bytes == 0) throw BadInput("--vram: the budget is 0; give a size such as 15G, or drop the flag");
    if (bytes > budget.bytes.value_or(kInfinity)) {
      throw BadInput(fmt::format("--vram: {} is more than {} has, which is {}; drop one of --vram and --gpu",
                                 formatBytes(bytes), printable(budget.device), formatBytes(*budget.bytes)));
    }
    budget.bytes = bytes;
  }
  // A budget past the common cards is that of a B200, whose cuDNN takes more workspace than theirs.
  if (gpu.empty() && budget.bytes > kMostBytesOfCommonCards) budget.capability = requireDevice("b200").capability;
  if (!reserve.empty()) reserved = parseByteSize(reserve, "--reserve");
  if (reserved > 0 && reserved >= budget.bytes.value_or(0))
    throw BadInput("--reserve leaves no budget; give a --gpu or a --vram that is larger");
  if (budget.bytes) *budget.bytes -= reserved;
  if (!overhead.empty()) budget.givenOverheadBytes = parseByteSize(overhead, "--overhead");
  return budget;
}

}  // namespace memplan
