#include "measure/diagnose/log/log_reader.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>
#include <set>

#include "core/byte_size.h"
#include "core/text.h"
#include "measure/diagnose/diagnosis.h"
#include "measure/diagnose/log/clues.h"
#include "tests/measure/sample_logs.h"

namespace memplan {
namespace {

using Lines = std::vector<std::string>;

std::string describeFigure(Quantity quantity, int64_t value) {
  const std::string_view name = nameOf(quantity).substr(0, nameOf(quantity).find("_bytes"));
  return value > 0 && value % kMiB == 0 ? fmt::format(" {}={}M", name, value / kMiB)
                                        : fmt::format(" {}={}", name, value);
}

std::string describeFailure(const LoggedFailure& failure) {
  constexpr std::string_view kSubjects[] = {"",
                                            "Context",
                                            "LibraryHandle",
                                            "KvCache",
                                            "ComputeBuffer",
                                            "Workspace",
                                            "Tactic",
                                            "EveryTactic",
                                            "SharedMemory",
                                            "PinnedMemory",
                                            "ArenaLimit",
                                            "FractionLimit",
                                            "WorkspaceLimit",
                                            "ContainerLimit",
                                            "StartupShare",
                                            "Unrecognised",
                                            "Overflow"};
  Lines words;
  for (const std::string_view word :
       {nameOf(failure.reporter), nameOf(failure.memory), nameOf(failure.stage),
        kSubjects[static_cast<size_t>(failure.subject)],
        failure.outcome == Outcome::Failed ? "" : nameOf(failure.outcome), std::string_view(failure.node),
        std::string_view(failure.isInsideVllm ? "in vLLM" : "")})
    if (!word.empty()) words.emplace_back(word);
  std::string text = join(words, " ") + ":";
  for (const auto& [quantity, figure] : failure.figures) text += describeFigure(quantity, figure.value);
  for (const int64_t bytes : failure.processBytes) text += describeFigure(Quantity::SomeProcess, bytes);
  return text;
}

LogFacts factsOf(std::string_view log) {
  TextReader text(bytesOfText(log));
  return readLog(text);
}

/// Of one process, or of all.
std::string describeFacts(const LogFacts& facts, const std::optional<std::string>& process = std::nullopt) {
  Lines lines;
  for (const LogFacts::Entry& entry : facts.failures)
    if (!process || entry.failure.process == process) lines.push_back(describeFailure(entry.failure));
  if (facts.summary && !process) {
    lines.emplace_back("summary:");
    for (const auto& [quantity, figure] : *facts.summary) lines.back() += describeFigure(quantity, figure.value);
  }
  return join(lines, "\n");
}

TEST(LogReader, ReadsEachSample) {
  for (const SampleLog& log : kSampleLogs) EXPECT_EQ(describeFacts(factsOf(log.text)), log.facts) << log.text;
  for (const SampleLog& log : kUnwrappableSampleLogs)
    EXPECT_EQ(describeFacts(factsOf(log.text)), log.facts) << log.text;
}

TEST(LogReader, EveryWordingIsInASample) {
  std::set<const Wording*> met;
  for (const auto logs : {std::span<const SampleLog>(kSampleLogs), std::span<const SampleLog>(kUnwrappableSampleLogs)})
    for (const SampleLog& log : logs)
      for (const Clue& clue : findClues(log.text)) met.insert(clue.wording);
  for (const WordingGroup& group : allWordings())
    for (const Wording& wording : group.wordings)
      EXPECT_TRUE(met.contains(&wording)) << group.source << ": " << wording.text;
}

TEST(LogReader, WhatIsGluedToANumberIsNoPartOfIt) {
  for (const std::string_view glued :
       {"2025-03-04 09:15:02,140 ERROR", "\n2025/03/04 09:15", "09:15:02 next", "45%|##   | 45/100 [00:01<00:02]",
        "7%|", "100%|#|", "\r 45%|", "\n17 requests failed", "\n17", "\n\n12345600 samples seen", "120/500 [====>",
        "13it [00:02, 5it/s]", " 5 retries"}) {
    const std::string log = "Failed to allocate memory for requested buffer of size 201326592" + std::string(glued);
    EXPECT_EQ(describeFacts(factsOf(log)), "ONNX Runtime: request=192M") << glued;
  }
}

TEST(LogReader, TheFirstFailureLeadsThoughItsProcessIsSearchedLast) {
  std::string log = "[rank9]: CUDA out of memory. Tried to allocate 9.00 GiB\n";
  for (int i = 1; i <= 1500; ++i) log += fmt::format("[rank0]: CUDA out of memory. Tried to allocate {}.00 MiB\n", i);
  const LogFacts facts = factsOf(log);
  EXPECT_EQ(facts.failures.front().failure.process, "rank9");
  EXPECT_EQ(std::ssize(facts.failures) + facts.unlisted, 1501);
}

TEST(LogReader, TheKernelsDumpIsOneFailure) {
  const std::string log = "python invoked oom-killer\n" + std::string(5000, 'x') +
                          "\nMemory cgroup out of memory: Killed process 9 (python) anon-rss:1024kB";
  EXPECT_EQ(describeFacts(factsOf(log)), "the system host ContainerLimit: this_process=1M");
}

TEST(LogReader, ARepeatedFailureIsCounted) {
  const std::string line =
      "while running Add node. Name:'a' Failed to allocate memory for requested buffer of size 512\n";
  const LogFacts facts = factsOf(line + line + line);
  ASSERT_EQ(facts.failures.size(), 1);
  EXPECT_EQ(facts.failures[0].times, 3);
}

/// What happens to a program's output on its way into a log.
class LogMangler {
 public:
  explicit LogMangler(unsigned seed) : random_(seed) {}

