#pragma once

#include <sys/types.h>

#include <string>

namespace memplan {

/// The Python package's tracer, which answers a line with a line.
class PythonProcess {
 public:
  /// Whether the process that started this one has the model, and is waiting for questions.
  static bool isParent();

  /// That process, or else a new one: $MEMPLAN_PYTHON, or python3. Throws BadInput.
  PythonProcess();
  PythonProcess(const PythonProcess&) = delete;
  PythonProcess& operator=(const PythonProcess&) = delete;
  ~PythonProcess();

  /// Shows `doing` as progress meanwhile. Throws Undecided if the process ends without an answer.
  std::string ask(const std::string& question, std::string_view doing);

 private:
  [[noreturn]] void failAsEnded();

  int socket_ = -1;
  pid_t child_ = 0;
};

}  // namespace memplan
