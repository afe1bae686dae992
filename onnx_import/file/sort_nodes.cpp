#include "onnx_import/file/sort_nodes.h"

#include <fmt/core.h>
#include <llvm/ADT/StringMap.h>

#include <set>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

constexpr size_t kGiven = SIZE_MAX;

using Producers = llvm::StringMap<size_t>;
using Dependencies = std::vector<llvm::SmallVector<size_t, 4>>;

Producers producersOf(const SourceGraph& graph) {
  Producers producers;
  for (const auto& input : graph.inputs) producers[input.name] = kGiven;
  for (const auto& weight : graph.weights) producers[weight.name] = kGiven;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& output : graph.nodes[i].outputs) {
      if (output.empty() || producers.try_emplace(output, i).second) continue;
      throw BadInput(fmt::format("tensor {} is written twice; export the model again", quote(output)));
    }
  }
  return producers;
}

void reorder(std::vector<SourceNode>& nodes, const Dependencies& dependencies) {
  enum class State : uint8_t { New, Open, Done };
  std::vector<State> states(nodes.size(), State::New);
  std::vector<SourceNode> sorted;
  sorted.reserve(nodes.size());
  std::vector<std::pair<size_t, size_t>> path;
  for (size_t root = 0; root < nodes.size(); ++root) {
    if (states[root] == State::New) path.emplace_back(root, 0);
    while (!path.empty()) {
      const auto [node, next] = path.back();
      states[node] = State::Open;
      if (next == dependencies[node].size()) {
        states[node] = State::Done;
        sorted.push_back(std::move(nodes[node]));
        path.pop_back();
        continue;
      }
      ++path.back().second;
      const size_t producer = dependencies[node][next];
      if (states[producer] == State::Open) {
        throw BadInput(
            fmt::format("the graph has a cycle through node {}; export the model again", quote(nodes[producer].name)));
      }
      if (states[producer] == State::New) path.emplace_back(producer, 0);
    }
  }
  nodes = std::move(sorted);
}

/// Returns the names that the graph takes from outside.
std::set<std::string> sortGraph(SourceGraph& graph) {
  const Producers producers = producersOf(graph);
  std::set<std::string> outside;
  Dependencies dependencies(graph.nodes.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const auto read = [&](const std::string& name) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) {
        if (!name.empty()) outside.insert(name);
      } else if (producer->second != kGiven) {
        dependencies[i].push_back(producer->second);
      }
    };
    llvm::for_each(graph.nodes[i].inputs, read);
    for (auto& subgraph : graph.nodes[i].subgraphs) llvm::for_each(sortGraph(subgraph.graph), read);
  }
  for (const auto& output : graph.outputs) {
    if (producers.count(output.name) == 0) outside.insert(output.name);
  }
  reorder(graph.nodes, dependencies);
  return outside;
}

}  // namespace

void sortNodes(SourceGraph& graph) {
  const std::set<std::string> missing = sortGraph(graph);
  if (!missing.empty()) {
    throw BadInput(
        fmt::format("tensor {} is used, but nothing produces it; export the model again", quote(*missing.begin())));
  }
}

}  // namespace memplan
