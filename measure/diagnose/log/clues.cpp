#include "measure/diagnose/log/clues.h"

#include <re2/re2.h>
#include <re2/set.h>

#include <array>
#include <memory>

#include "core/byte_size.h"
#include "core/text.h"
#include "measure/diagnose/log/printed_figure.h"

namespace memplan {
namespace {

/// Each byte as wordings are matched on it; 0 for those that wrapping, quoting and boxes add or change.
constexpr std::array<char, 256> kFolded = [] {
  std::array<char, 256> folded{};
  for (char c = '!'; c <= '~'; ++c) folded[c] = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  for (const char c : std::string_view("\"'`,\\*")) folded[c] = 0;
  return folded;
}();

char foldedByte(char byte) { return kFolded[static_cast<unsigned char>(byte)]; }

std::string foldText(std::string_view text) {
  std::string folded(text.size() + 1, '\0');
  char* end = folded.data();
  for (const char byte : text) {
    *end = foldedByte(byte);
    end += *end != 0 ? 1 : 0;
  }
  folded.resize(end - folded.data());
  return folded;
}

/// From Node on, a field takes no characters.
enum class FieldForm : uint8_t {
  Size,
  NumberOfNextUnit,
  Count,
  RoundedBytes,
  BytesOrMegabytes,
  Op,
  Node,
  Alone,
  InError,
  OneWord
};

struct WordingField {
  std::string_view name;
  FieldForm form = FieldForm::Size;
  Quantity quantity = Quantity::Request;
  bool isSegment = false;
};

constexpr WordingField kWordingFields[] = {{"request", FieldForm::Size, Quantity::Request},
                                           {"segment", FieldForm::Size, Quantity::Request, true},
                                           {"total", FieldForm::Size, Quantity::Total},
                                           {"free", FieldForm::Size, Quantity::Free},
                                           {"available", FieldForm::Size, Quantity::Available},
                                           {"limit", FieldForm::Size, Quantity::Limit},
                                           {"allocated", FieldForm::Size, Quantity::Allocated},
                                           {"reserved", FieldForm::Size, Quantity::Reserved},
                                           {"unallocated", FieldForm::Size, Quantity::Unallocated},
                                           {"this process", FieldForm::Size, Quantity::ThisProcess},
                                           {"some process", FieldForm::Size, Quantity::SomeProcess},
                                           {"free number", FieldForm::NumberOfNextUnit, Quantity::Free},
                                           {"request bytes", FieldForm::Count, Quantity::Request},
                                           {"request rounded", FieldForm::RoundedBytes, Quantity::Request},
                                           {"request unsure", FieldForm::BytesOrMegabytes, Quantity::Request},
                                           {"available bytes", FieldForm::Count, Quantity::Available},
                                           {"device", FieldForm::Count, Quantity::Device},
                                           {"wanted tokens", FieldForm::Count, Quantity::TokensWanted},
                                           {"fitting tokens", FieldForm::Count, Quantity::TokensThatFit},
                                           {"failures", FieldForm::Count, Quantity::EarlierFailures},
                                           {"op", FieldForm::Op},
                                           {"node", FieldForm::Node},
                                           {"alone", FieldForm::Alone},
                                           {"in error", FieldForm::InError},
                                           {"one word", FieldForm::OneWord}};

/// Each field is one group, and a size's unit is a second.
std::string regexOfField(FieldForm form) {
  if (form == FieldForm::Size) return R"((\d[\d.]*)([kmgtpe]i?b|bytes?|[bkmg]))";
  if (form == FieldForm::NumberOfNextUnit) return R"((\d[\d.]*))";
  if (form == FieldForm::Op) return R"((\w{1,48}?))";
  return form >= FieldForm::Node ? "()" : R"((\d+))";
}

/// The braces of Wording::text, as a regular expression over folded text.
std::string regexOfWording(std::string_view text, std::vector<WordingField>& fields) {
  static const std::map<std::string_view, std::string_view> unkept = {
      {"n", R"(\d+)"}, {"word", R"(\w{1,24}?)"}, {"size", R"(\d[\d.]*[kmgt]?i?b?)"}};
  std::string regex;
  for (int depth = 0; !text.empty();) {
    const std::string_view name = text[0] == '{' ? text.substr(1, text.find('}') - 1) : "";
    const WordingField* field = std::ranges::find(kWordingFields, name, &WordingField::name);
    const bool isField = field != std::end(kWordingFields);
    if (isField || unkept.contains(name)) {
      regex += isField ? regexOfField(field->form) : unkept.at(name);
      if (isField) fields.push_back(*field);
      text.remove_prefix(name.size() + 2);
      continue;
    }
    if (text[0] == '{' || text[0] == '}') {
      regex += text[0] == '{' ? "(?:" : ")";
      depth += text[0] == '{' ? 1 : -1;
    } else {
      regex += text[0] == '|' && depth > 0 ? "|" : RE2::QuoteMeta(foldText(text.substr(0, 1)));
    }
    text.remove_prefix(1);
  }
  return regex;
}

struct CompiledWording {
  const Wording* wording = nullptr;
  Reporter reporter = Reporter::Unknown;
  std::vector<WordingField> fields;
  std::unique_ptr<RE2> regex;
};

struct CompiledWordings {
  CompiledWordings() {
    std::vector<std::string> patterns;
    for (const WordingGroup& group : allWordings()) {
      for (const Wording& wording : group.wordings) {
        CompiledWording& row = rows.emplace_back(CompiledWording{&wording, group.reporter});
        patterns.push_back(regexOfWording(wording.text, row.fields));
        row.regex = std::make_unique<RE2>(patterns.back(), RE2::Latin1);
        atStart.Add(patterns.back(), nullptr);
      }
    }
    atStart.Compile();
    RE2::Options options(RE2::Latin1);
    options.set_max_mem(32 * kMiB);
    anywhere = std::make_unique<RE2>(join(patterns, "|"), options);
  }

