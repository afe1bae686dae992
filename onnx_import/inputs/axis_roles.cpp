#include "onnx_import/inputs/axis_roles.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include "core/text.h"
#include "onnx_import/inputs/axis_trace.h"

namespace memplan {
namespace {

bool mentions(std::string_view name, std::string_view word) { return lowercase(name).find(word) != std::string::npos; }

bool isCalled(std::string_view name, std::initializer_list<std::string_view> words) {
  return llvm::is_contained(words, lowercase(name));
}

/// Whether a word for arithmetic follows the word for a role, as in "batch_plus_1" and "batch_x_beams".
bool spellsArithmetic(std::string_view name) {
  const std::string text = lowercase(name);
  const size_t role = std::min({text.find("batch"), text.find("height"), text.find("width")});
  if (role == std::string::npos) return false;
  llvm::SmallVector<llvm::StringRef, 4> words;
  llvm::SplitString(llvm::StringRef(text).substr(role), words, "_ ");
  return std::any_of(words.begin(), words.end() - 1, [](llvm::StringRef word) {
    return isCalled(word, {"plus", "minus", "times", "x", "mul", "div", "over", "-"});
  });
}

AxisRole roleByName(const std::string& name, size_t axis, size_t rank) {
  // "height // 8" and "batch * beams" are other sizes than the ones that they name.
  if (name.find_first_of("*/+(") != std::string::npos || spellsArithmetic(name)) return AxisRole::Other;
  if (mentions(name, "batch") || isCalled(name, {"bs", "bsz"}) || (axis == 0 && isCalled(name, {"n", "b"}))) {
    return AxisRole::Batch;
  }
  if (rank < 2 || mentions(name, "beam") || mentions(name, "band")) return AxisRole::Other;
  if (mentions(name, "height") || (rank > 2 && isCalled(name, {"h"}))) return AxisRole::Height;
  if (mentions(name, "width") || (rank > 2 && isCalled(name, {"w"}))) return AxisRole::Width;
  return AxisRole::Other;
}

bool hasRole(const InputAxes& input, AxisRole role) { return llvm::is_contained(input.roles, role); }

/// Fills only what is still open.
void offerRoles(InputAxes& input, const std::vector<AxisRole>& roles) {
  for (size_t axis = 0; axis < roles.size(); ++axis) {
    if (input.roles[axis] == AxisRole::Other && !hasRole(input, roles[axis])) input.roles[axis] = roles[axis];
  }
}

bool hasMeaningfulName(const DeclaredDim& dim) { return !isPlaceholderName(dim.name) && !isGeneratedName(dim.name); }

/// An input that no convolution reads, but that has an image's form.
std::vector<AxisRole> rolesByForm(const DeclaredShape& shape) {
  using enum AxisRole;
  const auto isChannels = [](const DeclaredDim& dim) {
    return llvm::is_contained(std::array{1, 3, 4}, dim.size.value_or(0));
  };
  const auto areSides = [](const DeclaredDim& a, const DeclaredDim& b) {
    constexpr int64_t kSmallestImage = 16;
    if (a.size || b.size) return a.size >= kSmallestImage && b.size >= kSmallestImage;
    return !hasMeaningfulName(a) && !hasMeaningfulName(b);
  };
  if (shape.size() == 4 && isChannels(shape[1]) && areSides(shape[2], shape[3])) return {Batch, Other, Height, Width};
  if (shape.size() == 4 && isChannels(shape[3]) && areSides(shape[1], shape[2])) return {Batch, Height, Width, Other};
  if (shape.size() == 3 && shape[0].size == 3 && areSides(shape[1], shape[2])) return {Other, Height, Width};
  if (shape.size() == 3 && shape[2].size == 3 && areSides(shape[0], shape[1])) return {Height, Width, Other};
  return {};
}

const DeclaredDim& axisWith(const InputAxes& input, AxisRole role) {
  return input.declared[llvm::find(input.roles, role) - input.roles.begin()];
}

/// A mask ends in the sides of its image.
void shareImageSides(const InputAxes& image, InputAxes& other) {
  const size_t rank = other.declared.size();
  if (rank < 3 || hasRole(other, AxisRole::Height)) return;
  const auto matches = [&](const DeclaredDim& dim, AxisRole role) {
    const DeclaredDim& side = axisWith(image, role);
    if (side.size || dim.size) return side.size == dim.size;
    return isPlaceholderName(dim.name) || isGeneratedName(dim.name) ? mentions(other.name, "mask") : dim == side;
  };
  if (matches(other.declared[rank - 2], AxisRole::Height) && matches(other.declared[rank - 1], AxisRole::Width)) {
    other.roles[rank - 2] = AxisRole::Height;
    other.roles[rank - 1] = AxisRole::Width;
  }
}

/// The first axis is the batch, unless its name or a fixed size says otherwise.
void offerLeadingBatch(std::vector<InputAxes>& inputs) {
  for (InputAxes& input : inputs) {
    if (input.declared.empty() || hasRole(input, AxisRole::Batch)) continue;
    const DeclaredDim& first = input.declared.front();
    const auto known = llvm::find_if(inputs, [](const InputAxes& other) { return hasRole(other, AxisRole::Batch); });
    const bool isBatch =
        known == inputs.end()
            ? input.declared.size() > 1 && !hasMeaningfulName(first) && !hasRole(input, AxisRole::Height)
            : first.size == axisWith(*known, AxisRole::Batch).size && !hasMeaningfulName(first) &&
                  (!first.size || input.declared.size() > 1);
    if (isBatch) offerRoles(input, {AxisRole::Batch});
  }
}

/// One name is one size, so the role of one axis holds for the others of its name.
void shareRolesByName(std::vector<InputAxes>& inputs) {
  llvm::StringMap<AxisRole> byName;
  for (const bool assigning : {false, true}) {
    for (InputAxes& input : inputs) {
      for (size_t axis = 0; axis < input.roles.size(); ++axis) {
        const std::string& name = input.declared[axis].name;
        if (isPlaceholderName(name)) continue;
        if (input.roles[axis] != AxisRole::Other) {
          byName.try_emplace(name, input.roles[axis]);
        } else if (assigning) {
          input.roles[axis] = byName.lookup(name);
        }
      }
    }
  }
}

}  // namespace

bool isPlaceholderName(std::string_view name) {
  return isCalled(trim(name), {"", "?", "*", "-1", "none", "null", "unk", "unknown", "dynamic", "dyn"});
}

bool isGeneratedName(std::string_view name) {
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name.back())) == 0) return false;
  const std::string stem = lowercase(name.substr(0, name.find_last_not_of("0123456789") + 1));
  return isCalled(stem, {"", "s", "u", "d", "unk__", "unk_", "unk"}) || mentions(stem, "dynamic") ||
         stem.ends_with("dim") || stem.ends_with("dim_");
}

