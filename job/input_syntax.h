#pragma once

#include "job/inputs.h"

/// How flags, memplan.toml and Python spell a job's inputs. Errors are BadInput, and name the flag.
namespace memplan {

struct Assignment {
  std::string name;
  std::string value;
};

/// Splits at the last '=', since names from a model may hold any character. `example` shows the form.
Assignment parseAssignment(std::string_view text, std::string_view flag, std::string_view example);
/// "batch=2,height=450".
Named<int64_t> parseCoordinates(std::string_view text, std::string_view flag);

/// An InputRequest as it is written.
struct InputTexts {
  std::string res;                   ///< "450..1000", or "480x640,450..1000x1000".
  std::vector<std::string> dims;     ///< "seq=1..512", or "total=past+seq".
  std::vector<std::string> shapes;   ///< "images=1x3x450..1000x640".
  std::vector<std::string> values;   ///< "sr=16000".
  std::vector<std::string> where;    ///< "height*width <= 1000000".
  std::vector<std::string> bounds;   ///< "frames=2000".
  std::vector<std::string> assumed;  ///< "lanes=float32[batch,4,72]".
  bool trustDeclared = false;
  std::optional<int64_t> batch;
  bool searchBatch = false;
  std::vector<std::string> points;  ///< "batch=2,height=450".
  std::string pointFlag = "--run";

  InputRequest parse() const;
};

}  // namespace memplan