  std::vector<CompiledWording> rows;
  std::unique_ptr<RE2> anywhere;                     ///< Finds the next place,
  RE2::Set atStart{RE2::Latin1, RE2::ANCHOR_START};  ///< and this the rows that match there.
};

/// A text beside its folded form.
class ClueFinder {
 public:
  explicit ClueFinder(std::string_view text) : text_(text), folded_(foldText(text)) {}

  std::vector<Clue> findBefore(size_t limit) {
    constexpr size_t kLongestWording = 400;
    static const CompiledWordings wordings;
    std::vector<Clue> clues;
    std::vector<int> candidates;
    re2::StringPiece place;
    for (size_t from = 0; wordings.anywhere->Match(folded_, from, folded_.size(), RE2::UNANCHORED, &place, 1);) {
      const size_t begin = place.data() - folded_.data();
      if (offsetOf(begin) >= limit) break;
      const re2::StringPiece window(place.data(), std::min(kLongestWording, folded_.size() - begin));
      wordings.atStart.Match(window, &candidates);
      std::ranges::sort(candidates);
      std::optional<Clue> longest;
      for (const int row : candidates) {
        std::optional<Clue> clue = read(wordings.rows[row], window);
        if (clue && (!longest || clue->end > longest->end)) longest = std::move(clue);
      }
      // A better wording may start inside a mere mention.
      from = longest && longest->wording->role != Wording::Role::Mentions ? longest->countedEnd : begin + 1;
      if (longest) clues.push_back(std::move(*longest));
    }
    return clues;
  }

 private:
  /// Where the text has this folded character.
  size_t offsetOf(size_t counted) {
    if (offsets_.empty()) {
      offsets_.reserve(folded_.size());
      for (uint32_t offset = 0; offset < text_.size(); ++offset)
        if (foldedByte(text_[offset]) != 0) offsets_.push_back(offset);
    }
    return offsets_[counted];
  }
  size_t beginOf(re2::StringPiece part) { return offsetOf(part.data() - folded_.data()); }
  size_t endOf(re2::StringPiece part) { return offsetOf(part.data() + part.size() - 1 - folded_.data()) + 1; }
  std::string_view textOf(re2::StringPiece part) { return text_.substr(beginOf(part), endOf(part) - beginOf(part)); }

