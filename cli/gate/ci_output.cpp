#include <fmt/core.h>

#include <fstream>

#include "cli/gate/gate.h"
#include "cli/report/text_layout.h"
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
  std::string xml = fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"memplan\" tests=\"{}\" failures=\"{}\" errors=\"{}\">\n",
      result.cases.size(), count(Verdict::DoesNotFit), count(Verdict::Undecided));
  for (const GateCase& test : result.cases) {
    xml += fmt::format(R"(    <testcase classname="memplan" name="{}" file="{}" line="{}">)", markupText(test.name),
                       markupText(result.path), test.line);
    // GitLab shows only the body, and other readers only the attribute.
    if (test.verdict != Verdict::Fits)
      xml += fmt::format("<{0} message=\"{1}\">{1}</{0}>", test.verdict == Verdict::Undecided ? "error" : "failure",
                         markupText(test.message));
    xml += "</testcase>\n";
  }
  return xml + "  </testsuite>\n</testsuites>\n";
}

void reportToGitHub(const GateResult& result, const std::string& report) {
  const char* active = std::getenv("GITHUB_ACTIONS");
  if (active == nullptr || std::string_view(active) != "true") return;
  // The runner reads both streams, and standard output may be JSON.
  const auto annotate = [&](const std::string& name, size_t line, const std::string& message) {
    Console::tell(fmt::format("::error file={},line={},title={}::{}\n", escapeForGitHub(result.path, true), line,
                              escapeForGitHub("memplan: " + name, true), escapeForGitHub(message, false)));
  };
  for (const GateCase& test : result.cases)
    if (test.verdict != Verdict::Fits) annotate(test.name, test.line, test.message);
  const char* summary = std::getenv("GITHUB_STEP_SUMMARY");
  if (summary == nullptr) return;
  // Indented, it is a code block that no name can end.
  std::string markdown = "### memplan check\n\n    ";
  for (const char c : report) markdown += c == '\n' ? "\n    " : std::string(1, c);
  if (!(std::ofstream(summary, std::ios::app) << markdown << "\n" << std::flush))
    Console::warn("the step's summary cannot be written");
}

}  // namespace memplan
