#include "measure/diagnose/snapshot.h"

#include <fmt/core.h>
#include <llvm/ADT/DenseMap.h>

#include <map>

#include "core/error.h"
#include "core/limits.h"
#include "measure/diagnose/pickle.h"

namespace memplan {
namespace {

class SnapshotReader {
 public:
  explicit SnapshotReader(std::string_view bytes)
      : pickle_(bytes), recordsLeft_(std::min(bytes.size(), limits::kSnapshotRecords)) {}

  Snapshot read() && {
    const Value root = pickle_.root();
    const Value segments = root.kind == Pickle::Kind::List ? root : pickle_.field(root, "segments");
    if (segments.kind != Pickle::Kind::List) foreign();
    for (const Value segment : records(segments)) readSegment(segment);
    int64_t index = 0;
    for (const Value trace : records(pickle_.field(root, "device_traces"))) {
      for (const Value entry : records(trace)) readEvent(entry, devices_[index]);
      ++index;
    }
    readStepTimes(pickle_.field(root, "external_annotations"));
    readSettings(pickle_.field(root, "allocator_settings"));
    for (auto& [number, device] : devices_) {
      device.index = number;
      snapshot_.devices.push_back(std::move(device));
    }
    if (snapshot_.devices.empty())
      throw BadInput("is a snapshot with no memory in it; take it while the job uses the GPU");
    return std::move(snapshot_);
  }

 private:
  using Value = Pickle::Value;
  struct Frame {
    uint32_t site = 0;
    bool isPython = false;
    bool isLibrary = false;
    bool isModelCall = false;
  };

  [[noreturn]] static void foreign() {
    throw BadInput("is a pickle, but no memory snapshot; write one with torch.cuda.memory._dump_snapshot");
  }

  /// A list can be referred to many times, so the records are counted as they are read.
  llvm::ArrayRef<Value> records(Value list) {
    const llvm::ArrayRef<Value> items = pickle_.items(list);
    if (items.size() > recordsLeft_)
      throw BadInput("has more records than memplan reads; record with a lower max_entries");
    recordsLeft_ -= items.size();
    return items;
  }

  int64_t number(Value dict, std::string_view key, std::optional<int64_t> fallback = std::nullopt) const {
    const std::optional<int64_t> value = Pickle::integer(pickle_.field(dict, key));
    if (!value && !fallback) foreign();
    return value ? *value : *fallback;
  }
  int64_t size(Value dict, std::string_view key) {
    const int64_t bytes = number(dict, key);
    if (bytes < 0 || bytes > limits::kSnapshotBlockBytes)
      throw BadInput("has a block of no real size; record the snapshot again");
    return bytes;
  }
  uint32_t streamOf(Value dict) {
    const uint32_t stream = streams_.try_emplace(number(dict, "stream", 0), streams_.size()).first->second;
    if (streams_.size() > limits::kSnapshotStreams) throw BadInput("has more streams than memplan reads");
    return stream;
  }

  const Frame& frameOf(Value frame) {
    const auto [entry, isNew] = frames_.try_emplace(frame.kind == Pickle::Kind::Dict ? frame.payload : -1);
    if (!isNew) return entry->second;
    const std::string_view file = pickle_.text(pickle_.field(frame, "filename")).substr(0, 1024);
    const std::string_view name = pickle_.text(pickle_.field(frame, "name")).substr(0, 200);
    Frame& parsed = entry->second;
    parsed.isPython = file.ends_with(".py") || file.starts_with('<');
    parsed.isLibrary = file.find("/torch/") != file.npos || file.find("\\torch\\") != file.npos;
    parsed.isModelCall = parsed.isPython && (name == "forward" || name == "_call_impl" || name == "backward");
    if (!parsed.isPython) return parsed;
    std::string site =
        fmt::format("{}:{} in {}", file.substr(file.find_last_of("/\\") + 1), number(frame, "line", 0), name);
    const auto [known, isNewSite] = siteNumbers_.try_emplace(site, snapshot_.sites.size());
    if (isNewSite) snapshot_.sites.push_back(std::move(site));
    parsed.site = known->second;
    return parsed;
  }

  /// The innermost Python line outside PyTorch.
  std::pair<uint32_t, SnapshotEvent::Place> readStack(Value record) {
    constexpr size_t kMostFrames = 256;
    const Value stack = pickle_.field(record, "frames");
    if (pickle_.items(stack).empty()) return {};
    const auto [entry, isNew] = stacks_.try_emplace(int64_t{stack.payload});
    auto& [site, place] = entry->second;
    for (const Value item : pickle_.items(stack).take_front(isNew ? kMostFrames : 0)) {
      const Frame& frame = frameOf(item);
      if (site == 0 && !frame.isLibrary) site = frame.site;
      if (frame.isPython && place != SnapshotEvent::Place::InModel)
        place = frame.isModelCall ? SnapshotEvent::Place::InModel : SnapshotEvent::Place::Outside;
      if (site != 0 && place == SnapshotEvent::Place::InModel) break;
    }
    return entry->second;
  }

