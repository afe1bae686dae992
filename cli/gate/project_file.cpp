#include "cli/gate/project_file.h"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <filesystem>

#include "core/error.h"
#include "core/text.h"
#include "core/whole_text.h"

namespace memplan {
namespace {

constexpr size_t kLargestProjectFile = size_t{1} << 20;

class ProjectReader {
 public:
  explicit ProjectReader(const std::string& path) : path_(path) {}

  ProjectFile read() && {
    const toml::table root = parse();
    const toml::node* version = root.get("version");
    if (version != nullptr && spell(*version, "version") != std::to_string(kProjectFileVersion))
      fail(*version, fmt::format("this memplan reads version {} of the file; upgrade memplan", kProjectFileVersion));
    for (const auto& [key, node] : root) {
      const std::vector<std::string> known = {"version", "device", "check", "process", "model", "triton"};
      if (std::ranges::count(known, key.str()) == 0) failUnknown(node, key.str(), "the top level", known);
    }
    std::vector<Flag> flags;
    file_.device.declare(flags);
    readTable(root.get("device"), "[device]", flags);
    flags.clear();
    file_.gate.declare(flags);
    readTable(root.get("check"), "[check]", flags);
    const toml::array* models = root["model"].as_array();
    if (const toml::node* server = root.get("triton")) readTriton(*server);
    if ((models == nullptr || models->empty()) && (root.contains("model") || !root.contains("triton")))
      throw BadInput(fmt::format("{}: it has no [[model]]; memplan init MODEL writes an example", printable(path_)));
    if (models != nullptr)
      for (const toml::node& model : *models) readModelEntry(model);
    if (const toml::node* processes = root.get("process"))
      for (const auto& [name, node] : asTable(*processes, "[process.NAME]")) readProcess(name.str(), node);
    if (namesProfileFile(file_.device.gpu)) resolve(file_.device.gpu);
    resolve(file_.gate.baseline);
    resolve(file_.gate.junit);
    return std::move(file_);
  }

 private:
  toml::table parse() const {
    try {
      return toml::parse(readSmallText(path_, kLargestProjectFile), path_);
    } catch (const toml::parse_error& error) {
      throw BadInput(fmt::format("{}:{}: this is not valid TOML: {}", printable(path_), error.source().begin.line,
                                 printable(error.description())));
    }
  }

  [[noreturn]] void fail(const toml::node& at, const std::string& why) const {
    throw BadInput(fmt::format("{}:{}: {}", printable(path_), at.source().begin.line, why));
  }

  [[noreturn]] void failUnknown(const toml::node& at, std::string_view key, std::string_view place,
                                const std::vector<std::string>& known) const {
    const std::string hint = suggestion(key, known);
    fail(at,
         fmt::format("{} is no key of {}{}", quote(key), place, hint.empty() ? "; it has " + join(known, ", ") : hint));
  }

  const toml::table& asTable(const toml::node& node, std::string_view place) const {
    if (!node.is_table()) fail(node, fmt::format("write this as {}", place));
    return *node.as_table();
  }

  void resolve(std::string& path) const {
    if (!path.empty()) path = (std::filesystem::path(path_).parent_path() / path).string();
  }

  /// As a flag's value. A list is a comma list.
  std::string spell(const toml::node& node, std::string_view key) const {
    if (const auto* text = node.as_string(); text != nullptr && !trim(text->get()).empty()) return text->get();
    if (const auto* truth = node.as_boolean()) return truth->get() ? "1" : "0";
    if (const auto whole = node.value<int64_t>(); whole && node.is_number()) return std::to_string(*whole);
    if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
    if (!node.is_array() || node.as_array()->empty()) fail(node, fmt::format("{} needs a text or a number", key));
    std::vector<std::string> items;
    for (const toml::node& item : *node.as_array()) items.push_back(spell(item, key));
    return join(items, key == "shape" ? "x" : ",");
  }

  void assign(const Flag& flag, const toml::node& node, std::string_view key) const {
    if (bool* const* toggle = std::get_if<bool*>(&flag.target)) {
      if (!node.is_boolean()) fail(node, fmt::format("{} is true or false", key));
      **toggle = node.as_boolean()->get();
      return;
    }
    std::vector<std::string> values;
    if (const toml::table* table = node.as_table()) {
      flatten(*table, "", key, values);
    } else if (node.is_array() && !std::holds_alternative<std::string*>(flag.target)) {
      for (const toml::node& item : *node.as_array()) values.push_back(spell(item, key));
    } else {
      values = {spell(node, key)};
    }
    if (std::string* const* text = std::get_if<std::string*>(&flag.target)) {
      **text = join(values, ",");
    } else {
      *std::get<std::vector<std::string>*>(flag.target) = std::move(values);
    }
  }

  /// TOML reads a name with dots, such as session.use_env_allocators, as nested tables.
  void flatten(const toml::table& table, const std::string& prefix, std::string_view key,
               std::vector<std::string>& values) const {
    for (const auto& [name, item] : table) {
      const std::string whole = prefix + std::string(name.str());
      item.is_table() ? flatten(*item.as_table(), whole + ".", key, values)
                      : values.push_back(whole + "=" + spell(item, key));
    }
  }

