#include "core/graph.h"

namespace memplan {

const Attribute* Node::attribute(std::string_view attributeName) const {
  if (!attributes) return nullptr;
  for (const Attribute& candidate : *attributes) {
    if (candidate.name == attributeName) return &candidate;
  }
  return nullptr;
}

int64_t Node::integerAttribute(std::string_view attributeName, int64_t fallback) const {
  const Attribute* found = attribute(attributeName);
  return found != nullptr ? found->integer : fallback;
}

void forEachBlock(const Block& block, const std::function<void(const Block&)>& visit) {
  visit(block);
  for (const Node& node : block.nodes) {
    for (const Block& inner : node.blocks) forEachBlock(inner, visit);
  }
}

}  // namespace memplan
