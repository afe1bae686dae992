#include <fmt/core.h>

#include "cli/torch_flags.h"
#include "cli/tracer/trace_json.h"
#include "cli/tracer/trace_sources.h"
#include "core/error.h"
#include "core/text.h"
#include "core/whole_text.h"

namespace memplan {
namespace {

constexpr size_t kLargestTraceFile = size_t{1} << 28;

class SavedTraces final : public StoredTraces {
 public:
  explicit SavedTraces(const std::string& path)
      : path_(printable(path)), text_(readSmallText(path, kLargestTraceFile)) {
    try {
      const nlohmann::json json = nlohmann::json::parse(text_);
      if (json.at("memplan_trace") != kTraceFileVersion)
        throw BadInput(fmt::format("this memplan reads version {} of a trace; upgrade memplan", kTraceFileVersion));
      outline_ = outlineFromJson(json.at("model"));
      covered_ = rangesFromJson(json.at("ranges"));
      for (const nlohmann::json& trace : json.at("traces")) traces_.push_back(traceFromJson(trace));
      if (traces_.empty()) throw BadInput("it holds no trace; save it again");
    } catch (const nlohmann::json::exception& error) {
      fail(fmt::format("the trace is damaged ({}); save it again", printable(shortened(error.what()))));
    } catch (const BadInput& error) {
      fail(error.what());
    }
  }

  const TraceOutline& outline() const override { return outline_; }
  const TracedJob& job() const { return traces_.front().job; }
  std::string formatFile(const TraceScope& /*scope*/, const Named<Interval>& /*ranges*/) const override {
    return text_;
  }

  const Trace& traceOf(const TracedJob& wanted, int capability, const TraceScope& scope) override {
    for (const auto& [name, asked] : scope.ranges) {
      const auto traced = findNamed(covered_, name);
      if (traced == covered_.end()) fail(fmt::format("it has no range for {}; save it again", quote(name)));
      if (!traced->second.contains(asked.lo) || !traced->second.contains(asked.hi))
        fail(fmt::format("it covers {} {}; trace the model again for a wider range", printable(name),
                         IntSet(traced->second).toString()));
    }
    if (std::ranges::count(traces_, wanted, &Trace::job) == 0)
      fail(fmt::format("it was traced {}; trace the model again for another job", describe(job())));
    for (const Trace& trace : traces_) {
      if (trace.job != wanted || !trace.cards.contains(capability)) continue;
      if (trace.lastBatch > 0 && !scope.batches.empty() && scope.batches.back() > trace.lastBatch)
        fail(fmt::format("it covers batches up to {}; trace the model again for a larger one", trace.lastBatch));
      return trace;
    }
    fail("it was traced for a card with other attention kernels; trace the model again with this --gpu");
  }

 private:
  static std::string shortened(std::string_view message) {
    constexpr size_t kLongest = 120;
    return std::string(trim(message.substr(message.find(']') + 1, kLongest)));
  }

  static std::string describe(const TracedJob& job) {
    RuntimeOptions options;
    job.fillIn(options);
    const std::string flags = flagsForChange(RuntimeOptions(), options);
    return flags.empty() ? "for plain inference" : "with " + printable(flags);
  }

  [[noreturn]] void fail(std::string_view why) const { throw BadInput(fmt::format("{}: {}", path_, why)); }

  std::string path_;
  std::string text_;
  TraceOutline outline_;
  Named<Interval> covered_;
  std::vector<Trace> traces_;
};

}  // namespace

std::pair<std::shared_ptr<StoredTraces>, TracedJob> readTraceFile(const std::string& path) {
  const auto saved = std::make_shared<SavedTraces>(path);
  return {saved, saved->job()};
}

}  // namespace memplan