  size_t below(size_t count) { return random_() % count; }

  static Lines linesOf(std::string_view text) {
    const std::vector<std::string_view> lines = split(text, '\n');
    return {lines.begin(), lines.end()};
  }

  /// As a terminal does, in mid-word, or as an editor does, at a space.
  Lines wrap(const Lines& lines) {
    const size_t width = 40 + below(120);
    const bool breaksWords = below(2) == 0;
    Lines wrapped;
    for (std::string_view line : lines) {
      while (line.size() > width) {
        const size_t space = line.rfind(' ', width);
        const size_t end = breaksWords || space == line.npos || space == 0 ? width : space;
        wrapped.emplace_back(line.substr(0, end));
        line.remove_prefix(end);
      }
      wrapped.emplace_back(line);
    }
    return wrapped;
  }

  Lines prefix(Lines lines) {
    constexpr std::string_view kPrefixes[] = {"2025-03-04T09:15:02.1234567Z ",
                                              "2025-03-04 09:15:02,140 - app.main - ERROR - ",
                                              "[03/04/2025-09:15:02] [E] [TRT] ",
                                              "Mar  4 09:15:02 box python[41]: ",
                                              "[ 1234.567890] ",
                                              "ERROR 03-04 09:15:02 [core.py:396] ",
                                              "E0304 09:15:02.123456 41 server.cc:12] ",
                                              "2025-03-04T09:15:02.5Z stderr F ",
                                              "> ",
                                              "E   ",
                                              "\x1b[31m",
                                              "\u2502 ",
                                              "    ",
                                              "# "};
    const std::string_view prefix = kPrefixes[below(std::size(kPrefixes))];
    for (std::string& line : lines) line.insert(0, prefix);
    return lines;
  }

  /// Into a string of JSON or of Python, or a line of Docker's own files for each.
  Lines escape(const Lines& lines) {
    const size_t style = below(4);
    Lines escaped;
    for (const std::string& line : lines) {
      std::string& text = escaped.emplace_back();
      for (const char c : line) {
        if (c == '\x1b') {
          text += "\\u001b";
        } else if (c == '\'' && style == 2) {
          text += "\\u0027";
        } else {
          text += c == '\\' || c == '"' || (c == '\'' && style == 1) ? std::string{'\\', c} : std::string{c};
        }
      }
      if (style == 3) text = R"({"log":")" + text + R"(\n","stream":"stderr","time":"2025-03-04T09:15:02Z"})";
    }
    return style == 3 ? escaped : Lines{R"({"level": "error", "message": "failed\n)" + join(escaped, "\\n") + "\\n\"}"};
  }

