#pragma once

#include "cli/plan_flags.h"
#include "planner/sharing/shared_device.h"

namespace memplan {

constexpr const char* kProjectFileName = "memplan.toml";
constexpr int kProjectFileVersion = 1;

/// What `check` asks beyond a fit. Each is a flag of the command, and a key of [check].
struct GateFlags {
  std::string headroom;
  std::string baseline;
  std::string maxGrowth;
  std::string junit;

  void declare(std::vector<Flag>& flags);
};

struct ModelEntry {
  std::string name;
  std::string givenPath;  ///< As the file writes it.
  uint32_t line = 0;
  PlanFlags flags;
  size_t process = 0;
  int64_t replicas = 1;
};

/// A memplan.toml, with its paths made usable from the current folder.
struct ProjectFile {
  BudgetFlags device;
  GateFlags gate;
  std::vector<HostProcess> processes;
  std::vector<ModelEntry> models;
};

/// Throws BadInput, which names the line.
ProjectFile readProjectFile(const std::string& path);

}  // namespace memplan
