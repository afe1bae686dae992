#include "measure/diagnose/log/log_reader.h"

#include <llvm/ADT/STLExtras.h>

#include "measure/diagnose/log/failure_assembler.h"
#include "measure/diagnose/log/line_cleaner.h"

namespace memplan {
namespace {

/// The failures of all processes, each once.
class FailureList {
 public:
  void add(LoggedFailure failure, int64_t line) {
    // Counted by kind, so that a flood of warnings cannot crowd out the error after it.
    constexpr int kMostOfAKind = 1000;
    auto& [count, firstLine] = kinds_.try_emplace(failure, 0, line).first->second;
    if (count >= kMostOfAKind && line >= firstLine && !seen_.contains(failure)) {
      ++unlisted_;
      return;
    }
    const auto [entry, isNew] = seen_.try_emplace(std::move(failure), Sighting{{line, ++added_}});
    entry->second.place = std::min(entry->second.place, {line, added_});
    ++entry->second.times;
    count += isNew ? 1 : 0;
    firstLine = std::min(firstLine, line);
  }

  void noteEngineBuilt(int64_t line) { engineBuiltAt_ = std::max(engineBuiltAt_, line); }

  void writeTo(LogFacts& facts) const {
    std::vector<std::pair<LoggedFailure, Sighting>> sorted(seen_.begin(), seen_.end());
    for (auto& [failure, sighting] : sorted) {
      const bool isOfBuilder = failure.stage == Stage::Building || failure.stage == Stage::Unknown;
      if (failure.reporter != Reporter::TensorRt || !isOfBuilder || sighting.place.first > engineBuiltAt_) continue;
      failure.stage = Stage::Building;
      failure.subject = Subject::Tactic;
      failure.outcome = Outcome::Survived;
    }
    const auto isVague = [](const auto& entry) { return entry.first.subject == Subject::Unrecognised; };
    const auto isKnownError = [&](const auto& entry) {
      return !isVague(entry) && (entry.first.outcome == Outcome::Failed || entry.first.subject == Subject::Tactic);
    };
    if (llvm::any_of(sorted, isKnownError)) std::erase_if(sorted, isVague);
    std::ranges::sort(sorted, {}, [](const auto& entry) { return std::pair(entry.first.outcome, entry.second.place); });
    std::map<std::string, size_t> lastOfProcess;
    for (auto& [failure, sighting] : sorted) {
      const auto [last, isFirst] = lastOfProcess.try_emplace(failure.process);
      if (!isFirst && isRetelling(failure, facts.failures[last->second].failure)) {
        facts.failures[last->second].failure = std::move(failure);
      } else {
        last->second = facts.failures.size();
        facts.failures.push_back({std::move(failure), sighting.times});
      }
    }
    facts.unlisted = unlisted_;
  }

 private:
  struct Sighting {
    std::pair<int64_t, int64_t> place;  ///< The first: its line, and its turn within that.
    int64_t times = 0;
  };

  /// A program logs a failure where it happens, and again further up, where more is known of it.
  static bool isRetelling(LoggedFailure later, const LoggedFailure& earlier) {
    if (!earlier.node.empty() || earlier.stage != Stage::Unknown) return false;
    if (earlier.figures.empty() && earlier.subject == Subject::Unknown && earlier.reporter != Reporter::Unknown) {
      later.figures.clear();
      later.processBytes.clear();
      later.subject = Subject::Unknown;
    }
    later.node.clear();
    later.op.clear();
    later.stage = Stage::Unknown;
    later.isInsideVllm = earlier.isInsideVllm;
    return later == earlier;
  }

