#include "cli/html/html_report.h"

#include "core/atomic_file.h"

namespace memplan {
namespace {

constexpr std::string_view kPage =
#include "report.html.inc"
    ;
constexpr std::string_view kStyle =
#include "report.css.inc"
    ;
constexpr std::string_view kScript =
#include "charts.js.inc"
#include "report.js.inc"
    ;

}  // namespace

void HtmlFlag::declare(std::vector<Flag>& flags) {
  flags.push_back({"--html", "FILE", "Also write the report with charts, as one file that works offline", &path,
                   /*isOutput=*/true});
}

void HtmlFlag::write(const std::string& report, llvm::function_ref<void(JsonWriter&)> charts) const {
  if (path.empty()) return;
  std::string json;
  JsonWriter::document(json, [&](JsonWriter& out) {
    out.field("report", report);
    charts(out);
  });
  // With no '<' in the data, no name can end its element.
  std::string data;
  for (const char c : json) c == '<' ? data += "\\u003c" : data += c;
  std::string page(kPage);
  // The data goes in last, since it may hold the other markers.
  for (const auto& [marker, content] : {std::pair("/*STYLE*/", kStyle), {"/*SCRIPT*/", kScript}, {"/*DATA*/", data}})
    page.replace(page.find(marker), std::string_view(marker).size(), content);
  writeFileAtomically(path, page, "--html");
}

}  // namespace memplan
