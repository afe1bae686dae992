// ONNX Runtime has no file of options, so these are JSON that the user's code applies; docs/configs.md has that code.
#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

#include "cli/emit/formats.h"
#include "cli/report/model_report.h"
#include "cli/report/ort_settings_json.h"
#include "core/error.h"
#include "core/expr_printer.h"

namespace memplan {
namespace {

void writeProvider(JsonWriter& json, std::string_view name, JsonWriter::Body options) {
  json.array([&] {
    json.value(name);
    json.object(options);
  });
}

void writeAllowedShapes(JsonWriter& json, llvm::ArrayRef<Profile> profiles) {
  json.array("shapes", [&] {
    for (const Profile& profile : profiles) {
      json.object([&] {
        json.field("batch", profile.batch);
        writePoint(json, "min", profile.shapes, lowerCorner(profile.shapes.box()));
        writePoint(json, "max", profile.shapes, upperCorner(profile.shapes.box()));
        json.object("values", [&] {
          for (const Dimension& dimension : profile.shapes.dimensions)
            json.field(dimension.name, dimension.values.toString());
        });
        json.array("where", [&] {
          for (const Expr constraint : profile.shapes.constraints) json.value(toString(constraint));
        });
      });
    }
  });
}

/// Python can reach the session's arena only by binding a host array to an input that is copied to the device.
const Tensor* inputOnDevice(const Deployment& deployment) {
  const Model& model = deployment.sized.model;
  for (const Buffer& buffer : deployment.runtime->program().buffers) {
    for (size_t i = 0; buffer.kind == Buffer::Kind::Input && i < model.inputs.size(); ++i) {
      const Tensor& input = model.graph.tensors[model.inputs[i].tensor];
      if (input.name == buffer.name && input.form == Value::Form::Tensor) return &input;
    }
  }
  return nullptr;
}

}  // namespace

void writeOrtSession(JsonWriter& json, const Deployment& deployment) {
  json.field("onnxruntime", deployment.runtime->facts().version->toString());
  writeOrtSettings(json, *deployment.runtime);
  json.field("region_bytes", deployment.regionBytes);
  if (const Tensor* input = deployment.runtime->facts().presizesRegion ? inputOnDevice(deployment) : nullptr) {
    const DataType type =
        input->type == DataType::Float32 ? deployment.options.precision.value_or(input->type) : input->type;
    json.object("region_input", [&] { json.field("name", input->name).field("dtype", nameOf(type)); });
  } else {
    json.field("region_input", nullptr);
  }
  json.field("concurrency", deployment.options.concurrency);
  writeAllowedShapes(json, deployment.profiles);
}

std::string writeOrtConfig(const Deployment& deployment, ConfigNotes& notes) {
  if (!deployment.options.isOrt())
    throw BadInput("it prints the settings of a plan for ONNX Runtime; use --runtime ort-cuda or ort-cpu");
  if (deployment.regionBytes > 0)
    notes.emplace_back(
        "Take and release region_bytes in the session's arena before the first run; docs/configs.md has the code.");
  std::string out;
  JsonWriter::document(out, [&](JsonWriter& json) { writeOrtSession(json, deployment); });
  return out;
}

std::string writeOrtTensorRtConfig(const Deployment& deployment, ConfigNotes& notes) {
  // The provider builds further profiles, but only ever uses the first.
  const Profile& profile = deployment.enclosing(notes);
  const std::vector<const Tensor*> inputs = profileInputs(deployment, ",:");
  std::string out;
  JsonWriter::document(out, [&](JsonWriter& json) {
    json.array("providers", [&] {
      writeProvider(json, "TensorrtExecutionProvider", [&] {
        // 0 would mean no limit.
        json.field("trt_max_workspace_size", std::to_string(std::max<int64_t>(deployment.workspaceBytes, 1)));
        if (deployment.computesIn(DataType::Float16)) json.field("trt_fp16_enable", "True");
        if (deployment.computesIn(DataType::BFloat16)) json.field("trt_bf16_enable", "True");
        if (inputs.empty()) return;
        json.field("trt_profile_min_shapes", profileShapes(inputs, deployment.spanStart(profile)));
        json.field("trt_profile_opt_shapes", profileShapes(inputs, profile.largest()));
        json.field("trt_profile_max_shapes", profileShapes(inputs, profile.largest()));
      });
      writeProvider(json, "CUDAExecutionProvider", [&] { json.field("arena_extend_strategy", "kSameAsRequested"); });
    });
    writeAllowedShapes(json, profile);
  });
  return out;
}

}  // namespace memplan
