#pragma once

#include <string>
#include <vector>

#include "core/expr.h"
#include "core/int_set.h"

/// The syntax of the flags that describe inputs. Errors are BadInput, and name the flag.
namespace memplan {

struct Assignment {
  std::string name;
  std::string value;
};

/// Splits at the last '=', since names from a model may hold any character. `example` shows the form.
Assignment parseAssignment(std::string_view text, std::string_view flag, std::string_view example);
/// "batch=2,height=450".
std::vector<std::pair<std::string, int64_t>> parseCoordinates(std::string_view text, std::string_view flag);
/// The parts of "1x3x450..1000x640".
std::vector<std::string> splitAxes(std::string_view text);

/// The sizes that --res allows: any height of a box with any width of the same box.
struct Resolutions {
  struct Sides {
    IntSet heights;
    IntSet widths;
  };
  std::vector<Sides> boxes;

  static Resolutions parse(std::string_view text);
  Sides hull() const;
  /// 1 where the sides lie in some box.
  Expr allow(Expr height, Expr width) const;
};

}  // namespace memplan