  std::map<LoggedFailure, Sighting> seen_;
  std::map<Circumstances, std::pair<int, int64_t>> kinds_;
  int64_t added_ = 0;
  int64_t unlisted_ = 0;
  int64_t engineBuiltAt_ = -1;
};

/// The output of one process, apart from that of the others. It keeps only what is not searched yet.
class ProcessOutput {
 public:
  ProcessOutput(std::string_view name, FailureList& failures, std::optional<Figures>& fullestSummary)
      : name_(name),
        failures_(failures),
        fullestSummary_(fullestSummary),
        assembler_([&failures](LoggedFailure failure, int64_t line) { failures.add(std::move(failure), line); }) {}

  void add(const CleanLine& line, int64_t number) {
    constexpr size_t kBatchBytes = size_t{1} << 15;
    // A wording that starts before this stretch at the end is whole.
    constexpr size_t kHeldBytes = 2048;
    lines_.push_back({text_.size(), number, line.isLabelled});
    (text_ += line.text) += '\n';
    if (text_.size() < kBatchBytes) return;
    const size_t limit = text_.size() - kHeldBytes;
    const size_t lineStart = lineAt(limit)->offset;
    search(limit - lineStart < kHeldBytes ? lineStart : limit);
  }

  void finish() {
    search(text_.size());
    assembler_.finish();
    finishSummary();
  }

 private:
  struct Line {
    size_t offset = 0;
    int64_t number = 0;
    bool isLabelled = false;
  };

  std::vector<Line>::iterator lineAt(size_t offset) {
    return std::ranges::upper_bound(lines_, offset, {}, &Line::offset) - 1;
  }

  /// Reads the clues that start before `limit`, and forgets the text up to there.
  void search(size_t limit) {
    for (const Clue& clue : findClues(text_, limit)) {
      const Line& line = *lineAt(clue.begin);
      if (clue.wording->role != Wording::Role::Mentions) limit = std::max(limit, clue.end);
      if (clue.wording->role == Wording::Role::Succeeds) {
        failures_.noteEngineBuilt(line.number);
      } else if (clue.wording->role == Wording::Role::Summarises) {
        if (clue.figures(Quantity::Device)) finishSummary();
        summary_.insert(clue.figures.begin(), clue.figures.end());
      } else {
        assembler_.add(clue, {counted_ + clue.countedBegin, counted_ + clue.countedEnd, line.number,
                              line.isLabelled ? std::string_view(name_) : ""});
      }
    }
    counted_ += countedLength(std::string_view(text_).substr(0, limit));
    text_.erase(0, limit);
    lines_.erase(lines_.begin(), lineAt(limit));
    for (Line& line : lines_) line.offset -= std::min(line.offset, limit);
  }

  void finishSummary() {
    const auto reserved = summary_(Quantity::Reserved);
    if (summary_(Quantity::Allocated) && reserved &&
        (!fullestSummary_ || reserved >= (*fullestSummary_)(Quantity::Reserved)))
      fullestSummary_ = summary_;
    summary_.clear();
  }

  std::string name_;
  FailureList& failures_;
  std::optional<Figures>& fullestSummary_;
  FailureAssembler assembler_;
  std::string text_;
  std::vector<Line> lines_;
  size_t counted_ = 0;  ///< Of the text that is forgotten.
  Figures summary_;
};

}  // namespace

LogFacts readLog(TextReader& text) {
  constexpr size_t kMostProcesses = 128;
  LogFacts facts;
  FailureList failures;
  std::map<std::string, ProcessOutput, std::less<>> outputs;
  const auto finishAll = [&] {
    for (auto& [name, output] : outputs) output.finish();
    outputs.clear();
  };
  int64_t lines = 0;
  LineCleaner cleaner([&](const CleanLine& line) {
    auto output = outputs.find(line.process);
    if (output == outputs.end()) {
      if (outputs.size() == kMostProcesses) finishAll();
      output = outputs.try_emplace(std::string(line.process), line.process, failures, facts.summary).first;
    }
    output->second.add(line, ++lines);
  });
  for (std::string line; text.readLine(line);) cleaner.clean(line);
  finishAll();
  failures.writeTo(facts);
  return facts;
}

}  // namespace memplan
