// Settings for libraries that prepare batches: Hugging Face, kohya's sd-scripts, Lhotse and NeMo.
#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <sys/stat.h>

#include <cmath>

#include "cli/emit/formats.h"
#include "cli/emit/image_processors.h"
#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

/// It suits every model family that sd-scripts trains.
constexpr int64_t kKohyaStep = 64;

void writeHuggingFaceSize(JsonWriter& json, const ResizeRule& rule) {
  if (rule.kind == ResizeRule::Kind::Exact) {
    json.field("height", rule.first).field("width", rule.second);
  } else if (rule.kind == ResizeRule::Kind::Within) {
    json.field("max_height", rule.first).field("max_width", rule.second);
  } else {
    json.field("shortest_edge", rule.first);
    if (rule.second > 0) json.field("longest_edge", rule.second);
  }
}

std::string tokenizerArguments(const IntSet& lengths) {
  const Interval range = lengths.hull();
  IntSet multiples;
  for (int64_t i = 1; i <= lengths.count() && range.lo > 1; ++i) multiples.add(Interval::of(i * range.lo));
  const bool takesAny = lengths.count() == range.count() && range.lo <= 1;
  const bool takesMultiples = lengths == multiples && !range.isPoint();
  std::string out;
  JsonWriter::plainDocument(out, [&](JsonWriter& json) {
    json.field("padding", takesAny || takesMultiples ? "longest" : "max_length");
    if (takesMultiples) json.field("pad_to_multiple_of", range.lo);
    json.field("truncation", true).field("max_length", range.hi);
  });
  return out;
}

void requirePaddingProcessor(const std::string& modelPath, ConfigNotes& notes) {
  constexpr std::string_view kRemedy =
      "leave it as it is, and pad its output with memplan.torch.PadToBucket and --emit torch";
  const std::optional<std::string> family = processorFamilyBeside(modelPath);
  if (!family) {
    notes.push_back(
        fmt::format("No preprocessor_config.json beside the model names its processor. If that ignores pad_size, as "
                    "those of BEiT, ConvNeXt, DPT and ViLT do, {}.",
                    kRemedy));
  } else if (!padsToSize(*family)) {
    throw BadInput(fmt::format("the image processor of {} does not pad to a pad_size; {}", quote(*family), kRemedy));
  }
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
  requirePaddingProcessor(deployment.modelPath, notes);
  std::string out;
  JsonWriter::plainDocument(out, [&](JsonWriter& json) {
    if (rule) json.field("do_resize", true).object("size", [&] { writeHuggingFaceSize(json, *rule); });
    json.field("do_pad", true).object("pad_size", [&] { json.field("height", height).field("width", width); });
  });
  return out;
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
  std::string out;
  JsonWriter::plainDocument(out, [&](JsonWriter& json) {
    json.array("max_seq_len_buckets", [&] {
      for (const std::string& seconds : bins.seconds) json.value(std::stod(seconds));
    });
    json.field("batch_sizes", bins.batches);
  });
  return out;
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
