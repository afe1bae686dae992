#include "job/profile.h"

#include <gmock/gmock.h>

#include <unistd.h>
#include <fstream>
#include "core/error.h"
#include "job/budget.h"

namespace memplan {
namespace {

using testing::HasSubstr;

const DeviceProfile kSavedProfile{.device = "Card \"A\"",
                                  .capacityBytes = int64_t{15} << 30,
                                  .contextBytes = 300,
                                  .workspaceBytes = 70,
                                  .runtime = "ONNX Runtime 1.30.0",
                                  .model = "m.onnx"};

std::string profileError(const std::string& text) {
  try {
    parseDeviceProfile(text);
  } catch (const BadInput& error) {
    return error.what();
  }
  return "accepted";
}

TEST(DeviceProfile, ReadsBackWhatWasWritten) {
  EXPECT_EQ(parseDeviceProfile(formatDeviceProfile(kSavedProfile)), kSavedProfile);
  const DeviceProfile bare{.capacityBytes = 1};
  EXPECT_EQ(parseDeviceProfile(formatDeviceProfile(bare)), bare);
}

TEST(DeviceProfile, ReadsWhatWindowsSaves) {
  const std::string text = formatDeviceProfile(kSavedProfile);
  std::string wide = "\xFF\xFE";
  for (const char c : text) wide += {c, '\0'};
  const std::string path = testing::TempDir() + "profile-" + std::to_string(getpid());
  for (const std::string& bytes : {"\xEF\xBB\xBF" + text, wide, wide.substr(2)}) {
    std::ofstream(path, std::ios::binary) << bytes;
    EXPECT_EQ(readDeviceProfile(path), kSavedProfile);
  }
  std::remove(path.c_str());
}

TEST(DeviceProfile, GivesABudgetItsContextAndItsCard) {
  const Budget budget = Budget::of(DeviceProfile{.device = "Tesla T4", .capacityBytes = 1000, .contextBytes = 300});
  EXPECT_EQ(budget.bytes, 1000);
  EXPECT_EQ(budget.measuredContextBytes, 300);
  EXPECT_EQ(budget.capability, 75);
}

TEST(DeviceProfile, RefusesWhatItCannotTrust) {
  const std::string head = R"({"format": "memplan-device-profile", "version": 1)";
  EXPECT_THAT(profileError(""), HasSubstr("not valid JSON"));
  EXPECT_THAT(profileError("[1]"), HasSubstr("not a device profile"));
  EXPECT_THAT(profileError(R"({"format": "memplan-device-profile", "version": 2})"), HasSubstr("upgrade memplan"));
  EXPECT_THAT(profileError(head + "}"), HasSubstr("no \"capacity_bytes\""));
  for (const char* bad : {"-1", "1.5", "1e30", "\"15G\""})
    EXPECT_THAT(profileError(head + ", \"capacity_bytes\": 9, \"context_bytes\": " + bad + "}"),
                HasSubstr("context_bytes"));
}

}  // namespace
}  // namespace memplan
