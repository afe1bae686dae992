#pragma once

#include <stdexcept>

namespace memplan {

/// The user's file or flag is at fault (exit 2). The message is one line: the cause, then the remedy.
class BadInput : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A figure left the range of 64-bit integers.
class Overflow : public BadInput {
 public:
  Overflow() : BadInput("a size overflows 64 bits; use smaller ranges") {}
};

/// The input may be fine, but no sound answer is known (exit 3). Never a pass.
class Undecided : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace memplan
