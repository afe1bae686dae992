#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "cli/plan_flags.h"
#include "cli/report/model_report.h"
#include "cli/report/tensor_table.h"
#include "cli/report/text_layout.h"
#include "core/error.h"

namespace memplan {
namespace {

/// What `Value::bytes` says of the first tensor whose size has no bound; empty if all have one.
std::string findUnboundedSize(const Graph& graph) {
  try {
    for (const Tensor& tensor : graph.tensors) {
      if (!tensor.hasExactShape()) tensor.boundedShape();
    }
  } catch (const Undecided& error) {
    return error.what();
  }
  return "";
}

class ShapesCommand final : public Command {
 public:
  About about() const override {
    return {
        "shapes",
        "Prints every tensor's shape as a formula, and which inputs the model accepts.",
        {"memplan shapes swin.onnx --res 450..1000", "memplan shapes bert.onnx --dim seq=1..512 --at batch=2,seq=128"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags;
    model_.declare(flags);
    flags.push_back({"--at", "SHAPE", "Evaluate the formulas here: batch=2,height=450,width=610", &at_});
    return flags;
  }

  ExitCode run(Console& console) override {
    model_.inputs.searchBatch = true;
    model_.inputs.pointFlag = "--at";
    if (!at_.empty()) model_.inputs.points = {at_};
    const Model model = PlanFlags{.model = model_}.loadTensors();
    const Validity validity = findValidity(model.domain, model.graph.requirements);
    const std::optional<Point> point = chosenPoint(model);
    const Requirement* cause = point                     ? findRejection(model.graph.requirements, *point)
                               : validity.acceptsNothing ? &validity.rules.back().cause
                                                         : nullptr;
    const TensorTable table(model.graph, cause == nullptr ? point : std::nullopt);
    const std::string unbounded = cause == nullptr ? findUnboundedSize(model.graph) : "";
    if (json) {
      JsonWriter::document(console.out, [&](JsonWriter& out) {
        out.field("fails_at", cause != nullptr ? std::optional(cause->node) : std::nullopt);
        if (!unbounded.empty()) out.field("reason", unbounded);
        writeValidity(out, model, validity);
        writeModelFacts(out, model);
        table.write(out);
      });
    } else {
      if (cause != nullptr) {
        console.out += fmt::format(
            "{}: {}.\n", styled("Rejected", Tone::Bad, console.colour),
            describeRejection(model.domain, *cause,
                              point.value_or(validity.rules.empty() ? Point() : validity.rules.back().example)));
      }
      console.out += describeSummary(model, validity) + table.text();
    }
    if (!unbounded.empty()) Console::tell(fmt::format("memplan: undecided: {}\n", unbounded));
    return cause != nullptr ? ExitCode::DoesNotFit : unbounded.empty() ? ExitCode::Ok : ExitCode::Undecided;
  }

 private:
  /// Without --at there is a point only where the other flags leave one shape; an open batch then counts as 1.
  std::optional<Point> chosenPoint(const Model& model) const {
    const bool isSettled = llvm::all_of(model.domain.dimensions, [&](const Dimension& dimension) {
      return dimension.values.count() == 1 || (dimension.role == AxisRole::Batch && model.batchIsOpen);
    });
    if (at_.empty() && !isSettled) return std::nullopt;
    return parsePoint(model.domain, parseCoordinates(at_, "--at"), "--at", model_.parsedBatch().value_or(1));
  }

  static std::string describeSummary(const Model& model, const Validity& validity) {
    std::vector<std::string> rules = describeSizeRules(model.domain, validity);
    if (rules.empty()) rules.emplace_back("no shape in the range was found that the model rejects");
    return describeInputs(model) + describeRange(model, model.domain) + labelled("Valid", rules) +
           labelled("Assumes", model.assumptions);
  }

  ModelFlags model_;
  std::string at_;
};

}  // namespace

std::unique_ptr<Command> makeShapesCommand() { return std::make_unique<ShapesCommand>(); }

}  // namespace memplan