  /// Each process keeps its own order.
  Lines interleave(std::vector<Lines> outputs, const Lines& labels) {
    Lines mixed;
    for (std::vector<size_t> next(outputs.size()); true;) {
      std::vector<size_t> open;
      for (size_t i = 0; i < outputs.size(); ++i)
        if (next[i] < outputs[i].size()) open.push_back(i);
      if (open.empty()) return mixed;
      const size_t i = open[below(open.size())];
      mixed.push_back(labels[i] + outputs[i][next[i]++]);
    }
  }

 private:
  std::mt19937 random_;
};

TEST(LogReaderProperty, WrappingPrefixesAndEscapesChangeNoFact) {
  for (unsigned seed = 0; seed < 4000; ++seed) {
    LogMangler mangler(seed);
    const SampleLog& sample = kSampleLogs[seed % std::size(kSampleLogs)];
    Lines lines = LogMangler::linesOf(sample.text);
    // Nobody can read a table whose rows are wrapped.
    if (mangler.below(3) > 0 && !sample.facts.starts_with("summary")) lines = mangler.wrap(lines);
    if (mangler.below(2) > 0) lines = mangler.prefix(lines);
    if (mangler.below(2) > 0) lines = mangler.escape(lines);
    if (mangler.below(4) == 0) lines = mangler.prefix(lines);
    // So that the message lies across the end of a batch of the reader.
    if (seed % 16 == 0) lines.insert(lines.begin(), 1000 + mangler.below(100), "step 120 of 500, at loss 0.25");
    const std::string log = join(lines, mangler.below(2) == 0 ? "\n" : "\r\n");
    EXPECT_EQ(describeFacts(factsOf(log)), sample.facts) << "seed " << seed << "\n"
                                                         << log.substr(log.size() - std::min<size_t>(log.size(), 900));
  }
}

TEST(LogReaderProperty, InterleavingChangesNoFact) {
  constexpr std::pair<std::string_view, std::string_view> kLabels[] = {{"[rank{}]: ", "rank{}"},
                                                                       {"(Worker_TP pid=4{}) ", "pid=4{}"},
                                                                       {"api-{}  | ", "api-{}"},
                                                                       {"[1,{}]<stderr>:", "1,{}"},
                                                                       {"{}: ", "{}"}};
  for (unsigned seed = 0; seed < 1000; ++seed) {
    LogMangler mangler(seed);
    const auto [label, name] = kLabels[mangler.below(std::size(kLabels))];
    std::vector<const SampleLog*> samples;
    std::vector<Lines> outputs;
    Lines labels;
    while (samples.size() < 3) {
      const SampleLog& sample = kSampleLogs[mangler.below(std::size(kSampleLogs))];
      // These speak of the whole log, and not of one process.
      if (sample.facts.starts_with("summary") || sample.facts.starts_with("Unrecognised") ||
          sample.text.find("Engine generation") != std::string_view::npos)
        continue;
      labels.push_back(fmt::format(fmt::runtime(label), samples.size()));
      samples.push_back(&sample);
      outputs.push_back(mangler.wrap(LogMangler::linesOf(sample.text)));
    }
    const std::string log = join(mangler.interleave(outputs, labels), "\n");
    const LogFacts facts = factsOf(log);
    for (size_t i = 0; i < samples.size(); ++i)
      EXPECT_EQ(describeFacts(facts, fmt::format(fmt::runtime(name), i)), samples[i]->facts) << "seed " << seed << "\n"
                                                                                             << log;
  }
}

}  // namespace
}  // namespace memplan
