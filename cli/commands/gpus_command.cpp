#include <fmt/core.h>

#include "cli/command.h"
#include "cli/json_writer.h"
#include "cli/report/text_layout.h"
#include "core/byte_size.h"
#include "core/text.h"
#include "job/device_table.h"

namespace memplan {
namespace {

class GpusCommand final : public Command {
 public:
  About about() const override {
    return {"gpus", "Lists the devices that --gpu knows, with the memory that CUDA really gets.", {"memplan gpus"}};
  }

  std::vector<Flag> flags() override { return {}; }

  ExitCode run(Console& console) override {
    if (json) {
      JsonWriter::document(console.out, [](JsonWriter& out) {
        out.array("gpus", [&] {
          for (const Device& device : listedDevices()) out.object([&] { write(out, device); });
        });
      });
      return ExitCode::Ok;
    }
    std::vector<std::vector<std::string>> rows = {
        {"name", "kind", "capability", "nominal", "CUDA gets", "extra context"}};
    for (const Device& device : listedDevices()) {
      rows.push_back({device.name, std::string(nameOf(device.kind)),
                      fmt::format("{}.{}", device.capability / 10, device.capability % 10),
                      fmt::format("{} GB", device.nominalGigabytes), withCommas(device.totalBytes / kMiB) + " MiB",
                      withCommas(device.extraContextBytes / kMiB) + " MiB"});
    }
    console.out = formatTable(rows, "llrrrr", "") +
                  "\nThe figures are from public reports; --json names them. A slice is of MIG, and a shared pool also "
                  "holds the host's memory.\n--gpu also takes the names that nvidia-smi prints.\n";
    return ExitCode::Ok;
  }

 private:
  static void write(JsonWriter& out, const Device& device) {
    out.field("name", device.name).field("kind", nameOf(device.kind)).field("nominal_gb", device.nominalGigabytes);
    out.field("total_bytes", device.totalBytes).field("extra_context_bytes", device.extraContextBytes);
    out.field("capability", int64_t{device.capability}).field("source", device.source);
  }
};

}  // namespace

std::unique_ptr<Command> makeGpusCommand() { return std::make_unique<GpusCommand>(); }

}  // namespace memplan
