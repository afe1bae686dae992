// Settings for libraries that prepare batches: Hugging Face, kohya's sd-scripts, Lhotse and NeMo.
#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <sys/stat.h>

#include <cmath>

#include "cli/emit/formats.h"
#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

/// It suits every model family that sd-scripts trains.
constexpr int64_t kKohyaStep = 64;

std::string huggingFaceSize(const ResizeRule& rule) {
  if (rule.kind == ResizeRule::Kind::Exact) return fmt::format(R"("height": {}, "width": {})", rule.first, rule.second);
  if (rule.kind == ResizeRule::Kind::Within)
    return fmt::format(R"("max_height": {}, "max_width": {})", rule.first, rule.second);
  return fmt::format(R"("shortest_edge": {}{})", rule.first,
                     rule.second > 0 ? fmt::format(R"(, "longest_edge": {})", rule.second) : "");
}

std::string tokenizerArguments(const IntSet& lengths) {
  const Interval range = lengths.hull();
  IntSet multiples;
  for (int64_t i = 1; i <= lengths.count() && range.lo > 1; ++i) multiples.add(Interval::of(i * range.lo));
  const std::string padding = lengths.count() == range.count() && range.lo <= 1 ? R"("longest")"
                              : lengths == multiples && !range.isPoint()
                                  ? fmt::format(R"("longest", "pad_to_multiple_of": {})", range.lo)
                                  : R"("max_length")";
  return fmt::format("{{\"padding\": {}, \"truncation\": true, \"max_length\": {}}}\n", padding, range.hi);
}

struct KohyaBuckets {
  int64_t resolution;  ///< Its square is the area of a bucket.
  int64_t shortest;
  int64_t longest;

  /// Whether the plan has every bucket that sd-scripts derives from these.
  bool within(const BucketSpace& space, int64_t batch) const {
    const auto planned = [&](Extent sides) { return space.padded(sides) == sides && space.shape(sides, batch); };
    for (int64_t width = shortest; width <= longest; width += kKohyaStep) {
      const int64_t height = std::min(longest, resolution * resolution / width / kKohyaStep * kKohyaStep);
      if (height >= shortest && !(planned({height, width}) && planned({width, height}))) return false;
    }
    return planned({resolution, resolution});
  }
};

std::optional<KohyaBuckets> largestKohyaBuckets(const BucketSpace& space, int64_t batch) {
  constexpr int64_t kLongestSide = 8192;
  const Interval heights = space.heights().hull();
  const Interval widths = space.widths().hull();
  const int64_t least = roundUp(std::max(heights.lo, widths.lo), kKohyaStep);
  const int64_t most = std::min({heights.hi, widths.hi, kLongestSide}) / kKohyaStep * kKohyaStep;
  for (int64_t resolution = most; resolution >= least; resolution -= kKohyaStep) {
    for (int64_t longest = most; longest >= resolution; longest -= kKohyaStep)
      if (const KohyaBuckets buckets{resolution, least, longest}; buckets.within(space, batch)) return buckets;
  }
  return std::nullopt;
}

std::string kohyaImageFolder(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) return "\"train\"";
  if (printable(path) != path) throw BadInput("the folder's path cannot be written in TOML; rename it");
  std::string text;
  for (const char c : path) text += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return '"' + text + '"';
}

struct DurationBins {
  std::vector<std::string> seconds;
  std::vector<int64_t> batches;
};

DurationBins durationBins(const Deployment& deployment) {
  if (deployment.axes().width)
    throw BadInput("it buckets by duration, and this plan is for images; use another format");
  if (!deployment.sized.rate)
    throw BadInput("its bins are in seconds; add --rate with the samples or frames in a second, as in --rate 16000");
  DurationBins bins;
  for (const Profile& profile : deployment.profiles) {
    // Rounded down, so that no utterance in a bin is longer than its bucket.
    const int64_t length = profile.largest()[deployment.axes().height];
    const long double nanoseconds = std::floor(static_cast<long double>(length) * 1e9L / *deployment.sized.rate);
    std::string text = fmt::format("{:.9f}", nanoseconds / 1e9L);
    text.erase(std::max(text.find_last_not_of('0'), text.find('.') + 1) + 1);
    bins.seconds.push_back(std::move(text));
    bins.batches.push_back(profile.batch);
  }
  return bins;
}

}  // namespace

