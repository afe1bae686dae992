#include "onnx_import/inputs/axis_groups.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <map>

#include "core/error.h"
#include "core/limits.h"
#include "core/text.h"

namespace memplan {
namespace {

/// How a flag addresses an axis. The more exact way wins, and any range wins over a shape to evaluate.
enum class Address : uint8_t { None, PointByRole, PointByName, PointByPlace, Role, Name, Place };

struct InputAxis {
  AxisGroup::Place place;
  DeclaredDim declared;
  AxisRole role = AxisRole::Other;
  std::string placeName;  ///< "images[2]".
  AxisSize size;
  Address address = Address::None;

  bool isNamed() const { return !declared.size && !isPlaceholderName(declared.name); }
};

class AxisTable {
 public:
  explicit AxisTable(const std::vector<InputAxes>& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      for (size_t axis = 0; axis < inputs[i].declared.size(); ++axis) {
        axes.push_back(
            {{i, axis}, inputs[i].declared[axis], inputs[i].roles[axis], fmt::format("{}[{}]", inputs[i].name, axis)});
      }
    }
  }

  /// A fixed axis answers to its role only where no axis of that role varies, and only if it equals the first.
  std::vector<InputAxis*> withRole(AxisRole role) {
    std::vector<InputAxis*> found;
    for (InputAxis& axis : axes) {
      if (axis.role == role && !axis.declared.size) found.push_back(&axis);
    }
    if (!found.empty()) return found;
    for (InputAxis& axis : axes) {
      if (axis.role == role && (found.empty() || found.front()->declared == axis.declared)) found.push_back(&axis);
    }
    return found;
  }

  std::vector<std::pair<InputAxis*, Address>> addressedBy(const std::string& name) {
    std::vector<std::pair<InputAxis*, Address>> found;
    for (const AxisRole role : {AxisRole::Batch, AxisRole::Height, AxisRole::Width}) {
      if (name != nameOf(role)) continue;
      for (InputAxis* axis : withRole(role)) found.emplace_back(axis, Address::Role);
    }
    for (InputAxis& axis : axes) {
      if (axis.placeName == name) found.emplace_back(&axis, Address::Place);
      if (axis.isNamed() && axis.declared.name == name) found.emplace_back(&axis, Address::Name);
    }
    return found;
  }

  [[noreturn]] void refuseName(const std::string& name, std::string_view flag) const {
    std::vector<std::string> names;
    for (const InputAxis& axis : axes) {
      const std::string own = axis.isNamed()                 ? axis.declared.name
                              : axis.role != AxisRole::Other ? std::string(nameOf(axis.role))
                                                             : axis.placeName;
      if (!axis.declared.size && !llvm::is_contained(names, own)) names.push_back(own);
    }
    throw BadInput(fmt::format("{}: unknown dimension {}; {}{}", flag, quote(name),
                               names.empty() ? "the model's sizes are fixed, and --shape sets other ones"
                                             : "the model has " + printable(join(names, ", ")),
                               suggestion(name, names)));
  }

