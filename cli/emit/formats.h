#pragma once

#include "cli/emit/deployment.h"
#include "cli/json_writer.h"
#include "core/byte_size.h"

/// One writer for each --emit format. A config never allows more than the plan did: a writer that cannot keep to that
/// throws BadInput with the reason.
namespace memplan {

/// What the user must know or do for the plan to hold, a sentence each.
using ConfigNotes = std::vector<std::string>;

// ort_configs.cpp
/// Into an open object.
void writeOrtSession(JsonWriter& json, const Deployment& deployment);
std::string writeOrtConfig(const Deployment& deployment, ConfigNotes& notes);
std::string writeOrtTensorRtConfig(const Deployment& deployment, ConfigNotes& notes);
// engine_commands.cpp
std::string writeTrtexecCommand(const Deployment& deployment, ConfigNotes& notes);
std::string writePolygraphyCommand(const Deployment& deployment, ConfigNotes& notes);
// triton_config.cpp
std::string writeTritonConfig(const Deployment& deployment, ConfigNotes& notes);
// batch_lists.cpp
std::string writeTorchConfig(const Deployment& deployment, ConfigNotes& notes);
std::string writeCsvConfig(const Deployment& deployment, ConfigNotes& notes);
// loader_configs.cpp
std::string writeHuggingFaceConfig(const Deployment& deployment, ConfigNotes& notes);
std::string writeKohyaConfig(const Deployment& deployment, ConfigNotes& notes);
std::string writeLhotseConfig(const Deployment& deployment, ConfigNotes& notes);
std::string writeNemoConfig(const Deployment& deployment, ConfigNotes& notes);

/// The inputs that a TensorRT profile must give a shape for. Throws BadInput for a name with one of `forbidden`.
std::vector<const Tensor*> profileInputs(const Deployment& deployment, std::string_view forbidden);
/// "images:1x3x448x448,mask:1x448x448".
std::string profileShapes(const std::vector<const Tensor*>& inputs, const Point& point);

}  // namespace memplan
