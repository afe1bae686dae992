#include "cli/sizes_flags.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>
#include <unistd.h>

#include "cli/report/text_layout.h"
#include "core/error.h"
#include "core/text.h"
#include "onnx_import/inputs/open_ranges.h"
#include "size_lists/cell_number.h"

namespace memplan {
namespace {

void showFolderProgress(size_t done, size_t total) {
  constexpr size_t kWidth = 30, kFilesPerUpdate = 256;
  static const bool isTerminal = isatty(STDERR_FILENO) != 0;
  if (!isTerminal || (done % kFilesPerUpdate != 0 && done < total)) return;
  if (done == total) return Console::tell("\r\x1b[K");
  Console::tell(
      fmt::format("\rReading images [{:<{}}] {} of {}", std::string(kWidth * done / total, '#'), kWidth, done, total));
}

void warnOfSamples(Model& model, const std::string& what, std::vector<std::string> names, size_t count) {
  if (count > names.size()) names.push_back(fmt::format("and {} more", withCommas(count - names.size())));
  Console::warn(model.warnings.emplace_back(what + ": " + join(names, "; ")));
}

constexpr size_t kNamedSamples = 5;

void warnOfSkipped(SizedModel& sized) {
  const std::vector<SkippedSample>& skipped = sized.sizes->skipped;
  std::vector<std::string> names;
  for (const SkippedSample& sample : llvm::makeArrayRef(skipped).take_front(kNamedSamples))
    names.push_back(fmt::format("{} ({})", sample.sample, sample.reason));
  if (!skipped.empty())
    warnOfSamples(sized.model, "the plan leaves out " + counted(skipped.size(), "image"), names, skipped.size());
}

AxisSize rangeOfSides(const SizeList& list, int64_t Sample::*side, SizesFlags::Sides sides, int64_t atLeast) {
  Interval range = Interval::of(list.samples.front().*side);
  for (const Sample& sample : list.samples) range = hull(range, Interval::of(sample.*side));
  // Room to pad up to the next size that the model accepts.
  constexpr int64_t kRoom = 512;
  if (sides == SizesFlags::Sides::ForBuckets)
    range.hi = std::min(std::max(range.hi, atLeast) + kRoom, limits::kDimension);
  return {IntSet(range)};
}

bool needsRange(const AxisGroup& group) { return group.dimension.values.empty() && group.formula.empty(); }

bool lacksImageRange(const AxisGroup& group) { return group.dimension.role == AxisRole::Height && needsRange(group); }

void giveImagesARange(const SizeList& list, const InputLayout& layout, SizesFlags::Sides sides, InputRequest& request) {
  int64_t longest = 0;
  for (const Sample& sample : list.samples) longest = std::max({longest, sample.height, sample.width});
  for (const auto& [role, side] : {std::pair(AxisRole::Height, &Sample::height), {AxisRole::Width, &Sample::width}}) {
    const auto hasRole = [wanted = role](const InputAxes& input) { return llvm::is_contained(input.roles, wanted); };
    if (llvm::none_of(layout.inputs, hasRole))
      throw BadInput("--sizes lists images, but no input of this model is an image; give a list of lengths");
    const auto group =
        llvm::find_if(layout.groups, [wanted = role](const auto& g) { return g.dimension.role == wanted; });
    if (group == layout.groups.end() || needsRange(*group))
      request.dims.emplace_back(nameOf(role), rangeOfSides(list, side, sides, longest));
  }
}

/// Returns the dimension that got the range, if any.
std::string giveLengthsARange(const SizeList& list, const SourceModel& source, InputLayout layout,
                              const std::string& chosen, SizesFlags::Sides sides, InputRequest& request) {
  try {
    closeOpenRanges(source.graph, request, layout);
  } catch (const BadInput&) {
    // The dimensions that follow from others now have their formulas. One of the rest is the length.
  }
  for (const AxisGroup& group : layout.groups) {
    if (!needsRange(group) || (!chosen.empty() && !llvm::is_contained(group.dimension.aliases, chosen))) continue;
    request.dims.emplace_back(group.dimension.name, rangeOfSides(list, &Sample::height, sides, 0));
    return group.dimension.name;
  }
  return chosen;
}

std::optional<BucketAxes> findBucketAxes(const Domain& domain, const std::string& chosen, bool mayBeImages) {
  if (!chosen.empty()) {
    const size_t index = domain.indexOf(chosen, "--length-dim");
    if (index == domain.find(AxisRole::Batch))
      throw BadInput("--length-dim: that is the batch; name another dimension");
    return BucketAxes{index};
  }
  const auto height = domain.find(AxisRole::Height);
  const auto width = domain.find(AxisRole::Width);
  if (mayBeImages && height && width) return BucketAxes{*height, width};
  std::vector<size_t> varying;
  std::vector<size_t> others;
  for (size_t i = 0; i < domain.dimensions.size(); ++i)
    if (i != domain.find(AxisRole::Batch)) (domain.dimensions[i].values.count() > 1 ? varying : others).push_back(i);
  const std::vector<size_t>& candidates = varying.empty() ? others : varying;
  return candidates.size() == 1 ? std::optional(BucketAxes{candidates[0]}) : std::nullopt;
}

void narrowToSamples(const SizeList& list, int64_t Sample::*side, SizesFlags::Narrowing narrowing,
                     Dimension& dimension) {
  std::vector<int64_t> sides;
  for (const Sample& sample : list.samples) {
    const auto padded = dimension.values.atOrAbove(sample.*side);
    if (!padded) {
      throw BadInput(fmt::format("--sizes: {} has a {} of {}, beyond the range's {}; widen the range or leave it out",
                                 list.describe(sample), printable(dimension.name), sample.*side,
                                 dimension.values.hull().hi));
    }
    sides.push_back(*padded);
  }
  if (narrowing == SizesFlags::Narrowing::None) return;
  llvm::sort(sides);
  IntSet values;
  for (const int64_t value : sides) values.add(Interval::of(value));
  const bool keepsGaps =
      narrowing == SizesFlags::Narrowing::ToTheSamples && std::ssize(values.intervals()) <= limits::kTabulatedRange;
  dimension.values = keepsGaps ? values : dimension.values.within(values.hull());
}

std::string describeSamples(const SizedModel& sized) {
  const SizeList& list = *sized.sizes;
  const Sample& largest = *std::ranges::max_element(list.samples, {}, [](const Sample& sample) {
    return static_cast<double>(sample.height) * static_cast<double>(sample.width);
  });
  return fmt::format("the {} of --sizes, of which the largest is {}{}: {}", counted(list.total(), "sample"),
                     describeExtent(extentOf(largest), *sized.axes), sized.resize ? " once resized" : "",
                     list.describe(largest));
}

/// With no data, the images may be anything that the rule gives.
void loadForResizeRule(SizedModel& sized, InputRequest inputs, const SourceModel& source, SizesFlags::Sides sides) {
  const InputLayout layout = layOutInputs(source.graph, inputs);
  const auto isImage = [](const InputAxes& input) { return llvm::is_contained(input.roles, AxisRole::Height); };
  if (llvm::none_of(layout.inputs, isImage))
    throw BadInput("--resize applies to images, but no input of this model is an image; leave it out");
  const auto largest = sized.resize->largest();
  if (!largest && llvm::any_of(layout.groups, lacksImageRange))
    throw BadInput("--resize sets no limit on the longer side; add longest=L to it, or give --res or --sizes");
  if (largest) {
    SizeList ends{.isImages = true, .samples = {{.height = largest->first, .width = largest->second}}};
    if (sized.resize->kind != ResizeRule::Kind::Exact) ends.samples.push_back({.height = 1, .width = 1});
    giveImagesARange(ends, layout, sides, inputs);
  }
  sized.model = loadModel(source, inputs);
  sized.axes = findBucketAxes(sized.model.domain, "", true);
  if (!largest || !sized.axes || !sized.axes->width) return;
  const Extent most{largest->first, largest->second};
  if (!BucketSpace(sized.model.domain, *sized.axes).padded(most)) {
    throw BadInput(fmt::format("--resize gives images up to {}, beyond the ranges; widen them, or leave them out",
                               describeExtent(most, *sized.axes)));
  }
  sized.model.assumptions.push_back(
      fmt::format("--resize leaves no image beyond {}", describeExtent(most, *sized.axes)));
}

std::optional<double> parseRate(const std::string& text) {
  if (text.empty()) return std::nullopt;
  const CellNumber rate = readCellNumber(text, Quantity::Whole, ',');
  if (rate.status != CellNumber::Status::Read || rate.value < 1e-3 || rate.value > 1e9)
    throw BadInput(
        fmt::format("--rate: {} is no rate; give the samples or frames in a second, such as 16000", quote(text)));
  return rate.value;
}

}  // namespace

void SizesFlags::declare(std::vector<Flag>& flags) {
  flags.insert(
      flags.end(),
      {{"--sizes", "PATH", "The data's sizes: CSV, COCO JSON, JSON Lines, or a folder of images", &path},
       {"--resize", "RULE", "Images are resized first, as Hugging Face does: shortest=800,longest=1333", &resize},
       {"--columns", "FIELD=NAME", "Where the sizes are: width=w_px,height=h_px, or by position: length=2", &columns},
       {"--rate", "N", "Samples or frames in a second, to convert durations", &rate},
       {"--length-dim", "NAME", "The dimension that is the samples' length, if several could be", &dimension},
       {"--ignore-exif", "", "Take images as stored, without their EXIF orientation", &ignoreExif}});
}

SizedModel SizesFlags::load(InputRequest inputs, const SourceModel& source, Sides sides) const {
  SizedModel sized{.rate = parseRate(rate)};
  if (!resize.empty()) sized.resize = ResizeRule::parse(resize);
  if (path.empty()) {
    if (!columns.empty() || ignoreExif)
      throw BadInput("--columns and --ignore-exif apply to the data's sizes; add --sizes");
    if (sized.resize && !dimension.empty())
      throw BadInput("--length-dim is for lengths, and --resize for images; give one of them");
    if (sized.resize) {
      loadForResizeRule(sized, std::move(inputs), source, sides);
    } else {
      sized.model = loadModel(source, inputs);
      sized.axes = findBucketAxes(sized.model.domain, dimension, true);
    }
    return sized;
  }
  const InputLayout layout = layOutInputs(source.graph, inputs);
  SizeListOptions options{columns, sized.rate, !ignoreExif, {}, showFolderProgress};
  for (const AxisGroup& group : layout.groups)
    if (group.dimension.role == AxisRole::Other) options.lengthNames.push_back(group.dimension.name);
  SizeList& list = sized.sizes.emplace(readSizeList(path, options));
  if (sized.resize) resizeAll(list, *sized.resize);

  std::string lengthName;
  if (!list.isImages) {
    lengthName = giveLengthsARange(list, source, layout, dimension, sides, inputs);
  } else if (dimension.empty()) {
    giveImagesARange(list, layout, sides, inputs);
  } else {
    throw BadInput("--length-dim is for lengths, but --sizes lists images; leave it out, or add --columns length=NAME");
  }
  if (!list.isImages && dimension.empty() && llvm::any_of(layout.groups, lacksImageRange))
    throw BadInput("--sizes lists lengths, but this model takes images; list widths and heights, or add --res");
  sized.model = loadModel(source, inputs);
  Domain& domain = sized.model.domain;
  sized.axes = findBucketAxes(domain, lengthName, list.isImages);
  if (!sized.axes || sized.axes->width.has_value() != list.isImages)
    throw BadInput("--sizes: it is not clear which dimension the sizes are for; name it with --length-dim");
  if (sides == Sides::OfTheData) {
    narrowToSamples(list, &Sample::height, narrowing, domain.dimensions[sized.axes->height]);
    if (list.isImages) narrowToSamples(list, &Sample::width, narrowing, domain.dimensions[*sized.axes->width]);
  }
  sized.model.assumptions.push_back(describeSamples(sized));
  warnOfSkipped(sized);
  return sized;
}

std::string describeExtent(Extent extent, const BucketAxes& axes) {
  return axes.width ? fmt::format("{}x{}", extent.height, extent.width) : std::to_string(extent.height);
}

void warnOfRejectedSamples(SizedModel& sized, const Validity& validity) {
  if (!sized.sizes || validity.acceptsNothing) return;
  const BucketSpace asked(sized.model.domain, *sized.axes);
  const BucketSpace accepted(validity.accepted, *sized.axes);
  std::vector<std::string> names;
  size_t rows = 0;
  int64_t count = 0;
  for (const Sample& sample : sized.sizes->samples) {
    const Extent size = *asked.padded(extentOf(sample));
    if (accepted.padded(size) == size && accepted.accepts(size)) continue;
    count += sample.count;
    if (++rows <= kNamedSamples)
      names.push_back(fmt::format("{} at {}", sized.sizes->describe(sample), describeExtent(size, *sized.axes)));
  }
  if (rows == 0) return;
  warnOfSamples(sized.model,
                fmt::format("the plan leaves out {} that the model or --where rejects", counted(count, "sample")),
                names, rows);
}

std::vector<Point> batchesInOrder(const SizedModel& sized, std::optional<int64_t> given) {
  constexpr int64_t kMostBatches = 2'000'000;
  const BucketSpace space(sized.model.domain, *sized.axes);
  const int64_t batch = given.value_or(space.batches().hull().hi);
  if (sized.sizes->total() / batch > kMostBatches)
    throw BadInput(
        fmt::format("--sizes makes over {} batches; raise --batch, or list fewer", withCommas(kMostBatches)));
  std::vector<Point> shapes;
  Extent most{0, 0};
  int64_t filled = 0;
  const auto finishBatch = [&] {
    const Extent sides = *space.padded(most);
    const int64_t size = space.batches().atOrAbove(filled).value_or(space.batches().hull().hi);
    shapes.push_back(space.shape(sides, size).value_or(space.corner(sides, size)));
    most = {0, 0};
    filled = 0;
  };
  for (const Sample& sample : sized.sizes->samples) {
    for (int64_t left = sample.count; left > 0;) {
      const int64_t taken = std::min(left, batch - filled);
      most = {std::max(most.height, sample.height), std::max(most.width, sample.width)};
      left -= taken;
      filled += taken;
      if (filled == batch) finishBatch();
    }
  }
  if (filled > 0) finishBatch();
  return shapes;
}

}  // namespace memplan
