#pragma once

#include <string>
#include <vector>

#include "job/input_syntax.h"
#include "onnx_import/import.h"

namespace memplan::test {

/// The bytes of a model written in ONNX's text syntax. Without a `<...>` header it imports `opset`, com.microsoft
/// and ai.onnx.ml. Declared output types are only hints, so `=> (float y)` will do.
std::string modelBytes(const std::string& text, int opset = 21);
Model importText(const std::string& text, const InputTexts& request = {}, int opset = 21);
/// A file of the repository.
std::string sourcePath(const std::string& relative);
/// A model of models_zoo, by its name without the extension.
std::string zooPath(const std::string& name);
Model importZoo(const std::string& name, const InputTexts& request);

const Tensor& tensorNamed(const Model& model, const std::string& name);
/// "[batch, 2 * height]". A data-dependent size reads "<=BOUND".
std::string shapeText(const Value& value);
std::string shapeText(const Model& model, const std::string& tensor);

struct NodeCase {
  int opset = 21;
  size_t outputs = 1;
  std::vector<std::string> dims;  ///< As --dim. Names without one run over 2..1000.
};

/// Infers one node, such as "Concat<axis=1>" or "com.microsoft.Gelu". An input is "float[batch,3]", a constant such
/// as "int64[2]{1,-1}" or "int64{3}", or "" to leave it out. Returns each output as "float32[batch, 3]", joined by
/// " ", then " if CONDITION" for each requirement; or "rejected: WHY", "undecided: WHY" or "bad input: WHY".
std::string infer(const std::string& op, const std::vector<std::string>& inputs, const NodeCase& options = {});

}  // namespace memplan::test
