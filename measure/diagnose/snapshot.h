#pragma once

#include <string>
#include <vector>

#include "cost_models/torch/allocator/allocator_settings.h"

/// A PyTorch memory snapshot, as the file states it.
namespace memplan {

struct SnapshotEvent {
  enum class Action : uint8_t { Allocate, Free, Reserve, Release, OutOfMemory };
  /// By its stack: in a module's call or in backward, outside both, or not recorded.
  enum class Place : uint8_t { Unknown, InModel, Outside };

  Action action = Action::Allocate;
  Place place = Place::Unknown;
  uint32_t stream = 0;  ///< Numbered from 0.
  uint32_t site = 0;    ///< In Snapshot::sites.
  int64_t address = 0;  ///< For OutOfMemory, the bytes that the device had free.
  int64_t bytes = 0;
  int64_t microseconds = 0;
};

/// A segment, or a block in use.
struct SnapshotSpan {
  int64_t address = 0;
  int64_t bytes = 0;
  uint32_t stream = 0;
  uint32_t site = 0;
};

struct DeviceSnapshot {
  int64_t index = 0;
  std::vector<SnapshotSpan> segments;  ///< At the end, as are the blocks.
  std::vector<SnapshotSpan> blocks;
  std::vector<SnapshotEvent> events;
  std::vector<int64_t> stepTimes;  ///< When each step ended, if the job marked that.
  bool isExpandable = false;
};

struct Snapshot {
  std::vector<DeviceSnapshot> devices;
  std::vector<std::string> sites = {""};  ///< "train.py:40 in main". The first is for no stack.
  AllocatorSettings settings;
  std::vector<std::string> notes;
};

/// Throws BadInput, which names no file.
Snapshot parseSnapshot(std::string_view bytes);

}  // namespace memplan