  std::vector<InputAxis> axes;
};

void setAxisSize(InputAxis& axis, const AxisSize& size, Address address) {
  if (address == axis.address && size != axis.size) {
    throw BadInput(fmt::format("{} is given two different ranges; give one, with commas between its parts",
                               quote(axis.isNamed() ? axis.declared.name : axis.placeName)));
  }
  if (address < axis.address) return;
  axis.size = size;
  axis.address = address;
}

/// The sizes that --shape gives, by input. It may change an input's rank, so it comes before the roles are found.
std::map<size_t, std::vector<IntSet>> applyShapes(const SourceGraph& graph, const InputRequest& request,
                                                  InputLayout& layout) {
  std::vector<std::string> names;
  for (const SourceValueInfo& input : graph.inputs) {
    names.push_back(input.name);
    layout.inputs.push_back({input.name, input.shape.value_or(DeclaredShape())});
  }
  std::map<size_t, std::vector<IntSet>> given;
  for (const auto& [name, sizes] : request.shapes) {
    const size_t index = llvm::find(names, name) - names.begin();
    if (index == names.size()) {
      throw BadInput(fmt::format("--shape: unknown input {}; the model has {}{}", quote(name),
                                 printable(join(names, ", ")), suggestion(name, names)));
    }
    if (given.contains(index)) throw BadInput(fmt::format("--shape: {} is given twice; give it once", quote(name)));
    given[index] = sizes;
    if (sizes.size() == layout.inputs[index].declared.size()) continue;
    if (sizes.size() > limits::kRank) throw BadInput(fmt::format("--shape: the rank limit is {}", limits::kRank));
    layout.resized |= graph.inputs[index].shape.has_value();
    layout.inputs[index].declared.assign(sizes.size(), {});
  }
  for (size_t i = 0; i < names.size(); ++i) {
    const bool hasValue = request.hasValue(names[i]);
    if (graph.inputs[i].shape || given.contains(i) || hasValue || graph.inputs[i].form != Value::Form::Tensor) continue;
    throw BadInput(fmt::format("input {} has no declared shape; add one such as --shape {}", quote(names[i]),
                               shellWord(names[i] + "=1x3x224..640x224..640")));
  }
  return given;
}

void applyRanges(const InputRequest& request, AxisTable& table) {
  if (!request.res.boxes.empty()) {
    const Resolutions::Sides sides = request.res.hull();
    const auto heights = table.withRole(AxisRole::Height);
    const auto widths = table.withRole(AxisRole::Width);
    if (heights.empty() || widths.empty()) {
      throw BadInput("--res: no input of this model is an image; give its dimensions with --dim or --shape");
    }
    for (InputAxis* axis : heights) setAxisSize(*axis, {sides.heights}, Address::Role);
    for (InputAxis* axis : widths) setAxisSize(*axis, {sides.widths}, Address::Role);
  }
  for (const auto& [name, size] : request.dims) {
    const auto addressed = table.addressedBy(name);
    if (addressed.empty()) table.refuseName(name, "--dim");
    for (const auto& [axis, address] : addressed) setAxisSize(*axis, size, address);
  }
}

/// Unknown names are left for parsePoint, which knows the flag.
void applyPoints(const InputRequest& request, AxisTable& table) {
  std::map<std::string, Interval> spans;
  size_t withBatch = 0;
  for (const Named<int64_t>& point : request.points) {
    for (const auto& [name, value] : point) {
      if (value > limits::kDimension) throw Overflow();
      Interval& span = spans.try_emplace(name, Interval::of(value)).first->second;
      span = hull(span, Interval::of(value));
      withBatch += name == "batch" ? 1 : 0;
    }
  }
  if (withBatch > 0 && withBatch < request.points.size()) {
    spans["batch"] = hull(spans["batch"], Interval::of(request.batch.value_or(1)));
  }
  for (const auto& [name, span] : spans) {
    const auto addressed = table.addressedBy(name);
    if (addressed.empty() && !request.hasValue(name)) table.refuseName(name, request.pointFlag);
    for (const auto& [axis, address] : addressed) {
      constexpr int kBelowRanges = static_cast<int>(Address::Role) - static_cast<int>(Address::PointByRole);
      const auto weaker = static_cast<Address>(static_cast<int>(address) - kBelowRanges);
      if (weaker > axis->address) setAxisSize(*axis, {IntSet(span)}, weaker);
    }
  }
}

struct AxisSet {
  std::vector<const InputAxis*> axes;
  AxisSize size;
  Address address = Address::None;

