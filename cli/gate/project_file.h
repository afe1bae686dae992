#pragma once

#include "cli/plan_flags.h"
#include "planner/sharing/shared_device.h"
#include "triton/model_config.h"

namespace memplan {

constexpr const char* kProjectFileName = "memplan.toml";
constexpr int kProjectFileVersion = 1;
constexpr int64_t kMostReplicas = 4096;

/// What `check` asks beyond a fit. Each is a flag of the command, and a key of [check].
struct GateFlags {
  std::string headroom;
  std::string baseline;
  std::string maxGrowth;
  std::string junit;

  void declare(std::vector<Flag>& flags);
};

/// A [triton.model.NAME]: what that model's config.pbtxt cannot say.
struct TritonModelKeys {
  uint32_t line = 0;
  PlanFlags flags;
  std::string memory;  ///< All that it takes on the device, in place of a plan.
};

/// A Triton server. The flags are the command's, and keys of [triton].
struct TritonFlags {
  std::string repository;  ///< Empty where there is no server.
  std::string runtimeVersion;
  std::string cudaPool;
  std::string deviceId;
  std::string configName;
  std::map<std::string, TritonModelKeys> models;

  void declare(std::vector<Flag>& flags);
};

/// Where a model comes from a Triton repository.
struct ServedModel {
  std::string name;
  std::string configPath;
  triton::ModelConfig config;
  bool hasKeys = false;  ///< It has a [triton.model.NAME].
};

struct ModelEntry {
  std::string name;
  std::string givenPath;  ///< As the file writes it.
  uint32_t line = 0;
  PlanFlags flags;
  size_t process = 0;
  int64_t replicas = 1;
  std::optional<ServedModel> served;
};

/// A memplan.toml, with its paths made usable from the current folder.
struct ProjectFile {
  BudgetFlags device;
  GateFlags gate;
  TritonFlags triton;
  std::vector<HostProcess> processes;
  std::vector<ModelEntry> models;
};

/// Throws BadInput, which names the line.
ProjectFile readProjectFile(const std::string& path);

}  // namespace memplan