std::string writeHuggingFaceConfig(const Deployment& deployment, ConfigNotes& notes) {
  const Profile& profile = deployment.enclosing(notes);
  const Point largest = profile.largest();
  const BucketAxes& axes = deployment.axes();
  notes.push_back(fmt::format("This format has no batch size: use at most {}.", profile.batch));
  if (!axes.width) return tokenizerArguments(profile.shapes.dimensions[axes.height].values);

  // An image larger than pad_size is an error there, which is what keeps to the plan.
  const int64_t height = largest[axes.height];
  const int64_t width = largest[*axes.width];
  const std::optional<ResizeRule>& rule = deployment.sized.resize;
  if (!rule) {
    notes.emplace_back(
        "The processor keeps its own resizing, and fails if that gives more than pad_size; plan with its rule as "
        "--resize.");
  }
  notes.emplace_back(
      "Some processors, such as those of BEiT, ConvNeXt, DPT and ViLT, ignore pad_size; pad their output with "
      "memplan.torch.PadToBucket.");
  return fmt::format("{{{}\"do_pad\": true, \"pad_size\": {{\"height\": {}, \"width\": {}}}}}\n",
                     rule ? fmt::format(R"("do_resize": true, "size": {{{}}}, )", huggingFaceSize(*rule)) : "", height,
                     width);
}

std::string writeKohyaConfig(const Deployment& deployment, ConfigNotes& notes) {
  if (!deployment.axes().width) throw BadInput("it is for images, and this plan is for lengths; use another format");
  // sd-scripts derives its own buckets from an area, and takes no list of them.
  const Profile& profile = deployment.enclosing(notes);
  const BucketSpace space(profile.shapes, deployment.axes());
  const Extent sides = deployment.sidesOf(profile);
  std::string sizes;
  if (const auto buckets = largestKohyaBuckets(space, profile.batch)) {
    sizes = fmt::format(
        "resolution = {}\nenable_bucket = true\nmin_bucket_reso = {}\nmax_bucket_reso = {}\nbucket_reso_steps = {}\n",
        buckets->resolution, buckets->shortest, buckets->longest, kKohyaStep);
  } else if (sides.height % kKohyaStep == 0 && sides.width % kKohyaStep == 0 && space.shape(sides, profile.batch)) {
    sizes = fmt::format("resolution = [{}, {}]\nenable_bucket = false\n", sides.width, sides.height);
  } else {
    throw BadInput(
        "its sides are multiples of 64, which the plan does not cover; plan them, as with --res 512..1024:64");
  }
  return fmt::format("[[datasets]]\n{}batch_size = {}\n\n[[datasets.subsets]]\nimage_dir = {}\n", sizes, profile.batch,
                     kohyaImageFolder(deployment.sizesPath));
}

std::string writeLhotseConfig(const Deployment& deployment, ConfigNotes& notes) {
  const DurationBins bins = durationBins(deployment);
  notes.push_back(fmt::format("Lhotse fails on a cut longer than {} s.", bins.seconds.back()));
  return fmt::format("{{\"max_seq_len_buckets\": [{}], \"batch_sizes\": [{}]}}\n", fmt::join(bins.seconds, ", "),
                     fmt::join(bins.batches, ", "));
}

std::string writeNemoConfig(const Deployment& deployment, ConfigNotes& notes) {
  const DurationBins bins = durationBins(deployment);
  notes.emplace_back("These keys go under model.train_ds. NeMo drops an utterance longer than max_duration.");
  return fmt::format(
      "use_lhotse: true\nuse_bucketing: true\nnum_buckets: {}\nbucket_duration_bins: [{}]\nbucket_batch_size: [{}]\n"
      "batch_size: null\nmax_duration: {}\n",
      bins.seconds.size(), fmt::join(bins.seconds, ", "), fmt::join(bins.batches, ", "), bins.seconds.back());
}

}  // namespace memplan
