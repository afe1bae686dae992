#pragma once

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>

#include <initializer_list>
#include <utility>

namespace memplan {

/// Facts by operator name. A row gives one fact for several operators, separated by spaces.
template <typename Fact>
class OpTable {
 public:
  OpTable(std::initializer_list<std::pair<llvm::StringRef, Fact>> rows) {
    for (const auto& [ops, fact] : rows) {
      for (const llvm::StringRef op : llvm::split(ops, ' ')) facts_.try_emplace(op, fact);
    }
  }

  Fact find(llvm::StringRef op, Fact fallback = {}) const {
    const auto found = facts_.find(op);
    return found != facts_.end() ? found->second : fallback;
  }

 private:
  llvm::StringMap<Fact> facts_;
};

}  // namespace memplan
