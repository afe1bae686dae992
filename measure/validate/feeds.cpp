#include "measure/validate/feeds.h"

#include <fmt/core.h>
#include <llvm/ADT/APFloat.h>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

const llvm::fltSemantics& floatFormatOf(Precision precision) {
  if (precision == Precision::BFloat16) return llvm::APFloat::BFloat();
  if (precision == Precision::Half) return llvm::APFloat::IEEEhalf();
  return precision == Precision::Single ? llvm::APFloat::IEEEsingle() : llvm::APFloat::IEEEdouble();
}

/// `element` is as Value::elements holds it. The result is little-endian.
std::string elementBytes(DataType type, int64_t element) {
  auto bits = static_cast<uint64_t>(element);
  if (const std::optional<Precision> precision = precisionOf(type)) {
    llvm::APFloat number(floatValue(element).value_or(0));
    bool isInexact = false;
    number.convert(floatFormatOf(*precision), llvm::APFloat::rmNearestTiesToEven, &isInexact);
    bits = number.bitcastToAPInt().getZExtValue();
  }
  std::string bytes;
  for (int shift = 0; shift < std::min(bitsOf(type), 64); shift += 8) bytes += static_cast<char>(bits >> shift);
  return bytes;
}

std::string feedContent(const Tensor& input, const Point& point, Filler filler) {
  if (input.elements) {
    const auto isKnown = [](Expr element) { return !element.isDataDependent(); };
    if (std::all_of(input.elements->begin(), input.elements->end(), isKnown)) {
      std::string content;
      for (const int64_t element : Evaluator(*input.elements).at(point)) content += elementBytes(input.type, element);
      return content;
    }
  }
  return isInteger(input.type) && filler == Filler::Ones ? elementBytes(input.type, 1) : "";
}

}  // namespace

std::vector<Feed> feedsAt(const Graph& graph, const Point& point, Filler filler) {
  std::vector<Feed> feeds;
  for (const TensorId id : graph.main.inputs) {
    const Tensor& input = graph.tensors[id];
    if (input.form == Value::Form::Absent) continue;
    if (input.form == Value::Form::Sequence)
      throw Undecided(
          fmt::format("validate cannot feed input {}, which is a sequence; use --replay", quote(input.name)));
    feeds.push_back({.name = input.name,
                     .type = input.type,
                     .shape = Evaluator(input.boundedShape()).at(point),
                     .bytes = evaluate(input.bytes(), point),
                     .content = feedContent(input, point, filler)});
  }
  return feeds;
}

}  // namespace memplan
