#include "cli/report/tensor_table.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringSet.h>

#include <utility>

#include "cli/report/text_layout.h"
#include "core/envelope.h"
#include "core/error.h"
#include "core/expr_printer.h"
#include "core/limits.h"
#include "core/text.h"

namespace memplan {

TensorTable::TensorTable(const Graph& graph, const std::optional<Point>& point) {
  std::vector<Row> candidates;
  std::vector<Expr> roots;
  forEachBlock(graph.main, [&](const Block& block) {
    const auto add = [&](llvm::ArrayRef<TensorId> tensors) {
      for (const TensorId id : tensors) {
        if (id == kNoTensor) continue;
        Row& row = candidates.emplace_back(Row{&graph.tensors[id]});
        roots.push_back(row.tensor->guard);
        for (const Expr size : row.tensor->shape) {
          const auto upper = size.isDataDependent() ? upperEnvelope(size) : size;
          row.sizes.push_back(upper && size.isDataDependent() ? maximum(*upper, 0) : upper);
          roots.push_back(row.sizes.back().value_or(0));
        }
      }
    };
    add(block.inputs);
    add(block.weights);
    for (const Node& node : block.nodes) add(node.outputs);
  });
  const std::vector<int64_t> values = point ? Evaluator(roots).at(*point) : std::vector<int64_t>();
  // Subgraphs may use a name again. The outermost tensor that exists keeps it.
  llvm::StringSet<> names;
  size_t next = 0;
  for (Row& row : candidates) {
    const size_t first = std::exchange(next, next + 1 + row.sizes.size());
    if ((point && values[first] == 0) || !names.insert(row.tensor->name).second) continue;
    if (point && llvm::all_of(row.sizes, [](const auto& size) { return size.has_value(); })) {
      row.numbers.emplace(values.begin() + first + 1, values.begin() + next);
      if (llvm::any_of(*row.numbers, [](int64_t size) { return size > limits::kBytes; })) throw Overflow();
    }
    rows_.push_back(std::move(row));
  }
}

std::string TensorTable::text() const {
  std::vector<Expr> sizes;
  for (const Row& row : rows_) {
    for (const auto& size : row.sizes) sizes.push_back(size.value_or(0));
  }
  ExprPrinter printer(sizes);
  std::vector<std::vector<std::string>> table;
  for (const Row& row : rows_) {
    if (row.tensor->origin == Tensor::Origin::Weight) continue;
    std::vector<std::string> formulas;
    std::vector<std::string> numbers;
    for (size_t i = 0; i < row.sizes.size(); ++i) {
      const std::string mark = row.tensor->shape[i].isDataDependent() ? "<=" : "";
      formulas.push_back(row.sizes[i] ? mark + printer.print(*row.sizes[i]) : "?");
      if (row.numbers) numbers.push_back(mark + std::to_string((*row.numbers)[i]));
    }
    const char* form = row.tensor->form == Value::Form::Sequence ? "sequence of " : "";
    table.push_back({printable(row.tensor->name), form + std::string(nameOf(row.tensor->type))});
    if (row.numbers) table.back().push_back("[" + join(numbers, ", ") + "]");
    if (!row.numbers || numbers != formulas) table.back().push_back("[" + printable(join(formulas, ", ")) + "]");
  }
  std::vector<std::string> definitions;
  for (const auto& [name, formula] : printer.definitions()) definitions.push_back(printable(name + " = " + formula));
  return labelled("Names", definitions) + "\n" + formatTable(table, "llll", "");
}

void TensorTable::write(JsonWriter& json) const {
  ExprPrinter printer;
  json.object("tensors", [&] {
    for (const Row& row : rows_) {
      json.object(row.tensor->name, [&] {
        json.field("dtype", nameOf(row.tensor->type));
        json.array("formula", [&] {
          for (const auto& size : row.sizes) size ? json.value(printer.print(*size)) : json.value(nullptr);
        });
        if (row.numbers) json.field("shape", *row.numbers);
        json.field("exact", row.tensor->hasExactShape());
        if (row.tensor->form == Value::Form::Sequence) json.field("sequence", true);
      });
    }
  });
  json.object("definitions", [&] {
    for (const auto& [name, formula] : printer.definitions()) json.field(name, formula);
  });
}

}  // namespace memplan