void findAxisRoles(const SourceGraph& graph, std::vector<InputAxes>& inputs) {
  const AxisTracer tracer(graph);
  for (InputAxes& input : inputs) {
    const size_t rank = input.declared.size();
    input.roles.assign(rank, AxisRole::Other);
    std::vector<AxisRole> named;
    for (size_t axis = 0; axis < rank; ++axis) named.push_back(roleByName(input.declared[axis].name, axis, rank));
    offerRoles(input, named);
    std::vector<AxisRole> traced = tracer.rolesOf(input.name, rank);
    // A line of samples that a model lifts into a two-dimensional convolution is no image.
    if (llvm::count(traced, AxisRole::Height) != llvm::count(traced, AxisRole::Width)) {
      std::replace_if(
          traced.begin(), traced.end(), [](AxisRole role) { return role != AxisRole::Batch; }, AxisRole::Other);
    }
    offerRoles(input, traced);
  }
  const auto isImage = [](const InputAxes& input) { return !layoutOf(input).empty(); };
  if (llvm::none_of(inputs, isImage)) {
    for (InputAxes& input : inputs) offerRoles(input, rolesByForm(input.declared));
  }
  if (const auto image = llvm::find_if(inputs, isImage); image != inputs.end()) {
    for (InputAxes& other : inputs) shareImageSides(*image, other);
  }
  shareRolesByName(inputs);
  offerLeadingBatch(inputs);
  shareRolesByName(inputs);
}

std::string layoutOf(const InputAxes& input) {
  if (!hasRole(input, AxisRole::Height) || !hasRole(input, AxisRole::Width)) return "";
  std::string layout;
  for (const AxisRole role : input.roles) {
    const char other = layout.find('C') == std::string::npos ? 'C' : 'D';
    layout += role == AxisRole::Batch ? 'N' : role == AxisRole::Height ? 'H' : role == AxisRole::Width ? 'W' : other;
  }
  return layout;
}

}  // namespace memplan
