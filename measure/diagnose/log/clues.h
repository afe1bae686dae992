#pragma once

#include "measure/diagnose/log/wordings.h"

namespace memplan {

/// One wording where a text has it, with what stood in its fields.
struct Clue {
  const Wording* wording = nullptr;
  Reporter reporter = Reporter::Unknown;  ///< Of the wording's group.
  size_t begin = 0;                       ///< Offsets in the text.
  size_t end = 0;
  /// The same, counted in the characters that wordings are matched on, so that wrapping and padding change no distance.
  size_t countedBegin = 0;
  size_t countedEnd = 0;
  size_t countedRestOfSentence = 0;
  Figures figures;
  std::optional<std::string> node;
  std::string op;
};

/// In order, and only a mention may overlap the next. Only those that begin before `limit`.
std::vector<Clue> findClues(std::string_view text, size_t limit = std::string_view::npos);
/// The length of a text in the units of Clue::countedBegin.
size_t countedLength(std::string_view text);

}  // namespace memplan