  void readSegment(Value segment) {
    DeviceSnapshot& device = devices_[number(segment, "device", 0)];
    const SnapshotSpan whole{number(segment, "address"), size(segment, "total_size"), streamOf(segment)};
    device.segments.push_back(whole);
    device.isExpandable = device.isExpandable || number(segment, "is_expandable", 0) != 0;
    int64_t address = whole.address;
    for (const Value block : records(pickle_.field(segment, "blocks"))) {
      const int64_t bytes = size(block, "size");
      address = number(block, "address", address);
      // Old files have the stack in a history.
      const llvm::ArrayRef<Value> history = pickle_.items(pickle_.field(block, "history"));
      if (pickle_.text(pickle_.field(block, "state")).starts_with("active"))
        device.blocks.push_back(
            {address, bytes, whole.stream, readStack(history.empty() ? block : history.front()).first});
      address += bytes;
    }
  }

  void readEvent(Value entry, DeviceSnapshot& device) {
    using enum SnapshotEvent::Action;
    static const std::map<std::string_view, SnapshotEvent::Action> actions = {
        {"alloc", Allocate},        {"free_completed", Free}, {"free", Free},
        {"segment_alloc", Reserve}, {"segment_map", Reserve}, {"segment_free", Release},
        {"segment_unmap", Release}, {"oom", OutOfMemory}};
    const std::string_view name = pickle_.text(pickle_.field(entry, "action"));
    const auto action = actions.find(name);
    if (action == actions.end()) return;
    device.isExpandable = device.isExpandable || name == "segment_map";
    const bool failed = action->second == OutOfMemory;
    SnapshotEvent event{
        .action = action->second,
        .stream = streamOf(entry),
        .address = failed ? std::clamp<int64_t>(number(entry, "device_free", 0), 0, limits::kSnapshotBlockBytes)
                          : number(entry, "addr"),
        .bytes = failed ? std::clamp<int64_t>(number(entry, "size"), 1, limits::kBytes) : size(entry, "size"),
        .microseconds = number(entry, "time_us", 0)};
    std::tie(event.site, event.place) = readStack(entry);
    if (event.bytes > 0) device.events.push_back(event);
  }

  void readStepTimes(Value annotations) {
    const llvm::ArrayRef<Value> all = records(annotations);
    for (const std::string_view marker :
         {"ProfilerStep", "enumerate(DataLoader)", "Optimizer.step", "Optimizer.zero_grad"}) {
      std::map<int64_t, std::vector<int64_t>> times;
      for (const Value note : all) {
        if (pickle_.text(pickle_.field(note, "name")).starts_with(marker) &&
            pickle_.text(pickle_.field(note, "stage")) == "END")
          times[number(note, "device", 0)].push_back(number(note, "time_us", 0));
      }
      for (auto& [index, device] : devices_)
        if (times.contains(index) && times[index].size() > device.stepTimes.size())
          device.stepTimes = std::move(times[index]);
    }
  }

  void readSettings(Value settings) {
    constexpr size_t kLongestConfig = 4096;
    const std::string_view config = pickle_.text(pickle_.field(settings, "PYTORCH_CUDA_ALLOC_CONF"));
    for (const std::string& option : AllocatorSettings::optionsOf(config.substr(0, kLongestConfig))) {
      try {
        snapshot_.settings = snapshot_.settings.withOption(option);
      } catch (const BadInput& error) {
        snapshot_.notes.push_back(fmt::format("The replays leave out one setting: {}.", error.what()));
      }
    }
    if (const int64_t bytes = number(settings, "max_split_size", -1); bytes >= 20 * kMiB)
      snapshot_.settings.maxSplitBytes = bytes;
  }

  Pickle pickle_;
  size_t recordsLeft_;
  Snapshot snapshot_;
  std::map<int64_t, DeviceSnapshot> devices_;
  std::map<int64_t, uint32_t> streams_;
  llvm::DenseMap<int64_t, Frame> frames_;
  llvm::DenseMap<int64_t, std::pair<uint32_t, SnapshotEvent::Place>> stacks_;
  std::map<std::string, uint32_t> siteNumbers_;
};

}  // namespace

Snapshot parseSnapshot(std::string_view bytes) { return SnapshotReader(bytes).read(); }

}  // namespace memplan
