#pragma once

#include <functional>

#include "measure/diagnose/log/clues.h"

namespace memplan {

/// Where in a log a clue is.
struct CluePlace {
  size_t begin = 0;  ///< In counted characters, from the start of its process's output.
  size_t end = 0;
  int64_t line = 0;  ///< Among the lines of all processes.
  std::string_view process;
};

/// Puts the clues of one process together into failures. A clue reaches only so far, and never past another failure.
class FailureAssembler {
 public:
  using Take = std::function<void(LoggedFailure, int64_t line)>;

  explicit FailureAssembler(Take take) : take_(std::move(take)) {}

  /// In the order of the log. Not for the roles Succeeds and Summarises.
  void add(const Clue& clue, const CluePlace& place);
  /// Hands over the failure that is still open.
  void finish();

 private:
  struct OpenFailure {
    LoggedFailure facts;
    int64_t line = 0;
    size_t end = 0;
    std::vector<const Wording*> wordings;
    bool isConcluded = false;
  };
  struct Lead {
    LoggedFailure facts;
    size_t end = 0;
  };

  bool isNearOpen(const CluePlace& place) const;
  bool continuesOpen(const Clue& clue, const LoggedFailure& said, const CluePlace& place) const;
  void report(const Clue& clue, const LoggedFailure& said, const CluePlace& place);
  void noteLead(const LoggedFailure& said, const CluePlace& place);
  void applyLead(LoggedFailure& failure, const CluePlace& place);

  Take take_;
  std::optional<OpenFailure> open_;
  Lead lead_;
  size_t adviceEnd_ = 0;
  /// The last tactic that was skipped, and the last node that had none left.
  std::optional<Figures> skippedTactic_;
  std::string nodeWithoutTactic_;
};

}  // namespace memplan
