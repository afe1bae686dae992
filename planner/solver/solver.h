#pragma once

#include <cstdint>
#include <string>
#include <vector>

struct _Z3_context;

namespace memplan {

struct SolverAnswer {
  /// Unknown covers a solver that ran out of steps or time, or failed. It is never a proof.
  enum class Kind : uint8_t { Impossible, Possible, Unknown };

  Kind kind = Kind::Unknown;
  std::vector<int64_t> values;  ///< One for each variable, if Possible.
};

/// The one door to Z3. It starts on the first question, so that a plan which needs none does not pay for it.
class Solver {
 public:
  /// Z3's own count of work. Unlike a time limit it gives the same answer on every run; this is about a second.
  static constexpr unsigned kDefaultSteps = 4'000'000;

  Solver() = default;
  Solver(const Solver&) = delete;
  Solver& operator=(const Solver&) = delete;
  ~Solver();

  /// Whether integer `variables` can meet `assertion`, which is SMT-LIB text.
  SolverAnswer check(const std::vector<std::string>& variables, const std::string& assertion,
                     unsigned steps = kDefaultSteps);
  size_t questionCount() const { return questions_; }
  /// Over all questions.
  uint64_t stepsTaken() const { return steps_; }

 private:
  _Z3_context* context_ = nullptr;
  size_t questions_ = 0;
  uint64_t steps_ = 0;
};

}  // namespace memplan
