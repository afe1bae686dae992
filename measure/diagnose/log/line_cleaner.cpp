#include "measure/diagnose/log/line_cleaner.h"

#include <llvm/ADT/STLExtras.h>
#include <re2/re2.h>

#include <utility>

#include "core/text.h"

namespace memplan {
namespace {

/// Each can stand in front of every line of a message, and none starts a part of a wording.
std::string prefixPattern() {
  const std::string clock = R"(\d?\d:\d\d:\d\d(?:[.,:]\d+)?(?:Z| ?[+-]\d\d:?\d\d| UTC| [AP]M)?)";
  const std::string level = "(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|CRITICAL|FATAL|STDERR|STDOUT)";
  const std::vector<std::string> prefixes = {
      R"((?:\d{4}[-/]\d\d[-/]\d\d|\d\d/\d\d/\d{4}|\d\d-\d\d|[IWEF]\d{4})[ T_-])" + clock + R"((?::| -| \|)?)",
      R"([A-Z][a-z][a-z] [ \d]\d )" + clock + R"((?: \S+ [\w.@-]+(?:\[\d+\])?:)?)",  // syslog
      clock + R"((?::| -| \|)?)",
      R"(\[[^\]]{0,24}\d:\d\d:\d\d[^\]]{0,60}\]:?)",
      R"(\[ *\d+\.\d+\])",       // dmesg
      R"(\d+\.\ds\s+\d+\s)",     // Kaggle
      R"(\d+ [\w.]+:\d+\])",     // glog, after its time
      R"(\[?[\w.]+\.py:\d+\])",  // vLLM
      level + R"((?:\s*[:|]| -|\s))",
      R"(\[(?:)" + level + R"(|[Ii]nfo|[Ee]rror|[Ww]arning|[IWEV]|TRT|TensorRT|stderr|stdout)\]:?)",
      R"(\[(?i:rank|default|gpu|worker)[ _:-]?\d+\]:?)",
      R"(\[\d+(?:,\d+)?\](?:<std(?:err|out)>)?:?)",  // mpirun
      R"(\[pod/\S+\]|\([A-Z][a-z]+\))",
      R"([\w.]+ - )" + level + " -",           // Python's logging
      R"(\d+\.\d\d\.\d{3}\.\d{3} [IWED] )",    // llama.cpp
      R"(\([^()]{0,60}pid=\d+[^()]{0,40}\))",  // Ray and vLLM
      R"([a-zA-Z][\w.-]*[-_]\d+ +\|)",         // Docker Compose
      R"([a-z][\w.-]{3,}  +\| )",
      R"(std(?:err|out) [FP] )",                                   // Kubernetes
      R"(\{"log":")",                                              // Docker's own files
      R"((?:[\w /]{1,40}: *)?\d{1,3}%\|[^|]*\| *\S+ \[[^\]]*\])",  // tqdm
      R"([>#|]+(?: |$)|E   |#\d+ \d+\.\d+ )",                      // a quote, a comment, pytest, docker build
      "\xE2\x94[\x82\x83]|\xEF\xBB\xBF"};                          // a box, and the mark of a second file
  return R"((?:\s*(?:)" + join(prefixes, "|") + "))*";
}

std::string_view viewOf(re2::StringPiece piece) { return {piece.data(), piece.size()}; }

/// The start of `text` that `regex` matches; empty for none.
std::string_view matchedStart(const RE2& regex, std::string_view text, RE2::Anchor anchor = RE2::ANCHOR_START) {
  re2::StringPiece match;
  return regex.Match({text.data(), text.size()}, 0, text.size(), anchor, &match, 1) ? viewOf(match) : "";
}

/// "rank3" of "12:00:01 [rank3]:". Several labels are joined, the outermost first.
void appendLabels(std::string_view prefix, std::string& process) {
  static const RE2 label(R"(\[(?i:rank|default|gpu|worker)[ _:-]?\d+\]|\[\d+,\d+\]|^\[\d+\]|\[pod/\S+\]|pid=\d+|)"
                         R"(^[a-z][\w.-]* +\|)",
                         RE2::Latin1);
  re2::StringPiece match;
  for (size_t from = 0; label.Match({prefix.data(), prefix.size()}, from, prefix.size(), RE2::UNANCHORED, &match, 1);) {
    from = match.data() + match.size() - prefix.data();
    std::string_view name = viewOf(match);
    name = name.substr(0, name.find_last_not_of("]| ") + 1).substr(name.starts_with('[') ? 1 : 0);
    constexpr size_t kLongestLabel = 100;
    if (process.size() + name.size() < kLongestLabel) (process += process.empty() ? "" : " ") += name;
  }
}

void removeColours(std::string& line) {
  // The escape character may be spelled out, or lost in a paste.
  static const RE2 colour(
      R"(\x1b\[[0-9;?]*[A-Za-z]|(?:\\+(?:u001[bB]|x1[bB]|033|e)|#033|\^\[|\xE2\x86\x90|\xEF\xBF\xBD)?)"
      R"(\[\d\d?(?:;\d+)*m)",
      RE2::Latin1);
  RE2::GlobalReplace(&line, colour, "");
}

/// Of JSON, Python's repr, HTML and syslog, nested to any depth.
std::string undoEscapes(std::string_view text) {
  static const RE2 escape(
      R"(\\+(?:[nrt"'/]|u00[0-7][0-9a-fA-F])|&(?:amp;)*(?:quot|apos|lt|gt|nbsp|#39|#x27|#34);|#012)", RE2::Latin1);
  static const std::pair<std::string_view, char> meanings[] = {{"\\n", '\n'}, {"\\r", '\n'},  {"#012", '\n'},
                                                               {"\\t", ' '},  {"nbsp;", ' '}, {"lt;", '<'},
                                                               {"gt;", '>'},  {";", '\''}};
  std::string plain;
  for (std::string_view found; !(found = matchedStart(escape, text, RE2::UNANCHORED)).empty();) {
    plain.append(text.data(), found.data());
    const auto* meaning = llvm::find_if(meanings, [&](const auto& entry) { return found.ends_with(entry.first); });
    if (meaning != std::end(meanings)) {
      plain += meaning->second;
    } else if (found.find("\\u") != found.npos) {
      plain += static_cast<char>(std::stoi(std::string(found.substr(found.size() - 2)), nullptr, 16));
    } else {
      plain += found.back();
    }
    text.remove_prefix(found.data() + found.size() - text.data());
  }
  return plain.append(text);
}

}  // namespace

std::string_view LineCleaner::stripPrefix(std::string_view line, const std::string& outer) {
  static const RE2 prefixes(prefixPattern(), RE2::Latin1);
  // srun and pdsh write "3: " and "node3: ". A wrapped line can start so too, but hardly two in a row.
  static const RE2 bareLabel(R"( *(?:\d+|[a-z][\w.-]*\d|\d+\.\d+\.\d+\.\d+): )", RE2::Latin1);
  std::string process = outer;
  const std::string_view bare = matchedStart(bareLabel, line);
  if (std::exchange(expectsBareLabel_, !bare.empty()) && !bare.empty()) {
    process += trim(bare.substr(0, bare.size() - 2));
    line.remove_prefix(bare.size());
  }
  const std::string_view prefix = matchedStart(prefixes, line);
  if (!prefix.empty()) appendLabels(prefix, process);
  isLabelled_ = !process.empty();
  // A wrapped line has only the labels that were added after the wrap.
  if (isLabelled_ && !process_.starts_with(process + ' ')) process_ = std::move(process);
  return line.substr(prefix.size());
}

void LineCleaner::emit(std::string_view text) {
  text = trim(text);
  for (const std::string_view side : {"\u2502", " |"})  // of a box or a table
    if (text.ends_with(side)) text = trim(text.substr(0, text.size() - side.size()));
  if (!text.empty()) take_({text, process_, isLabelled_});
}

void LineCleaner::clean(std::string& line) {
  if (line.empty()) return;
  static const RE2 mayNeedUndoing(R"([\\&\x1b]|#012|\[\d[\d;]*m)", RE2::Latin1);
  if (cutEscape_.empty() && !RE2::PartialMatch(line, mayNeedUndoing)) return emit(stripPrefix(line, ""));
  removeColours(line);
  std::string_view text = stripPrefix(line, "");
  const bool isDockerRecord = line.find(R"({"log":")") != std::string::npos;
  if (isDockerRecord) text = text.substr(0, text.rfind(R"(","stream":)"));
  std::string plain = undoEscapes(std::exchange(cutEscape_, "").append(text));
  if (plain.ends_with('\\')) {
    cutEscape_ = "\\";
    plain.erase(plain.find_last_not_of('\\') + 1);
  }
  const std::string outer = isLabelled_ && !isDockerRecord ? process_ : "";
  const std::vector<std::string_view> parts = split(plain, '\n');
  emit(parts.front());
  for (const std::string_view part : llvm::drop_begin(parts))
    if (!part.empty()) emit(stripPrefix(part, outer));
}

}  // namespace memplan
