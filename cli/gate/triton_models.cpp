#include "cli/gate/triton_models.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <filesystem>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "triton/ort_backend.h"
#include "triton/repository.h"
#include "triton/request_shapes.h"
#include "triton/server.h"

namespace memplan {
namespace {

using triton::InstanceGroup;
using triton::StoredModel;

/// "... under [triton.model.NAME] in memplan.toml".
std::string placeOfKeys(const std::string& model) {
  const bool isBare = shellWord(model) == model && model.find_first_of("+=.,/:@%") == std::string::npos;
  return fmt::format("under [triton.model.{}] in memplan.toml", isBare ? model : quote(model));
}

class TritonLowering {
 public:
  explicit TritonLowering(GateResult& result)
      : result_(result),
        server_(result.file.triton),
        budget_(result.device.budget),
        models_(triton::readRepository(server_.repository, server_.configName)),
        process_(result.file.processes.size()) {}

  void run() {
    requireKnownNames();
    chooseGpu();
    for (const StoredModel& model : models_) {
      try {
        addModel(model);
      } catch (const BadInput& error) {
        throw BadInput(fmt::format("{}: {}", printable(model.configPath), error.what()));
      } catch (const Undecided& error) {
        doubt(model, fmt::format("{}; to count it, give its memory {}", error.what(), placeOfKeys(model.name)));
      }
    }
    addServer();
  }

 private:
  void requireKnownNames() const {
    std::vector<std::string> names;
    for (const StoredModel& model : models_) names.push_back(model.name);
    for (const auto& [name, keys] : server_.models) {
      if (llvm::is_contained(names, name)) continue;
      throw BadInput(fmt::format("{}:{}: the repository has no model {}{}", printable(result_.path), keys.line,
                                 quote(name), suggestion(name, names)));
    }
  }

  void chooseGpu() {
    std::set<int64_t> named;
    for (const StoredModel& model : models_)
      for (const InstanceGroup& group : model.config.groups) named.insert(group.gpus.begin(), group.gpus.end());
    gpu_ = !server_.deviceId.empty() ? parseInteger(server_.deviceId, "--device-id")
           : named.empty()           ? 0
                                     : *named.begin();
    if (gpu_ < 0) throw BadInput("--device-id is negative; give the GPU's number, from 0");
    if (server_.deviceId.empty() && named.size() > 1)
      throw BadInput(
          fmt::format("the configs name the GPUs {}, and a check is of one device; give --device-id for each",
                      fmt::join(named, ", ")));
  }

  /// Where the host has memory of its own, instances on the CPU are not on the device.
  bool isOnDevice(const InstanceGroup& group) const {
    if (group.kind == InstanceGroup::Kind::Cpu) return budget_.sharedPool;
    return group.gpus.empty() || llvm::is_contained(group.gpus, gpu_);
  }

  void doubt(const StoredModel& model, std::string message) {
    result_.cases.push_back({model.name, 1, Verdict::Undecided, std::move(message), model.configPath});
  }

  void addModel(const StoredModel& model) {
    const auto given = server_.models.find(model.name);
    const TritonModelKeys keys = given != server_.models.end() ? given->second : TritonModelKeys();
    if (!keys.memory.empty()) return addGivenMemory(model, parseByteSize(keys.memory, "memory"));
    if (model.config.ensembleSteps) return requireSteps(model);
    std::vector<InstanceGroup> groups = model.config.groups;
    std::erase_if(groups, [&](const InstanceGroup& group) { return !isOnDevice(group); });
    if (groups.empty()) return noteElsewhere(model);
    requirePlannable(model, groups);
    const bool hasOwnFile = !keys.flags.model.path.empty();
    if (!hasOwnFile && !keys.flags.runtime.precision.empty())
      throw BadInput("precision describes a conversion of the file that path names; give both, or neither");
    std::vector<int64_t> versions = model.versions;
    if (versions.empty() && hasOwnFile) versions = model.config.versions.specific.value_or(std::vector<int64_t>{1});
    if (versions.empty())
      return doubt(model,
                   "it has no version folder that its policy loads; add one, or give path " + placeOfKeys(model.name));
    for (const int64_t version : versions) {
      ModelEntry entry{
          .name = versions.size() > 1 ? fmt::format("{}/{}", model.name, version) : model.name,
          .line = 1,
          .flags = keys.flags,
          .process = process_,
          .served = ServedModel{model.name, model.configPath, model.config, given != server_.models.end()}};
      std::string& path = entry.flags.model.path;
      if (!hasOwnFile) path = model.fileOf(version, budget_.capability);
      entry.givenPath = std::filesystem::proximate(path, std::filesystem::absolute(result_.path).parent_path());
      if (model.backend == "tensorrt" && !hasOwnFile)
        return doubt(model,
                     "an engine cannot be read; give path, the ONNX file that it is built from, and any precision " +
                         placeOfKeys(model.name));
      if (!hasOwnFile && !std::filesystem::exists(path))
        return doubt(model,
                     fmt::format("{} is absent; fetch it, or give path {}", quote(path), placeOfKeys(model.name)));
      model.backend == "tensorrt" ? addEngine(entry, groups) : addSessions(entry, groups);
    }
    addNotes(model);
  }

