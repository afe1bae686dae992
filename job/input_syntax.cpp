#include "job/input_syntax.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

/// The parts of "1x3x450..1000x640".
std::vector<std::string> splitAxes(std::string_view text) {
  std::string plain = lowercase(text);
  constexpr std::string_view kTimes = "\u00d7";
  for (size_t at = plain.find(kTimes); at != std::string::npos; at = plain.find(kTimes)) {
    plain.replace(at, kTimes.size(), "x");
  }
  std::vector<std::string> parts;
  if (trim(plain).empty()) return parts;
  for (const std::string_view part : split(plain, 'x')) parts.emplace_back(part);
  return parts;
}

Resolutions parseResolutions(std::string_view text) {
  Resolutions result;
  IntSet eitherSide;
  for (const std::string_view item : split(text, ',')) {
    const std::vector<std::string> sides = splitAxes(item);
    if (sides.size() > 2) {
      throw BadInput(fmt::format("--res: {} has more than two sides; give HEIGHTxWIDTH, or use --shape", quote(item)));
    }
    if (sides.size() == 2) {
      result.boxes.push_back({IntSet::parse(sides[0], "--res"), IntSet::parse(sides[1], "--res")});
    } else {
      eitherSide.add(IntSet::parse(item, "--res"));
    }
  }
  if (!eitherSide.empty()) result.boxes.push_back({eitherSide, eitherSide});
  const Resolutions::Sides all = result.hull();
  if (all.heights.contains(0) || all.widths.contains(0)) throw BadInput("--res: an image has no side of 0; start at 1");
  return result;
}

AxisSize parseAxisSize(const std::string& text) {
  const bool isRange = text.find("..") != std::string::npos ||
                       llvm::none_of(text, [](unsigned char c) { return std::isalpha(c) != 0 || c >= 0x80; });
  return isRange ? AxisSize{.values = IntSet::parse(text, "--dim")} : AxisSize{.formula = text};
}

std::vector<IntSet> parseShape(const std::string& text) {
  std::vector<IntSet> sizes;
  for (const std::string& part : splitAxes(text)) sizes.push_back(IntSet::parse(part, "--shape"));
  return sizes;
}

InputValue parseInputValue(const std::string& text) {
  if (text.find("..") != std::string::npos) return {.range = IntSet::parse(text, "--value")};
  const std::vector<std::string_view> parts = split(text, ',');
  return {.elements = {parts.begin(), parts.end()}};
}

/// "float32[batch,4]", "[batch,4]" or "int64[]".
AssumedOutput parseAssumedOutput(const std::string& text) {
  const size_t open = text.find('[');
  const auto type = open == 0 ? DataType::Undefined : dataTypeFromName(trim(text.substr(0, open)));
  if (open == std::string::npos || !text.ends_with(']') || !type) {
    throw BadInput(fmt::format("--assume: {} is no type and shape; write it as float32[batch,4]", quote(text)));
  }
  AssumedOutput output{.type = *type};
  int depth = 0;
  for (size_t start = open + 1, at = start; at < text.size() && text.size() > open + 2; ++at) {
    depth += (text[at] == '(' || text[at] == '[' ? 1 : 0) - (text[at] == ')' || text[at] == ']' ? 1 : 0);
    if ((text[at] != ',' || depth > 0) && at + 1 < text.size()) continue;
    output.shape.push_back(text.substr(start, at - start));
    start = at + 1;
  }
  return output;
}

template <typename Parse>
auto parseEach(const std::vector<std::string>& texts, std::string_view flag, std::string_view example, Parse parse) {
  Named<decltype(parse(std::string()))> parsed;
  for (const std::string& text : texts) {
    auto [name, value] = parseAssignment(text, flag, example);
    parsed.emplace_back(std::move(name), parse(value));
  }
  return parsed;
}

}  // namespace

Assignment parseAssignment(std::string_view text, std::string_view flag, std::string_view example) {
  const size_t sign = text.rfind('=');
  if (sign == std::string_view::npos || trim(text.substr(0, sign)).empty()) {
    throw BadInput(fmt::format("{}: {} lacks a name and '='; write it as {} {}", flag, quote(text), flag, example));
  }
  return {std::string(trim(text.substr(0, sign))), std::string(trim(text.substr(sign + 1)))};
}

Named<int64_t> parseCoordinates(std::string_view text, std::string_view flag) {
  Named<int64_t> coordinates;
  if (trim(text).empty()) return coordinates;
  for (size_t start = 0; start < text.size();) {
    // A comma ends a piece only after its '=': a name may hold one, as in "Max(1, n)".
    const size_t end = std::min(text.find(',', text.find('=', start)), text.size());
    const Assignment given = parseAssignment(text.substr(start, end - start), flag, "batch=2,height=450");
    const int64_t value = parseInteger(given.value, flag);
    if (value < 0) throw BadInput(fmt::format("{}: {} is negative; give a size from 0", flag, quote(given.name)));
    for (const auto& earlier : coordinates) {
      if (earlier.first == given.name) throw BadInput(fmt::format("{}: {} is given twice", flag, quote(given.name)));
    }
    coordinates.emplace_back(given.name, value);
    start = end + 1;
  }
  return coordinates;
}

InputRequest InputTexts::parse() const {
  InputRequest request{
      .res = res.empty() ? Resolutions() : parseResolutions(res),
      .dims = parseEach(dims, "--dim", "seq=1..512", parseAxisSize),
      .shapes = parseEach(shapes, "--shape", "images=1x3x450..1000x640", parseShape),
      .values = parseEach(values, "--value", "sr=16000", parseInputValue),
      .where = where,
      .bounds = parseEach(bounds, "--bound", "frames=2000", [](const std::string& text) { return Formula(text); }),
      .assumed = parseEach(assumed, "--assume", "'lanes=float32[batch,4]'", parseAssumedOutput),
      .trustDeclared = trustDeclared,
      .batch = batch,
      .searchBatch = searchBatch,
      .pointFlag = pointFlag};
  for (const std::string& text : points) request.points.push_back(parseCoordinates(text, pointFlag));
  return request;
}

}  // namespace memplan
