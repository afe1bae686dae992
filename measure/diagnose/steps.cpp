#include <utility>

#include "measure/diagnose/history.h"

namespace memplan {
namespace {

std::vector<size_t> startsByMarkers(const DeviceSnapshot& device) {
  std::vector<size_t> starts;
  size_t marker = 0;
  for (size_t e = 0; e < device.events.size(); ++e) {
    const size_t before = marker;
    while (marker < device.stepTimes.size() && device.stepTimes[marker] < device.events[e].microseconds) ++marker;
    if (marker > before) starts.push_back(e);
  }
  return starts;
}

/// A step starts where the program allocates in a model's call, after it was last seen outside one.
std::vector<size_t> startsByModelCalls(const DeviceSnapshot& device) {
  std::vector<size_t> starts;
  bool wasOutside = true;
  for (size_t e = 0; e < device.events.size(); ++e) {
    const SnapshotEvent& event = device.events[e];
    if (event.place == SnapshotEvent::Place::Outside) wasOutside = true;
    if (event.place != SnapshotEvent::Place::InModel || event.action != SnapshotEvent::Action::Allocate) continue;
    if (std::exchange(wasOutside, false)) starts.push_back(e);
  }
  return starts;
}

/// A step ends where memory has given back most of what it gained, by an amount like the steps before.
std::vector<size_t> startsByTroughs(const History& history) {
  std::vector<size_t> starts;
  int64_t floor = history.allocated.front();
  int64_t peak = floor;
  int64_t usualFall = 0;
  for (size_t e = 1; e < history.device->events.size(); ++e) {
    const int64_t now = history.allocated[e];
    peak = std::max(peak, now);
    const int64_t fall = peak - now;
    const bool turns = history.allocated[e + 1] > now || history.reserved[e + 1] > history.reserved[e];
    // The first step also loads the weights, so it gives back a smaller share.
    if (!turns || fall == 0 || fall < usualFall / 4 || fall < (peak - floor) / (starts.empty() ? 16 : 2)) continue;
    starts.push_back(e);
    usualFall = fall;
    peak = floor = now;
  }
  return starts;
}

}  // namespace

size_t Steps::of(size_t event) const {
  return std::min<size_t>(std::ranges::upper_bound(starts, event) - starts.begin(), count()) - 1;
}

Steps findSteps(const History& history) {
  Steps steps{startsByMarkers(*history.device)};
  if (steps.starts.size() < 2) {
    std::vector<size_t> calls = startsByModelCalls(*history.device);
    steps.areGuessed = calls.empty() && steps.starts.empty();
    if (!calls.empty()) steps.starts.assign(calls.begin() + 1, calls.end());
    if (steps.areGuessed) steps.starts = startsByTroughs(history);
  }
  std::erase(steps.starts, 0);
  steps.starts.insert(steps.starts.begin(), 0);
  steps.starts.push_back(history.device->events.size());
  return steps;
}

}  // namespace memplan