  void addGivenMemory(const StoredModel& model, int64_t bytes) {
    result_.setAside.push_back({model.name + ", as given", bytes});
    result_.device.hasUnplannedUser |= bytes > 0;
  }

  void requireSteps(const StoredModel& model) const {
    for (const std::string& step : *model.config.ensembleSteps)
      if (std::ranges::count(models_, step, &StoredModel::name) == 0)
        throw Undecided(fmt::format("its step {} is not in this repository", quote(step)));
  }

  void noteElsewhere(const StoredModel& model) {
    const bool isOnHost = llvm::all_of(
        model.config.groups, [](const InstanceGroup& group) { return group.kind == InstanceGroup::Kind::Cpu; });
    result_.notes.push_back(fmt::format("{} is not counted, since it runs on {}.", printable(model.name),
                                        !isOnHost ? "another GPU"
                                        : model.backend == "onnxruntime"
                                            ? "the CPU"
                                            : "the CPU; give its memory if its code uses the GPU all the same"));
  }

  void requirePlannable(const StoredModel& model, const std::vector<InstanceGroup>& groups) const {
    const triton::ModelConfig& config = model.config;
    if (model.backend.empty()) throw Undecided("neither a config nor a model's file says which backend it has");
    if (model.backend != "onnxruntime" && model.backend != "tensorrt")
      throw Undecided(fmt::format("memplan cannot plan the backend {}", quote(model.backend)));
    if (!config.runtime.empty() && config.runtime != fmt::format("libtriton_{}.so", model.backend))
      throw Undecided(fmt::format("memplan cannot plan the runtime {}", quote(config.runtime)));
    if (std::ranges::count(groups, InstanceGroup::Kind::ChosenByModel, &InstanceGroup::kind) > 0)
      throw Undecided("KIND_MODEL does not say where it runs");
    if (config.keepsSequenceState) throw Undecided("memplan does not count the state that Triton keeps for sequences");
    if (config.capturesCudaGraphs && model.backend == "tensorrt") throw Undecided("memplan does not model CUDA graphs");
    if (!config.fileNameByCapability.empty() && budget_.capability == 0 && model.backend == "onnxruntime")
      throw BadInput("cc_model_filenames chooses the file by the card; name it with --gpu");
  }

  void addEntry(ModelEntry entry, int64_t instances) {
    entry.replicas = parseCount(std::to_string(instances), "the count of instances", kMostReplicas);
    result_.file.models.push_back(std::move(entry));
  }

  /// Each instance is a session, with its own weights and arena.
  void addSessions(const ModelEntry& version, const std::vector<InstanceGroup>& groups) {
    for (const bool onGpu : {true, false}) {
      int64_t instances = 0;
      for (const InstanceGroup& group : groups) {
        if (onGpu == (group.kind == InstanceGroup::Kind::Gpu))
          instances += group.count > 0 ? group.count : onGpu ? 1 : triton::kDefaultCpuSessions;
      }
      if (instances == 0) continue;
      ModelEntry entry = version;
      RuntimeFlags& runtime = entry.flags.runtime;
      if (!onGpu) entry.name += " on the CPU";
      runtime.name = nameOf(onGpu ? RuntimeKind::OrtCuda : RuntimeKind::OrtCpu);
      runtime.version = server_.runtimeVersion.empty() ? triton::kBundledOrt.toString() : server_.runtimeVersion;
      for (const auto& [key, value] : triton::sessionSettings(entry.served->config, onGpu))
        runtime.settings.push_back(fmt::format("{}={}", key, value));
      addEntry(std::move(entry), instances);
    }
  }

  /// Instances share an engine only where all its shapes are fixed, which is not counted on.
  void addEngine(ModelEntry entry, const std::vector<InstanceGroup>& groups) {
    int64_t instances = 0;
    int64_t contexts = 1;
    for (const InstanceGroup& group : groups) {
      instances += std::max<int64_t>(group.count, 1);
      contexts = std::max(contexts, group.profiles);
    }
    entry.flags.runtime.name = nameOf(RuntimeKind::TensorRt);
    // A further context has room for the second set of buffers.
    entry.flags.runtime.concurrency = std::to_string(contexts + (entry.served->config.doublesBuffers ? 1 : 0));
    addEntry(std::move(entry), instances);
  }

