#include <gmock/gmock.h>

#include "core/byte_size.h"
#include "job/device_table.h"

namespace memplan {
namespace {

std::string listedAs(std::string_view name) {
  const Device* device = findDevice(name);
  return device != nullptr ? device->name : "none";
}

TEST(DeviceNames, AreThoseThatTheDriverPrints) {
  EXPECT_EQ(listedAs("NVIDIA H100 80GB HBM3"), "h100");
  EXPECT_EQ(listedAs("NVIDIA H100 PCIe"), "h100");
  EXPECT_EQ(listedAs("NVIDIA H100 NVL"), "h100-nvl");
  EXPECT_EQ(listedAs("NVIDIA A100 80GB PCIe"), "a100-80");
  EXPECT_EQ(listedAs("NVIDIA A100-PCIE-40GB"), "a100-40");
  EXPECT_EQ(listedAs("Tesla V100S-PCIE-32GB"), "v100-32");
  EXPECT_EQ(listedAs("NVIDIA T4G"), "t4");
  EXPECT_EQ(listedAs("NVIDIA H20"), "h20");
  EXPECT_EQ(listedAs("NVIDIA GH200 480GB"), "gh200");
  EXPECT_EQ(listedAs("NVIDIA GB10"), "gb10");
  EXPECT_EQ(listedAs("NVIDIA RTX A6000"), "a6000");
  EXPECT_EQ(listedAs("NVIDIA RTX 6000 Ada Generation"), "rtx6000-ada");
  EXPECT_EQ(listedAs("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition"), "rtx-pro-6000");
  EXPECT_EQ(listedAs("NVIDIA GeForce RTX 4070 Ti SUPER"), "rtx4070-ti-super");
  EXPECT_EQ(listedAs("NVIDIA GeForce RTX 4060 Laptop GPU"), "rtx4060-laptop");
  EXPECT_EQ(listedAs("Jetson Orin NX 8GB"), "orin-nx-8");
}

TEST(DeviceNames, NeverStandForALargerCard) {
  EXPECT_EQ(listedAs("NVIDIA GeForce RTX 4090 Laptop GPU"), "none");
  EXPECT_EQ(listedAs("Tesla P100-PCIE-12GB"), "none");
  EXPECT_EQ(listedAs("NVIDIA L4-6Q"), "none");
  EXPECT_EQ(listedAs("Orin"), "none");
  EXPECT_EQ(findDevice("NVIDIA GeForce RTX 4060 Ti")->nominalGigabytes, 8);
  EXPECT_EQ(findDevice("RTX 4060 Ti 16GB")->nominalGigabytes, 16);
}

TEST(DeviceNames, AMigProfileNeedsItsCardUnlessOnlyOneHasIt) {
  EXPECT_EQ(listedAs("NVIDIA A100-SXM4-40GB MIG 1g.10gb"), "a100-40:1g.10gb");
  EXPECT_EQ(listedAs("NVIDIA H100 80GB HBM3 MIG 3g.40gb"), "h100:3g.40gb");
  EXPECT_EQ(listedAs("MIG 1g.5gb"), "a100-40:1g.5gb");
  EXPECT_EQ(listedAs("MIG 1g.10gb"), "none");
  EXPECT_EQ(listedAs("NVIDIA A30 MIG 1g.5gb"), "none");
}

TEST(DeviceTable, EachRowAnswersToItsOwnNames) {
  for (const Device& device : listedDevices()) {
    EXPECT_EQ(listedAs(device.name), device.name);
    for (const std::string& name : device.otherNames) EXPECT_EQ(listedAs(name), device.name);
    EXPECT_GE(device.capability, 53) << device.name;
    EXPECT_LT(device.totalBytes, device.nominalGigabytes * kGiB) << device.name;
  }
  EXPECT_EQ(findDevice("t4")->capability, 75);
  EXPECT_EQ(findDevice("rtx5090")->capability, 120);
}

}  // namespace
}  // namespace memplan
