#include "cli/report/model_report.h"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "cli/report/text_layout.h"
#include "core/expr_printer.h"
#include "core/text.h"

namespace memplan {
namespace {

std::string describeValues(const IntSet& values) {
  constexpr size_t kLongestText = 40;
  std::string text = values.toString();
  if (text.size() <= kLongestText) return text;
  return fmt::format("{} ({})", IntSet(values.hull()).toString(), counted(values.count(), "value"));
}

bool isOpenBatch(const Model& model, size_t dimension) {
  return model.batchIsOpen && model.domain.dimensions[dimension].role == AxisRole::Batch;
}

}  // namespace

std::string describeInputs(const Model& model) {
  constexpr size_t kMostLines = 4;
  std::vector<std::pair<std::string, std::vector<std::string>>> namesByForm;
  for (const BoundInput& input : model.inputs) {
    const Tensor& tensor = model.graph.tensors[input.tensor];
    const std::string form = fmt::format("{}{}{}", nameOf(tensor.type), printable(ExprPrinter().print(tensor.shape)),
                                         input.layout.empty() ? "" : ", " + input.layout);
    auto same = llvm::find_if(namesByForm, [&](const auto& entry) { return entry.first == form; });
    if (same == namesByForm.end()) same = namesByForm.insert(same, {form, {}});
    same->second.push_back(shortName(tensor.name, 40));
  }
  std::vector<std::string> lines;
  for (const auto& [form, names] : namesByForm) {
    if (lines.size() == kMostLines) {
      lines.emplace_back("and more; memplan shapes lists them");
      break;
    }
    lines.push_back(names.size() <= 3 ? fmt::format("{}: {}", join(names, ", "), form)
                                      : fmt::format("{} and {} more: {}", names.front(), names.size() - 1, form));
  }
  return labelled("Inputs", lines);
}

std::string describeRange(const Model& model, const Domain& domain) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < domain.dimensions.size(); ++i) {
    const Dimension& dimension = domain.dimensions[i];
    const bool endless = isOpenBatch(model, i) && dimension.values == model.domain.dimensions[i].values;
    // The second name is the file's own, unless the file has none or calls it the same.
    const bool renamed = dimension.aliases.size() > 1 && !dimension.aliases[1].ends_with(']');
    parts.push_back(fmt::format("{}{} {}", dimension.name, renamed ? " (" + dimension.aliases[1] + ")" : "",
                                endless ? "any" : describeValues(dimension.values)));
  }
  llvm::append_range(parts, model.derived);
  if (!model.domain.constraints.empty()) {
    std::vector<std::string> constraints;
    for (const Expr constraint : model.domain.constraints) constraints.push_back(toString(constraint));
    parts.push_back("where " + shortName(join(constraints, " and "), 160));
  }
  return parts.empty() ? "" : labelled("Range", {printable(join(parts, ", "))});
}

std::string describeRejection(const Domain& domain, const Requirement& cause, const Point& point) {
  return fmt::format("node {} ({}) rejects {}: {}", quote(cause.node), printable(cause.op),
                     point.empty() ? "its input" : domain.format(point), printable(cause.what));
}

std::vector<std::string> describeSizeRules(const Domain& domain, const Validity& validity) {
  std::vector<std::string> lines;
  for (const SizeRule& rule : validity.rules) {
    std::vector<std::string> nearest;
    for (const Point& point : rule.nearest) {
      nearest.push_back(rule.dimension ? std::to_string(point[*rule.dimension]) : domain.format(point));
    }
    if (!rule.text.empty()) {
      lines.push_back(fmt::format("accepted only where {}", shortName(rule.text, 200)));
    }
    lines.push_back((rule.text.empty() ? "" : "  ") + describeRejection(domain, rule.cause, rule.example) +
                    (nearest.empty() ? "" : "; nearest that work: " + join(nearest, " and ")));
  }
  return lines;
}

void writeCoordinates(JsonWriter& json, const Domain& domain, const Point& point) {
  for (size_t i = 0; i < point.size(); ++i) json.field(domain.dimensions[i].name, point[i]);
}

void writePoint(JsonWriter& json, std::string_view key, const Domain& domain, const Point& point) {
  json.object(key, [&] { writeCoordinates(json, domain, point); });
}

void writeModelFacts(JsonWriter& json, const Model& model) {
  json.array("inputs", [&] {
    for (const BoundInput& input : model.inputs) {
      const Tensor& tensor = model.graph.tensors[input.tensor];
      std::vector<std::string> formula;
      for (const Expr size : tensor.shape) formula.push_back(toString(size));
      json.object([&] {
        json.field("name", tensor.name).field("dtype", nameOf(tensor.type)).field("formula", formula);
        json.field("layout", input.layout.empty() ? std::nullopt : std::optional(input.layout));
      });
    }
  });
  json.field("assumptions", model.assumptions).field("warnings", model.warnings);
}

void writeValidity(JsonWriter& json, const Model& model, const Validity& validity) {
  const Domain& domain = model.domain;
  json.object("valid", [&] {
    for (size_t i = 0; i < domain.dimensions.size(); ++i) {
      const IntSet& asked = domain.dimensions[i].values;
      const IntSet accepted = validity.acceptsNothing ? IntSet() : validity.accepted.dimensions[i].values;
      if (asked.count() == 1 || (isOpenBatch(model, i) && (accepted == asked || accepted.empty()))) continue;
      json.array(domain.dimensions[i].name, [&] {
        for (const Interval piece : accepted.intervals()) json.value(std::vector{piece.lo, piece.hi});
      });
    }
  });
  json.array("constraints", [&] {
    for (const Expr constraint : domain.constraints) json.value(toString(constraint));
    for (const SizeRule& rule : validity.rules) {
      if (!rule.dimension && !rule.text.empty()) json.value(rule.text);
    }
  });
  json.array("rules", [&] {
    for (const SizeRule& rule : validity.rules) {
      json.object([&] {
        json.field("rule", rule.text.empty() ? std::nullopt : std::optional(rule.text));
        json.field("node", rule.cause.node).field("op", rule.cause.op).field("reason", rule.cause.what);
        writePoint(json, "example", domain, rule.example);
        json.array("nearest", [&] {
          for (const Point& point : rule.nearest) json.object([&] { writeCoordinates(json, domain, point); });
        });
      });
    }
  });
}

}  // namespace memplan
