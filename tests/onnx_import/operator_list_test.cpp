#include <fmt/core.h>
#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "onnx_import/rule_table.h"
#include "tests/support/test_model.h"

namespace memplan {
namespace {

std::string operatorTable() {
  std::map<std::string_view, std::set<std::string_view>> byDomain = {
      {"", {"Constant", "If", "Loop", "Scan", "SequenceMap"}}};
  for (const OperatorRule& rule : allRules()) byDomain[rule.domain].insert(rule.name);
  std::string table = "| domain | count | operators |\n| --- | --- | --- |\n";
  for (const auto& [domain, names] : byDomain) {
    table += fmt::format("| `{}` | {} |", domain.empty() ? "ai.onnx" : domain, names.size());
    for (const std::string_view name : names) table += fmt::format(" {}", name);
    table += " |\n";
  }
  return table;
}

// With MEMPLAN_UPDATE_DOCS set, it writes the table again.
TEST(OperatorList, TheDocsEndWithTheRuleTables) {
  const std::string path = test::sourcePath("docs/operators.md");
  std::stringstream page;
  page << std::ifstream(path).rdbuf();
  const std::string wanted = page.str().substr(0, page.str().find("| domain | count |")) + operatorTable();
  if (std::getenv("MEMPLAN_UPDATE_DOCS") != nullptr) std::ofstream(path) << wanted;
  EXPECT_EQ(page.str(), wanted);
}

}  // namespace
}  // namespace memplan
