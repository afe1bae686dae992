#include <fmt/core.h>

#include <fstream>
#include <pugixml.hpp>
#include <sstream>

#include "cli/gate/gate.h"
#include "core/text.h"

namespace memplan {
namespace {

/// For a workflow command, whose properties end at a comma or a colon.
std::string escapeForGitHub(std::string_view text, bool isProperty) {
  std::string escaped;
  for (const char c : printable(text))
    escaped += c == '%' || (isProperty && (c == ',' || c == ':')) ? fmt::format("%{:02X}", c) : std::string(1, c);
  return escaped;
}

}  // namespace

std::string formatJUnit(const GateResult& result) {
  const auto count = [&](Verdict verdict) { return std::ranges::count(result.cases, verdict, &GateCase::verdict); };
  pugi::xml_document document;
  pugi::xml_node suite = document.append_child("testsuites").append_child("testsuite");
  suite.append_attribute("name") = "memplan";
  suite.append_attribute("tests") = result.cases.size();
  suite.append_attribute("failures") = count(Verdict::DoesNotFit);
  suite.append_attribute("errors") = count(Verdict::Undecided);
  for (const GateCase& test : result.cases) {
    pugi::xml_node element = suite.append_child("testcase");
    element.append_attribute("classname") = "memplan";
    element.append_attribute("name") = printable(test.name).c_str();
    element.append_attribute("file") = printable(result.fileOf(test)).c_str();
    element.append_attribute("line") = test.line;
    if (test.verdict == Verdict::Fits) continue;
    // GitLab shows only the body, and other readers only the attribute.
    pugi::xml_node problem = element.append_child(test.verdict == Verdict::Undecided ? "error" : "failure");
    problem.append_attribute("message") = printable(test.message).c_str();
    problem.text() = printable(test.message).c_str();
  }
  std::ostringstream xml;
  document.save(xml, "  ");
  return xml.str();
}

void reportToGitHub(const GateResult& result, const std::string& report) {
  const char* active = std::getenv("GITHUB_ACTIONS");
  if (active == nullptr || std::string_view(active) != "true") return;
  // The runner reads both streams, and standard output may be JSON.
  for (const GateCase& test : result.cases) {
    if (test.verdict == Verdict::Fits) continue;
    Console::tell(fmt::format("::error file={},line={},title={}::{}\n", escapeForGitHub(result.fileOf(test), true),
                              test.line, escapeForGitHub("memplan: " + test.name, true),
                              escapeForGitHub(test.message, false)));
  }
  const char* summary = std::getenv("GITHUB_STEP_SUMMARY");
  if (summary == nullptr) return;
  // Indented, it is a code block that no name can end.
  std::string markdown = "### memplan check\n\n    ";
  for (const char c : report) markdown += c == '\n' ? "\n    " : std::string(1, c);
  if (!(std::ofstream(summary, std::ios::app) << markdown << "\n" << std::flush))
    Console::warn("the step's summary cannot be written");
}

}  // namespace memplan