  /// A progress bar may come before it.
  bool fillsLine(const Clue& clue) const {
    const bool startsLine = clue.begin == 0 || text_[clue.begin - 1] == '\n' || text_[clue.begin - 1] == ']';
    return startsLine && (clue.end == text_.size() || text_[clue.end] == '\n');
  }

  /// A line that starts in lower case may be the rest of a wrapped one.
  bool standsAlone(const Clue& clue) const { return fillsLine(clue) && text_[clue.begin] == clue.wording->text[0]; }

  bool isInError(const Clue& clue) {
    constexpr size_t kReach = 80;
    static const RE2 alarm(R"((?:error|exception|fail|fatal|abort|panic)(?:.*[:(]|(?:ed)?(?:with|dueto))\w{0,12}$)",
                           RE2::Latin1);
    static const RE2 earlierSentences(R"((?s).*[a-z]\.\s+([A-Z]))", RE2::Latin1);
    const size_t from = offsetOf(clue.countedBegin - std::min(clue.countedBegin, kReach));
    std::string sentence(text_.substr(from, clue.begin - from));
    RE2::Replace(&sentence, earlierSentences, "\\1");
    return fillsLine(clue) || RE2::PartialMatch(foldText(sentence), alarm);
  }

  std::optional<Clue> read(const CompiledWording& row, re2::StringPiece window) {
    std::array<re2::StringPiece, 8> groups;
    row.regex->Match(window, 0, window.size(), RE2::ANCHOR_START, groups.data(),
                     row.regex->NumberOfCapturingGroups() + 1);
    const size_t counted = window.data() - folded_.data();
    Clue clue{row.wording, row.reporter, beginOf(groups[0]), endOf(groups[0]), counted, counted + groups[0].size()};
    const re2::StringPiece* group = &groups[1];
    for (const WordingField& field : row.fields) {
      if (field.form == FieldForm::Alone && !standsAlone(clue)) return std::nullopt;
      if (field.form == FieldForm::InError && !isInError(clue)) return std::nullopt;
      if (field.form == FieldForm::OneWord && textOf(groups[0]).find(' ') != std::string_view::npos)
        return std::nullopt;
      if (field.form == FieldForm::Node) clue.node = readName(text_.substr(clue.end));
      if (field.form == FieldForm::Op) {
        clue.op = textOf(*group);
        std::erase_if(clue.op, [](char c) { return foldedByte(c) == 0; });
      } else if (!group->empty()) {
        if (std::optional<Figure> figure = figureOf(field.form, group, group->end() == groups[0].end())) {
          figure->isSegment = field.isSegment;
          clue.figures[field.quantity] = std::move(*figure);
        }
      }
      group += field.form == FieldForm::Size ? 2 : 1;
    }
    const std::string_view rest = text_.substr(clue.end, 200);
    clue.countedRestOfSentence = countedLength(rest.substr(0, std::min(rest.find(". "), rest.find(".\n"))));
    return clue;
  }

  std::optional<Figure> figureOf(FieldForm form, const re2::StringPiece* group, bool endsWording) {
    if (form == FieldForm::Size || form == FieldForm::NumberOfNextUnit) {
      const re2::StringPiece unit = group[form == FieldForm::Size ? 1 : 2];
      return readFigure(textOf(*group), {unit.data(), unit.size()});
    }
    constexpr int64_t kArenaGranule = 256;
    Figure figure = endsWording ? readUnendedNumber(text_.substr(beginOf(*group)),
                                                    form == FieldForm::RoundedBytes ? kArenaGranule : 1)
                                : readFigure(textOf(*group), "");
    if (form == FieldForm::BytesOrMegabytes && figure.value < kMiB) return std::nullopt;
    return figure;
  }

  std::string_view text_;
  std::string folded_;
  std::vector<uint32_t> offsets_;  ///< Made at the first need, since most of a log has no clue.
};

}  // namespace

std::vector<Clue> findClues(std::string_view text, size_t limit) { return ClueFinder(text).findBefore(limit); }

size_t countedLength(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return foldedByte(byte) != 0; });
}

}  // namespace memplan
