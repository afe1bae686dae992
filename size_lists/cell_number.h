#pragma once

#include <cstdint>
#include <string_view>

namespace memplan {

enum class Quantity : uint8_t { Pixels, Whole, Seconds };

struct CellNumber {
  enum class Status : uint8_t {
    Read,
    NoNumber,
    Ambiguous,  ///< As 1,000 is one or a thousand.
  };
  Status status = Status::NoNumber;
  double value = 0;
};

/// Reads a number as spreadsheets write it: 640.0, 640,0, 6.4E+02, 1,024, 1 024, 640 px or 3.2 s.
/// The table's `delimiter` tells which marks can be decimal points.
CellNumber readCellNumber(std::string_view text, Quantity quantity, char delimiter);

}  // namespace memplan
