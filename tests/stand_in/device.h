#pragma once

#include <cstddef>
#include <cstdint>

/// The stand-in device: it hands out memory up to a capacity, and computes nothing. Its state lives in the stand-in
/// for the driver, which the other libraries link to. README.md lists the settings.
namespace stand_in {

constexpr const char* kDeviceName = "memplan stand-in device (not a GPU)";

/// A number from the environment.
int64_t setting(const char* name, int64_t fallback);

/// 75 for compute capability 7.5.
int capability();
size_t totalBytes();
size_t freeBytes();
/// Null where the device is full.
void* allocate(size_t bytes);
void release(void* pointer);
bool isOnDevice(const void* pointer);

}  // namespace stand_in