  AxisRole role() const { return axes.front()->role; }
  void absorb(const AxisSet& other) {
    llvm::append_range(axes, other.axes);
    if (address == Address::None) size = other.size;
    address = std::max(address, other.address);
  }
};

/// Merges each set into an earlier one that `related` allows, unless flags give them different sizes.
void mergeSets(std::vector<AxisSet>& sets, llvm::function_ref<bool(const AxisSet&, const AxisSet&)> related) {
  std::vector<AxisSet> merged;
  for (const AxisSet& set : sets) {
    const auto home = llvm::find_if(merged, [&](const AxisSet& other) {
      return related(other, set) && (other.size == set.size || std::min(other.address, set.address) == Address::None);
    });
    if (home != merged.end()) {
      home->absorb(set);
    } else {
      merged.push_back(set);
    }
  }
  sets = std::move(merged);
}

std::vector<AxisSet> gatherSets(const AxisTable& table) {
  std::vector<AxisSet> sets;
  for (const InputAxis& axis : table.axes) {
    if (!axis.declared.size || axis.address != Address::None) sets.push_back({{&axis}, axis.size, axis.address});
  }
  mergeSets(sets, [](const AxisSet& a, const AxisSet& b) {
    return a.axes[0]->isNamed() && a.axes[0]->declared == b.axes[0]->declared && a.role() == b.role();
  });
  // A range for "text_batch" says nothing of "image_batch"; one for "batch" covers a batch axis with no name.
  const auto follows = [](const AxisSet& set) {
    return set.address != Address::None || !set.axes[0]->isNamed() || isGeneratedName(set.axes[0]->declared.name);
  };
  const auto hasRangeOfItsOwn = [](const AxisSet& set) {
    return set.address == Address::Name && !isGeneratedName(set.axes[0]->declared.name);
  };
  mergeSets(sets, [&](const AxisSet& a, const AxisSet& b) {
    const bool toldApart = hasRangeOfItsOwn(a) && hasRangeOfItsOwn(b) && a.axes[0]->declared != b.axes[0]->declared;
    return a.role() != AxisRole::Other && a.role() == b.role() && !toldApart &&
           (a.size == b.size || (follows(a) && follows(b)));
  });
  return sets;
}

AxisGroup describeSet(const AxisSet& set, bool keepsRole, const std::vector<AxisGroup>& earlier) {
  AxisGroup group{.dimension = {.role = keepsRole ? set.role() : AxisRole::Other, .values = set.size.values},
                  .formula = set.size.formula};
  std::vector<std::string>& aliases = group.dimension.aliases;
  if (group.dimension.role != AxisRole::Other) aliases.emplace_back(nameOf(set.role()));
  for (const InputAxis* axis : set.axes) {
    if (axis->isNamed() && !llvm::is_contained(aliases, axis->declared.name)) aliases.push_back(axis->declared.name);
  }
  for (const InputAxis* axis : set.axes) {
    aliases.push_back(axis->placeName);
    const bool byRole =
        llvm::is_contained(std::array{Address::None, Address::PointByRole, Address::Role}, axis->address);
    group.places.push_back({axis->place.input, axis->place.axis, !byRole});
  }
  const auto free = llvm::find_if(aliases, [&](const std::string& alias) {
    if (!keepsRole && alias == nameOf(set.role())) return false;
    return llvm::none_of(earlier, [&](const AxisGroup& other) { return other.dimension.name == alias; });
  });
  group.dimension.name = free != aliases.end() ? *free : aliases.back();
  return group;
}

void applyBatch(const InputRequest& request, InputLayout& layout) {
  const auto group = llvm::find_if(layout.groups, [](const auto& g) { return g.dimension.role == AxisRole::Batch; });
  if (group == layout.groups.end()) {
    if (request.batch.value_or(1) == 1) return;
    throw BadInput("--batch: no input of this model has a batch axis; give the sizes with --dim or --shape");
  }
  IntSet& values = group->dimension.values;
  if (values.empty() && group->formula.empty()) {
    layout.batchIsOpen = request.searchBatch;
    const int64_t asked = request.batch.value_or(1);
    values = IntSet({1, request.searchBatch ? std::max(asked, limits::kBatch) : asked});
  }
  if (values.contains(0)) throw BadInput("a batch of 0 holds nothing; start its range at 1");
  if (request.batch && request.points.empty() && !values.contains(*request.batch)) {
    throw BadInput(fmt::format("--batch {} is outside the batch that another flag sets ({}); drop one of them",
                               *request.batch, values.toString()));
  }
}

}  // namespace

InputLayout layOutInputs(const SourceGraph& graph, const InputRequest& request) {
  InputLayout layout;
  const auto shapes = applyShapes(graph, request, layout);
  findAxisRoles(graph, layout.inputs);
  AxisTable table(layout.inputs);
  for (InputAxis& axis : table.axes) {
    const auto given = shapes.find(axis.place.input);
    if (given == shapes.end()) continue;
    const IntSet& values = given->second[axis.place.axis];
    if (!axis.declared.size || values != IntSet(Interval::of(*axis.declared.size))) {
      setAxisSize(axis, {values}, Address::Place);
    }
  }
  applyRanges(request, table);
  applyPoints(request, table);
  for (InputAxis* axis : request.batch ? table.withRole(AxisRole::Batch) : std::vector<InputAxis*>()) {
    if (axis->declared.size && axis->address == Address::None) {
      setAxisSize(*axis, {IntSet(Interval::of(*request.batch))}, Address::Role);
    }
  }
  for (const InputAxis& axis : table.axes) {
    layout.resized |= axis.declared.size && axis.address != Address::None &&
                      axis.size.values != IntSet(Interval::of(*axis.declared.size));
  }
  const std::vector<AxisSet> sets = gatherSets(table);
  for (const AxisSet& set : sets) {
    // Of several sets with one role, it stays with the one that no flag singled out.
    const bool keepsRole = llvm::none_of(sets, [&](const AxisSet& other) {
      return other.role() == set.role() && std::pair(other.address, &other) < std::pair(set.address, &set);
    });
    layout.groups.push_back(describeSet(set, keepsRole, layout.groups));
  }
  applyBatch(request, layout);
  return layout;
}

}  // namespace memplan
