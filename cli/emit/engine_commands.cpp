// Commands that build a TensorRT engine, with one optimisation profile for each bucket.
#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include "cli/emit/formats.h"
#include "core/byte_size.h"
#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

std::string modelArgument(const Deployment& deployment) {
  const std::string& path = deployment.modelPath;
  if (printable(path) != path) throw BadInput("the model's path has characters that a command cannot carry; rename it");
  return path.starts_with('-') ? "./" + path : path;
}

std::string enginePath(const Deployment& deployment) {
  const std::string path = modelArgument(deployment);
  return (path.ends_with(".onnx") ? path.substr(0, path.rfind('.')) : path) + ".plan";
}

/// The flags of a profile, each with its shape.
std::array<std::pair<std::string_view, Point>, 3> profileEnds(const Profile& profile) {
  return {{{"min", profile.smallest()}, {"opt", profile.largest()}, {"max", profile.largest()}}};
}

}  // namespace

std::vector<const Tensor*> profileInputs(const Deployment& deployment, std::string_view forbidden) {
  const Model& model = deployment.sized.model;
  std::vector<const Tensor*> inputs;
  for (const BoundInput& input : model.inputs) {
    const Tensor& tensor = model.graph.tensors[input.tensor];
    if (tensor.form != Value::Form::Tensor)
      throw BadInput(
          fmt::format("input {} is not a tensor, which TensorRT needs; export it as one", quote(tensor.name)));
    const auto isFixed = [](const DeclaredDim& dim) { return dim.size.has_value(); };
    if (tensor.rank() == 0 || (tensor.declared && llvm::all_of(*tensor.declared, isFixed))) continue;
    if (tensor.name.find_first_of(forbidden) != std::string::npos || printable(tensor.name) != tensor.name) {
      throw BadInput(
          fmt::format("the name of input {} cannot be written in this format; rename the input", quote(tensor.name)));
    }
    inputs.push_back(&tensor);
  }
  return inputs;
}

std::string profileShapes(const std::vector<const Tensor*>& inputs, const Point& point) {
  std::vector<std::string> shapes;
  shapes.reserve(inputs.size());
  for (const Tensor* input : inputs)
    shapes.push_back(fmt::format("{}:{}", input->name, fmt::join(shapeAt(*input, point), "x")));
  return join(shapes, ",");
}

std::string writeTrtexecCommand(const Deployment& deployment, ConfigNotes& /*notes*/) {
  // Only the last letter of the size is read, so "MiB" would mean bytes.
  std::string command =
      fmt::format("trtexec {} {} --memPoolSize=workspace:{}M", shellWord("--onnx=" + modelArgument(deployment)),
                  shellWord("--saveEngine=" + enginePath(deployment)), deployment.workspaceBytes / kMiB);
  const std::vector<const Tensor*> inputs = profileInputs(deployment, ",'");
  for (size_t i = 0; i < deployment.profiles.size() && !inputs.empty(); ++i) {
    // Version 8 has no --profile.
    command += deployment.profiles.size() > 1 ? fmt::format(" \\\n  --profile={}", i) : " \\\n ";
    for (const auto& [end, point] : profileEnds(deployment.profiles[i]))
      command += " " + shellWord(fmt::format("--{}Shapes={}", end, profileShapes(inputs, point)));
  }
  return command + "\n";
}

std::string writePolygraphyCommand(const Deployment& deployment, ConfigNotes& /*notes*/) {
  std::string command = fmt::format("polygraphy convert {} --convert-to trt -o {} --pool-limit workspace:{}M",
                                    shellWord(modelArgument(deployment)), shellWord(enginePath(deployment)),
                                    deployment.workspaceBytes / kMiB);
  const std::vector<const Tensor*> inputs = profileInputs(deployment, "");
  for (const Tensor* input : inputs) {
    if (input->name.starts_with('-'))
      throw BadInput(fmt::format("input {} would be read as a flag; rename the input", quote(input->name)));
  }
  for (size_t i = 0; i < deployment.profiles.size() && !inputs.empty(); ++i) {
    command += " \\\n ";
    for (const auto& [end, point] : profileEnds(deployment.profiles[i])) {
      command += fmt::format(" --trt-{}-shapes", end);
      for (const Tensor* input : inputs)
        command += " " + shellWord(fmt::format("{}:[{}]", input->name, fmt::join(shapeAt(*input, point), ",")));
    }
  }
  return command + "\n";
}

}  // namespace memplan
