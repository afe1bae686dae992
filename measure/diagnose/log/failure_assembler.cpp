#include "measure/diagnose/log/failure_assembler.h"

#include <llvm/ADT/STLExtras.h>

#include "core/interval.h"

namespace memplan {
namespace {

// How far a clue reaches, in counted characters.
constexpr size_t kReachInMessage = 700;
constexpr size_t kReachOfNode = 1200;
constexpr size_t kReachOfFrame = 4000;
constexpr size_t kReachOfAdvice = 60;

template <typename Enum>
bool mayBeSame(Enum a, Enum b) {
  return a == Enum::Unknown || b == Enum::Unknown || a == b;
}

template <typename Enum>
void fillUnknown(Enum& known, Enum said) {
  if (known == Enum::Unknown) known = said;
}

void fillUnknowns(Circumstances& known, const Circumstances& said) {
  fillUnknown(known.reporter, said.reporter);
  fillUnknown(known.memory, said.memory);
  fillUnknown(known.stage, said.stage);
  fillUnknown(known.subject, said.subject);
}

bool isSameSize(const Figure& a, const Figure& b) { return std::abs(a.value - b.value) <= a.slack + b.slack; }

/// The first figure of a kind stays, unless a later one is the same with more digits.
void addFigures(LoggedFailure& failure, const Figures& figures) {
  constexpr size_t kMostProcesses = 64;
  for (const auto& [quantity, figure] : figures) {
    if (quantity == Quantity::SomeProcess) {
      if (failure.processBytes.size() < kMostProcesses) failure.processBytes.push_back(figure.value);
      continue;
    }
    Figure& kept = failure.figures.try_emplace(quantity, figure).first->second;
    if (figure.slack < kept.slack && isSameSize(kept, figure)) kept = figure;
  }
}

/// ONNX Runtime's arenas all print the same words, but these operators have no kernel for a GPU.
bool runsOnlyOnTheHost(const LoggedFailure& failure) {
  constexpr std::string_view kOperators[] = {"ReorderInput", "ReorderOutput", "DynamicQuantizeMatMul",
                                             "DynamicQuantizeLSTM", "QGemm"};
  return llvm::is_contained(kOperators, failure.op) || failure.node.find("_nchwc") != std::string::npos;
}

}  // namespace

bool FailureAssembler::isNearOpen(const CluePlace& place) const {
  return open_ && place.begin - open_->end <= kReachInMessage;
}

bool FailureAssembler::continuesOpen(const Clue& clue, const LoggedFailure& said, const CluePlace& place) const {
  if (!isNearOpen(place)) return false;
  const LoggedFailure& known = open_->facts;
  if (open_->isConcluded)
    return clue.wording->role == Wording::Role::Concludes && said.figures.empty() && said.subject == known.subject;
  if (known.subject == Subject::Unrecognised) return false;
  if (!mayBeSame(known.reporter, said.reporter) || !mayBeSame(known.memory, said.memory)) return false;
  if ((known.outcome == Outcome::Suspected) != (said.outcome == Outcome::Suspected)) return false;
  const bool isEcho = clue.wording->role != Wording::Role::Reports;
  // A warning and an error are two events, unless the later line says how the one ended.
  if (!isEcho && known.outcome != said.outcome && said.subject != Subject::Tactic && known.subject != Subject::Tactic)
    return false;
  if (said.figures.empty()) return true;
  if (llvm::is_contained(open_->wordings, clue.wording)) return false;
  return isEcho || !known.figures(Quantity::Request) || !said.figures(Quantity::Request) ||
         isSameSize(known.figures.at(Quantity::Request), said.figures.at(Quantity::Request));
}

void FailureAssembler::report(const Clue& clue, const LoggedFailure& said, const CluePlace& place) {
  if (place.begin < adviceEnd_ && said.figures.empty()) return;
  if (!continuesOpen(clue, said, place)) {
    finish();
    open_ = OpenFailure{.line = place.line};
    static_cast<Circumstances&>(open_->facts) = said;
    open_->facts.node = said.node;
    open_->facts.process = place.process;
    applyLead(open_->facts, place);
  }
  // Words about memory that come first in a message must not use up what led to it.
  if (said.subject != Subject::Unrecognised) lead_ = {};
  LoggedFailure& known = open_->facts;
  if (clue.wording->role == Wording::Role::Concludes || said.subject == Subject::Tactic) {
    known.outcome = said.outcome;
    if (said.subject != Subject::Unknown) known.subject = said.subject;
  }
  fillUnknowns(known, said);
  addFigures(known, clue.figures);
  open_->end = place.end;
  open_->isConcluded = clue.wording->role == Wording::Role::Concludes;
  if (!llvm::is_contained(open_->wordings, clue.wording)) open_->wordings.push_back(clue.wording);
  if (known.subject == Subject::WorkspaceLimit && known.node.empty()) known.node = nodeWithoutTactic_;
}

void FailureAssembler::noteLead(const LoggedFailure& said, const CluePlace& place) {
  if (place.begin - lead_.end > kReachOfFrame) lead_ = {};
  lead_.end = place.end;
  LoggedFailure& facts = lead_.facts;
  // vLLM's own frames lead to PyTorch's message.
  if (said.reporter == Reporter::Vllm) {
    facts.isInsideVllm = true;
    if (said.stage == Stage::Unknown) return;
  }
  facts.reporter = said.reporter == Reporter::Vllm ? Reporter::Unknown : said.reporter;
  facts.memory = said.memory;
  facts.subject = said.subject;
  // A training step calls the model too.
  const bool staysTraining = facts.stage == Stage::Training && said.stage == Stage::Running;
  if (said.stage != Stage::Unknown && !staysTraining) facts.stage = said.stage;
  facts.node = said.node;
  facts.op = said.op;
}

void FailureAssembler::applyLead(LoggedFailure& failure, const CluePlace& place) {
  const Lead& lead = lead_;
  const bool namesNode = !lead.facts.op.empty();
  if (place.begin - lead.end > (namesNode ? kReachOfNode : kReachOfFrame)) return;
  // ONNX Runtime passes on what TensorRT says, but nothing that a frame says holds for the kernel's kill.
  const bool isPassedOn = lead.facts.reporter == Reporter::OnnxRuntime && failure.reporter == Reporter::TensorRt;
  if (failure.reporter == Reporter::System || !(mayBeSame(lead.facts.reporter, failure.reporter) || isPassedOn)) return;
  fillUnknowns(failure, lead.facts);
  // CUDA's words for pinned memory are those for the device's.
  if (lead.facts.subject == Subject::PinnedMemory) failure.memory = MemoryKind::Host;
  failure.isInsideVllm = lead.facts.isInsideVllm;
  if (!namesNode) return;
  failure.node = lead.facts.node;
  failure.op = lead.facts.op;
  if (runsOnlyOnTheHost(failure)) fillUnknown(failure.memory, MemoryKind::Host);
}

void FailureAssembler::add(const Clue& clue, const CluePlace& place) {
  using enum Wording::Role;
  LoggedFailure said{clue.wording->says, "", clue.node.value_or(""), clue.op, clue.figures};
  said.reporter = clue.reporter;
  const bool isAboutOpen = isNearOpen(place) && !open_->isConcluded && mayBeSame(open_->facts.reporter, said.reporter);
  switch (clue.wording->role) {
    case Details:
      if (!isAboutOpen) return;
      fillUnknowns(open_->facts, said);
      if (said.subject == Subject::PinnedMemory) open_->facts.memory = MemoryKind::Host;
      if (said.outcome == Outcome::Survived) open_->facts.outcome = said.outcome, open_->isConcluded = true;
      addFigures(open_->facts, clue.figures);
      open_->end = place.end;
      return;
    case Surrounds:
      if (isAboutOpen) fillUnknowns(open_->facts, said);
      return noteLead(said, place);
    case Restarts:
      // ONNX Runtime starts each line of TensorRT's as a message of its own.
      if (open_ && (said.reporter != Reporter::OnnxRuntime || open_->facts.reporter != Reporter::TensorRt)) finish();
      lead_ = {.end = place.end};
      lead_.facts.reporter = said.reporter;
      adviceEnd_ = 0;
      return;
    case Leads:
      finish();
      return noteLead(said, place);
    case Advises:
      adviceEnd_ = place.end + std::min(clue.countedRestOfSentence, kReachOfAdvice);
      return;
    case Mentions:
      if (isNearOpen(place) || place.begin < adviceEnd_) return;
      said.subject = Subject::Unrecognised;
      return report(clue, said, place);
    case GivesUp:
      nodeWithoutTactic_ = said.node;
      finish();
      if (!skippedTactic_) return;
      report(clue, said, place);
      if (open_) open_->facts.figures = *skippedTactic_;
      return;
    default:
      return report(clue, said, place);
  }
}

void FailureAssembler::finish() {
  if (!open_) return;
  if (open_->facts.subject == Subject::Tactic) {
    open_->facts.outcome = Outcome::Survived;
    if (!skippedTactic_ || !open_->facts.figures.empty()) skippedTactic_ = open_->facts.figures;
  }
  take_(std::move(open_->facts), open_->line);
  open_.reset();
}

}  // namespace memplan
