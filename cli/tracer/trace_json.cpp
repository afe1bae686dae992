#include "cli/tracer/trace_json.h"

#include <fmt/core.h>

#include "core/error.h"
#include "core/limits.h"

namespace memplan {
namespace {

using Json = nlohmann::json;

void requireOfTrace(bool condition, std::string_view what) {
  if (!condition) throw BadInput(fmt::format("the trace has {}; trace the model again", what));
}

int64_t wholeNumber(const Json& json, int64_t least, int64_t most) {
  requireOfTrace(json.is_number_integer() && json >= least && json <= most, "a number that is out of range");
  return json;
}

uint32_t indexBelow(const Json& json, size_t count) { return wholeNumber(json, 0, static_cast<int64_t>(count) - 1); }

const Json& listIn(const Json& json, const char* key) {
  requireOfTrace(json.at(key).is_array(), fmt::format("no list of {}", key));
  return json.at(key);
}

DataType tracedType(const Json& json) {
  return dataTypeFromName(json.at("dtype").get<std::string>()).value_or(DataType::UInt8);
}

TracedJob jobFromJson(const Json& json) {
  constexpr int64_t kMost = int64_t{1} << 24;
  return {json.at("train"),         json.at("precision"),
          json.at("autocast"),      json.at("math_attention"),
          json.at("checkpointing"), json.at("sparse_embeddings"),
          json.at("freeze"),        wholeNumber(json.at("lora"), 0, kMost),
          json.at("quantize"),      wholeNumber(json.at("generate"), 0, kMost),
          json.at("static_cache"),  wholeNumber(json.at("max_boxes"), 1, kMost)};
}

TracedParameter parameterFromJson(const Json& json) {
  constexpr int64_t kMostBytes = int64_t{1} << 44;
  TracedParameter parameter{
      json.at("name"),  tracedType(json), {}, wholeNumber(json.at("bytes"), 0, kMostBytes), json.at("trainable"),
      json.at("table"), json.at("sparse")};
  int64_t elements = 1;
  for (const Json& length : listIn(json, "shape")) {
    parameter.shape.push_back(wholeNumber(length, 0, kMostBytes / elements));
    elements *= std::max<int64_t>(parameter.shape.back(), 1);
  }
  return parameter;
}

TracedFormula formulaFromJson(const Json& row, size_t earlier) {
  using Kind = TracedFormula::Kind;
  constexpr std::string_view kKinds[] = {"dim", "sum", "product", "div", "min", "max", "negative", "zero"};
  const auto* named = std::ranges::find(kKinds, row.at(0).get<std::string>());
  requireOfTrace(named != std::end(kKinds), "a formula of an unknown kind");
  TracedFormula formula{static_cast<Kind>(named - kKinds)};
  if (formula.kind == Kind::Dimension) {
    formula.dimension = row.at(1);
  } else if (formula.kind == Kind::Sum) {
    formula.constant = wholeNumber(row.at(1), -kInfinity, kInfinity);
    for (size_t i = 2; i < row.size(); i += 2) {
      formula.weights.push_back(wholeNumber(row[i], -kInfinity, kInfinity));
      formula.operands.push_back(indexBelow(row.at(i + 1), earlier));
    }
  } else {
    const size_t count = formula.kind == Kind::Product ? row.size() - 1 : formula.kind >= Kind::Negative ? 1 : 2;
    for (size_t i = 1; i <= count; ++i) formula.operands.push_back(indexBelow(row.at(i), earlier));
  }
  return formula;
}

TracedCudnnCall callFromJson(const Json& json, const Trace& trace) {
  TracedCudnnCall call{tracedType(json)};
  for (const Json& size : listIn(json, "sizes")) call.sizes.push_back(indexBelow(size, trace.formulas.size()));
  for (const auto& [name, value] : json.items())
    if (value.is_number()) call.facts[name] = wholeNumber(value, 0, limits::kDimension);
  return call;
}

TraceEvent eventFromJson(const Json& json, Trace& trace, Trace::Piece& piece) {
  using Kind = TraceEvent::Kind;
  if (json.is_number()) return {Kind::Release, indexBelow(json, piece.bufferCount)};
  if (json.is_array()) {
    return {Kind::Allocate, piece.bufferCount++, indexBelow(json.at(0), trace.formulas.size()),
            indexBelow(json.at(1), trace.places.size())};
  }
  const std::string kind = json.at("kind");
  if (kind == "cudnn") {
    trace.cudnnCalls.push_back(callFromJson(json, trace));
    return {.kind = Kind::Cudnn, .index = static_cast<uint32_t>(trace.cudnnCalls.size() - 1)};
  }
  const uint32_t buffer = indexBelow(json.at("buffer"), piece.bufferCount);
  if (kind == "cache") return {Kind::Cache, buffer};
  if (kind == "gradient") return {Kind::Gradient, buffer, 0, indexBelow(json.at("parameter"), trace.parameters.size())};
  requireOfTrace(kind == "output", "an event of an unknown kind");
  trace.outputNames.push_back(json.at("name"));
  return {Kind::Output, buffer, 0, static_cast<uint32_t>(trace.outputNames.size() - 1)};
}

Trace::Piece pieceFromJson(const Json& json, Trace& trace) {
  Trace::Piece piece{.when = indexBelow(json.at("when"), trace.formulas.size()),
                     .way = indexBelow(json.at("way"), trace.pieces.size() + 1)};
  for (const Json& events : listIn(json, "passes")) {
    std::vector<TraceEvent>& pass = piece.passes.emplace_back();
    for (const Json& event : events) pass.push_back(eventFromJson(event, trace, piece));
  }
  const int64_t passes = trace.job.train ? 2 : std::clamp<int64_t>(trace.job.newTokens, 1, 3);
  requireOfTrace(std::ssize(piece.passes) == passes, "other passes than its job needs");
  return piece;
}

}  // namespace

Json toJson(const TracedJob& job) {
  return {{"train", job.train},
          {"precision", job.precision},
          {"autocast", job.autocast},
          {"math_attention", job.mathAttention},
          {"checkpointing", job.checkpoints},
          {"sparse_embeddings", job.sparseEmbeddings},
          {"freeze", job.frozen},
          {"lora", job.loraRank},
          {"quantize", job.quantization},
          {"generate", job.newTokens},
          {"static_cache", job.staticCache},
          {"max_boxes", job.mostBoxes}};
}

Json toJson(const Named<Interval>& ranges) {
  Json json = Json::object();
  for (const auto& [name, range] : ranges) json[name] = {range.lo, range.hi};
  return json;
}

Json toJson(const TraceScope& scope) {
  return {{"ranges", toJson(scope.ranges)},
          {"heaviest", std::map(scope.heaviest.begin(), scope.heaviest.end())},
          {"names_batch", scope.namesBatch},
          {"batches", scope.batches}};
}

Named<Interval> rangesFromJson(const Json& json) {
  Named<Interval> ranges;
  for (const auto& [name, ends] : json.items()) {
    const int64_t least = wholeNumber(ends.at(0), 0, limits::kDimension);
    ranges.emplace_back(name, Interval{least, wholeNumber(ends.at(1), least, limits::kDimension)});
  }
  return ranges;
}

TraceOutline outlineFromJson(const Json& json) {
  TraceOutline outline{.name = json.at("name"),
                       .ranges = rangesFromJson(json.at("ranges")),
                       .context = wholeNumber(json.at("context"), 0, limits::kDimension),
                       .decodesApart = json.at("decodes_apart"),
                       .assumptions = json.at("assumptions")};
  for (const Json& input : listIn(json, "inputs")) {
    DeclaredShape shape;
    for (const Json& axis : listIn(input, "shape"))
      shape.push_back(axis.is_string() ? DeclaredDim{.name = axis}
                                       : DeclaredDim{.size = wholeNumber(axis, 0, limits::kDimension)});
    requireOfTrace(shape.size() <= limits::kRank, "an input with too many axes");
    outline.inputs.push_back({input.at("name"), tracedType(input), std::move(shape)});
  }
  requireOfTrace(!outline.inputs.empty(), "no input");
  return outline;
}

Trace traceFromJson(const Json& json) {
  Trace trace{
      .job = jobFromJson(json.at("job")),
      .cards = {wholeNumber(json.at("cards").at(0), 0, kInfinity), wholeNumber(json.at("cards").at(1), 0, kInfinity)},
      .lastBatch = wholeNumber(json.at("last_batch"), 0, limits::kDimension),
      .fixesSizes = json.at("fixes_sizes"),
      .grows = json.at("grows").is_null() ? "" : json.at("grows").get<std::string>(),
      .caveats = json.at("caveats")};
  for (const Json& parameter : listIn(json, "parameters")) trace.parameters.push_back(parameterFromJson(parameter));
  for (const Json& row : listIn(json, "formulas"))
    trace.formulas.push_back(formulaFromJson(row, trace.formulas.size()));
  for (const Json& place : listIn(json, "places")) trace.places.push_back({place.at(0), place.at(1)});
  for (const Json& piece : listIn(json, "pieces")) trace.pieces.push_back(pieceFromJson(piece, trace));
  requireOfTrace(!trace.pieces.empty(), "no piece");
  return trace;
}

}  // namespace memplan
