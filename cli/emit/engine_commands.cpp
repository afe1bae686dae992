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

std::string withExtension(const Deployment& deployment, std::string_view extension) {
  const std::string path = modelArgument(deployment);
  return (path.ends_with(".onnx") ? path.substr(0, path.rfind('.')) : path) + std::string(extension);
}

/// The file to build from. TensorRT 11 takes its types from the file alone, and 10 does so when it is told to.
struct EngineSource {
  std::string path;
  std::string conversion;  ///< A command that makes the file, with "&&" after it.
  bool keepsTypes = false;
};

EngineSource engineSource(const Deployment& deployment, ConfigNotes& notes) {
  EngineSource source{
      .path = modelArgument(deployment),
      .keepsTypes = deployment.computesIn(DataType::Float16) || deployment.computesIn(DataType::BFloat16)};
  const auto isFloat32 = [](const Tensor& tensor) { return tensor.type == DataType::Float32; };
  if (!deployment.options.precision || llvm::none_of(deployment.sized.model.graph.tensors, isFloat32)) return source;
  if (deployment.options.precision != DataType::Float16)
    throw BadInput(
        "TensorRT takes its types from the file; export the model in bf16, and plan that without --precision");
  // The converter would by default leave more operators in float32 than the plan does.
  const std::string script = fmt::format(
      "import sys, onnx; from onnxruntime.transformers.onnx_model import OnnxModel; "
      "m = OnnxModel(onnx.load(sys.argv[1])); "
      R"(m.convert_float_to_float16(False, keep_io_types=False, op_block_list=["Range", "NonMaxSuppression", "Upsample"]); )"
      "m.save_model_to_file(sys.argv[2], {})",
      deployment.runtime->program().weightBytes() > kGiB ? "True" : "False");
  source.path = withExtension(deployment, ".fp16.onnx");
  source.conversion = fmt::format("python3 -c {} {} {} &&\n", shellWord(script), shellWord(modelArgument(deployment)),
                                  shellWord(source.path));
  notes.emplace_back(
      "The first line converts the model, its inputs and outputs too, and needs onnx and onnxruntime; check the "
      "engine's accuracy.");
  return source;
}

/// The flags of a profile, each with its shape.
std::array<std::pair<std::string_view, Point>, 3> profileEnds(const Deployment& deployment, const Profile& profile) {
  return {{{"min", deployment.spanStart(profile)}, {"opt", profile.largest()}, {"max", profile.largest()}}};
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

std::string writeTrtexecCommand(const Deployment& deployment, ConfigNotes& notes) {
  const EngineSource source = engineSource(deployment, notes);
  // Only the last letter of the size is read, so "MiB" would mean bytes.
  std::string command =
      fmt::format("{}trtexec {} {}{} --memPoolSize=workspace:{}M", source.conversion,
                  shellWord("--onnx=" + source.path), shellWord("--saveEngine=" + withExtension(deployment, ".plan")),
                  source.keepsTypes ? " --stronglyTyped" : "", deployment.workspaceBytes / kMiB);
  const std::vector<const Tensor*> inputs = profileInputs(deployment, ",'");
  for (size_t i = 0; i < deployment.profiles.size() && !inputs.empty(); ++i) {
    // Version 8 has no --profile.
    command += deployment.profiles.size() > 1 ? fmt::format(" \\\n  --profile={}", i) : " \\\n ";
    for (const auto& [end, point] : profileEnds(deployment, deployment.profiles[i]))
      command += " " + shellWord(fmt::format("--{}Shapes={}", end, profileShapes(inputs, point)));
  }
  return command + "\n";
}

std::string writePolygraphyCommand(const Deployment& deployment, ConfigNotes& notes) {
  const EngineSource source = engineSource(deployment, notes);
  std::string command =
      fmt::format("{}polygraphy convert {} --convert-to trt -o {}{} --pool-limit workspace:{}M", source.conversion,
                  shellWord(source.path), shellWord(withExtension(deployment, ".plan")),
                  source.keepsTypes ? " --strongly-typed" : "", deployment.workspaceBytes / kMiB);
  const std::vector<const Tensor*> inputs = profileInputs(deployment, "");
  for (const Tensor* input : inputs) {
    if (input->name.starts_with('-'))
      throw BadInput(fmt::format("input {} would be read as a flag; rename the input", quote(input->name)));
  }
  for (size_t i = 0; i < deployment.profiles.size() && !inputs.empty(); ++i) {
    command += " \\\n ";
    for (const auto& [end, point] : profileEnds(deployment, deployment.profiles[i])) {
      command += fmt::format(" --trt-{}-shapes", end);
      for (const Tensor* input : inputs)
        command += " " + shellWord(fmt::format("{}:[{}]", input->name, fmt::join(shapeAt(*input, point), ",")));
    }
  }
  return command + "\n";
}

}  // namespace memplan