  void readTable(const toml::node* table, std::string_view place, const std::vector<Flag>& flags,
                 std::string_view subtable = {}) const {
    if (table == nullptr) return;
    std::vector<std::string> known;
    known.reserve(flags.size());
    for (const Flag& flag : flags) known.push_back(flag.name == "MODEL" ? "path" : flag.name.substr(2));
    for (const auto& [given, node] : asTable(*table, place)) {
      std::string key(given.str());
      if (!subtable.empty() && key == subtable) continue;
      std::ranges::replace(key, '_', '-');
      const auto found = std::ranges::find(known, key);
      if (found == known.end()) failUnknown(node, given.str(), place, known);
      assign(flags[found - known.begin()], node, key);
    }
  }

  int64_t replicasOf(const std::string& text, const toml::node& at) const {
    try {
      return text.empty() ? 1 : parseCount(text, "replicas", kMostReplicas);
    } catch (const BadInput& error) {
      fail(at, error.what());
    }
  }

  void readModelEntry(const toml::node& node) {
    ModelEntry model{.line = node.source().begin.line};
    std::string process;
    std::string replicas;
    std::vector<Flag> flags = {
        {"--name", "", "", &model.name}, {"--process", "", "", &process}, {"--replicas", "", "", &replicas}};
    model.flags.model.declare(flags);
    model.flags.sizes.declare(flags);
    model.flags.runtime.declare(flags);
    model.flags.declareEffort(flags);
    readTable(&node, "[[model]]", flags);
    model.givenPath = model.flags.model.path;
    if (model.givenPath.empty()) fail(node, "this [[model]] has no path");
    model.flags.model.folder = std::filesystem::path(path_).parent_path();
    if (!isModelName(model.givenPath, model.flags.model.folder)) resolve(model.flags.model.path);
    resolve(model.flags.sizes.path);
    const std::string base =
        model.name.empty() ? std::filesystem::path(model.givenPath).filename().string() : model.name;
    model.name = base;
    for (int copy = 2; std::ranges::count(file_.models, model.name, &ModelEntry::name) > 0; ++copy)
      model.name = fmt::format("{} ({})", base, copy);
    model.replicas = replicasOf(replicas, node);
    std::vector<HostProcess>& processes = file_.processes;
    model.process = process.empty() ? processes.size()
                                    : std::ranges::find(processes, process, &HostProcess::name) - processes.begin();
    if (model.process == processes.size()) processes.push_back({.name = process});
    // With no process named, each replica has its own.
    if (process.empty()) std::swap(model.replicas, processes.back().replicas);
    file_.models.push_back(std::move(model));
  }

  void readProcess(std::string_view name, const toml::node& node) {
    const auto process = std::ranges::find(file_.processes, name, &HostProcess::name);
    if (name.empty() || process == file_.processes.end())
      fail(node, fmt::format("no [[model]] has process = {}", quote(name)));
    std::string replicas;
    bool inTurn = false;
    readTable(&node, "[process.NAME]",
              {{"--replicas", "", "", &replicas},
               {"--shared-arena", "", "", &process->sharesArena},
               {"--in-turn", "", "", &inTurn}});
    process->replicas = replicasOf(replicas, node);
    process->runsAtOnce = !inTurn;
  }

  void readTriton(const toml::node& node) {
    TritonFlags& server = file_.triton;
    std::vector<Flag> flags = {{"--repository", "", "", &server.repository}};
    server.declare(flags);
    readTable(&node, "[triton]", flags, "model");
    if (server.repository.empty()) fail(node, "[triton] has no repository; give the folder of its models");
    resolve(server.repository);
    if (const toml::node* models = node.as_table()->get("model"))
      for (const auto& [name, keys] : asTable(*models, "[triton.model.NAME]"))
        readTritonModel(keys, server.models[std::string(name.str())]);
  }

  void readTritonModel(const toml::node& node, TritonModelKeys& keys) const {
    keys.line = node.source().begin.line;
    std::vector<Flag> flags = {{"--memory", "", "", &keys.memory},
                               {"--precision", "", "", &keys.flags.runtime.precision},
                               {"--scratch", "", "", &keys.flags.runtime.scratch}};
    keys.flags.model.declare(flags);
    keys.flags.sizes.declare(flags);
    keys.flags.declareEffort(flags);
    readTable(&node, "[triton.model.NAME]", flags);
    resolve(keys.flags.model.path);
    resolve(keys.flags.sizes.path);
  }

  const std::string& path_;
  ProjectFile file_;
};

}  // namespace

void GateFlags::declare(std::vector<Flag>& flags) {
  flags.insert(
      flags.end(),
      {{"--headroom", "SIZE", "Memory that must stay free: 500M, or 10% of the budget", &headroom},
       {"--baseline", "FILE", "The --json of an earlier check or plan, to compare with", &baseline},
       {"--max-growth", "SIZE", "How much more than its baseline a model may need: 100M or 5%; else 0", &maxGrowth},
       {"--junit", "FILE", "Also write the result as JUnit XML", &junit, /*isOutput=*/true}});
}

void TritonFlags::declare(std::vector<Flag>& flags) {
  flags.insert(flags.end(),
               {{"--runtime-version", "VERSION", "Triton: the ONNX Runtime that it is built with", &runtimeVersion},
                {"--cuda-pool", "SIZE", "Triton: its --cuda-memory-pool-byte-size; else 64M", &cudaPool},
                {"--device-id", "N", "Triton: the GPU to check, where instance groups name several", &deviceId},
                {"--config-name", "NAME", "Triton: its --model-config-name", &configName}});
}

ProjectFile readProjectFile(const std::string& path) { return ProjectReader(path).read(); }

}  // namespace memplan