  void addNotes(const StoredModel& model) {
    const std::string name = printable(model.name);
    if (model.backend == "tensorrt") {
      result_.notes.push_back(fmt::format("{} assumes that no profile of its engine is larger than its config.", name));
      return;
    }
    for (const std::string& key : triton::ignoredSettings(model.config))
      result_.notes.push_back(
          fmt::format("{} gives {} to its accelerator, where Triton ignores it; move it to parameters.", name, key));
  }

  void addServer() {
    const std::string& pool = server_.cudaPool;
    result_.setAside.push_back(
        {"Triton's CUDA pool", pool.empty() ? triton::kCudaPoolBytes : parseByteSize(pool, "--cuda-pool")});
    if (budget_.sharedPool) result_.setAside.push_back({"Triton's pinned pool", triton::kPinnedPoolBytes});
    const auto plans = [&](RuntimeKind kind) {
      return llvm::any_of(result_.file.models, [&](const ModelEntry& entry) {
        return entry.served && entry.flags.runtime.name == nameOf(kind);
      });
    };
    const bool hasContext = plans(RuntimeKind::OrtCuda) || plans(RuntimeKind::TensorRt);
    const bool hasSessions = plans(RuntimeKind::OrtCuda) || plans(RuntimeKind::OrtCpu);
    if (hasContext || hasSessions) result_.file.processes.push_back({.name = "triton", .canPresize = false});
    if (!hasContext) {
      const int64_t estimate = budget_.measuredContextBytes.value_or(triton::kContextBytes + budget_.extraContextBytes);
      result_.setAside.push_back({"Triton's context", budget_.givenOverheadBytes.value_or(estimate)});
    }
    if (hasSessions && server_.runtimeVersion.empty())
      result_.notes.push_back(fmt::format("{} has ONNX Runtime {}; for another release, give --runtime-version.",
                                          triton::kRelease, triton::kBundledOrt.toString()));
  }

  GateResult& result_;
  const TritonFlags& server_;
  const Budget& budget_;
  const std::vector<StoredModel> models_;
  const size_t process_;
  int64_t gpu_ = 0;
};

}  // namespace

void addTritonModels(GateResult& result) { TritonLowering(result).run(); }

SizedModel loadServedModel(const ModelEntry& entry, Job& job) {
  const ServedModel& served = *entry.served;
  const SourceModel source = entry.flags.model.read();
  // An engine's config is completed from its profile, which is not known.
  const int64_t completion = job.runtime.isOrt() ? job.inputs.batch.value_or(triton::kDefaultMaxBatch) : 0;
  const triton::RequestShapes shapes = triton::requestShapes(served.config, source.graph, completion);
  if (job.inputs.batch && served.config.maxBatch > 0)
    throw BadInput("its max_batch_size decides the batch; leave out batch " + placeOfKeys(served.name));
  llvm::append_range(job.inputs.dims, shapes.dims);
  const auto refuseOpen = [&](const std::string& axes, std::string_view keys) {
    throw Undecided(fmt::format("Triton lets through any size of {}; give what clients send, as {} {}", printable(axes),
                                keys, placeOfKeys(served.name)));
  };
  if (!shapes.openAxes.empty() && !served.hasKeys) refuseOpen(join(shapes.openAxes, ", "), "res, dim or batch");
  SizedModel sized = entry.flags.load(job, source);
  if (sized.model.batchIsOpen && !job.inputs.batch) refuseOpen("the batch", "batch");
  triton::requireWarmupWithin(served.config, sized.model);
  return sized;
}

std::string withTritonRemedy(const std::string& shortfall) {
  const size_t remedy = shortfall.find("; --set ");
  if (remedy == std::string::npos) return shortfall;
  const std::string_view cure = shortfall.find("enable_mem_pattern", remedy) != std::string::npos
                                    ? R"(add parameters { key: "enable_mem_pattern" value { string_value: "0" } })"
                                    : "leave out arena_extend_strategy";
  return fmt::format("{}; in its config, {}", shortfall.substr(0, remedy), cure);
}

void setAsideTritonBuffers(GateResult& result) {
  int64_t bytes = 0;
  for (size_t t = 0; t < result.models.size(); ++t) {
    const Tenant& tenant = result.device.tenants[t];
    if (!result.file.models[t].served || !tenant.job.runtime.isOrt()) continue;
    const Model& model = result.models[t].model;
    const Domain shapes = upToBatch(model.domain, tenant.job.inputs.batch.value_or(kInfinity));
    bytes = saturatingAdd(bytes, saturatingMul(triton::gatheredInputBytes(model.graph, shapes), tenant.replicas));
  }
  if (bytes > 0) result.setAside.push_back({"Triton's input buffers", std::min(bytes, limits::kBytes)});
}

}  // namespace memplan
