#include "measure/diagnose/log/printed_figure.h"

#include <llvm/ADT/StringExtras.h>
#include <re2/re2.h>

#include <charconv>
#include <cmath>

#include "core/interval.h"

namespace memplan {
namespace {

constexpr size_t kMostDigits = 40;

std::string withoutLineBreaks(std::string_view text) {
  std::string joined(text);
  std::erase(joined, '\n');
  return joined;
}

bool isMultipleOf(std::string_view digits, int64_t granule) {
  int64_t rest = 0;
  for (const char digit : digits) rest = (rest * 10 + (digit - '0')) % granule;
  return rest == 0;
}

/// How many of `digits` belong to the time stamp or progress bar that goes on in `after`.
size_t gluedDigits(std::string_view digits, const std::string& after, int64_t granule) {
  static const RE2 date(R"(^[-/]\d\d[-/]\d\d)");
  static const RE2 time(R"(^:\d\d:\d\d)");
  static const RE2 progress(R"(^(?:%|/\d+ ?\[|it ?\[))");
  if (RE2::PartialMatch(after, date)) return 4;
  if (RE2::PartialMatch(after, time)) return 2;
  if (!RE2::PartialMatch(after, progress)) return 0;
  if (after.starts_with('%') && digits.ends_with("100")) return 3;
  for (size_t count = 1; granule > 1 && count < std::min<size_t>(digits.size(), 7); ++count)
    if (isMultipleOf(digits.substr(0, digits.size() - count), granule)) return count;
  return 2;
}

}  // namespace

Figure readFigure(std::string_view number, std::string_view unit) {
  std::string digits;
  std::ranges::copy_if(number.substr(0, 2 * kMostDigits), std::back_inserter(digits),
                       [](char c) { return llvm::isDigit(c) || c == '.' || c == ','; });
  // A comma separates thousands, unless what follows it is no group of three.
  if (const size_t comma = digits.rfind(','); comma != digits.npos && digits.size() - comma < 4) digits[comma] = '.';
  std::erase(digits, ',');
  const size_t power = unit.empty() || unit[0] == 'b' ? 0 : std::string_view("kmgtpe").find(unit[0]) + 1;
  Figure figure{.printed = digits};
  if (power > 0) figure.printed += std::string{' ', llvm::toUpper(unit[0]), 'i', 'B'};
  long double value = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), value, std::chars_format::fixed);
  const long double scale = std::ldexp(1.0L, static_cast<int>(10 * power));
  figure.value = static_cast<int64_t>(std::min<long double>(value * scale, kInfinity));
  // Without decimals a size was cut off, and with them rounded.
  const size_t point = digits.find('.');
  const long double step = point == digits.npos ? 1 : std::pow(10.0L, -1.0L * (digits.size() - point - 1)) / 2;
  if (power > 0) figure.slack = static_cast<int64_t>(step * scale);
  return figure;
}

Figure readUnendedNumber(std::string_view text, int64_t granule) {
  const std::string_view run = text.substr(0, std::min(text.find_first_not_of("0123456789\n"), kMostDigits));
  const std::string_view after = text.substr(run.size(), 16);
  std::string digits = withoutLineBreaks(run);
  const size_t glued = gluedDigits(digits, withoutLineBreaks(after), granule);
  if (glued < digits.size()) digits.resize(digits.size() - glued);
  // Digits on the next line may be the rest of a wrapped number, or the start of something else.
  const std::string_view first = std::string_view(digits).substr(0, run.find('\n'));
  if (first.size() == digits.size()) return readFigure(digits, "");
  const size_t secondEnd = run.find('\n', first.size() + 1);
  const std::string_view both = std::string_view(digits).substr(0, secondEnd == run.npos ? secondEnd : secondEnd - 1);
  const bool secondStandsAlone = secondEnd != run.npos || after.empty() || glued > 0 || after.starts_with(". ") ||
                                 after.starts_with(".\n") ||
                                 std::string_view("\"')").find(after[0]) != std::string_view::npos;
  const bool joins =
      isMultipleOf(first, granule) == isMultipleOf(both, granule) ? secondStandsAlone : isMultipleOf(both, granule);
  return readFigure(joins ? both : first, "");
}

std::string readName(std::string_view text) {
  constexpr size_t kLongestName = 400;
  // The quotes may be doubled, curled, or cut from their backslashes.
  static const RE2 quoted("^\\s*(?:['\"`\\\\]|\xE2\x80[\x98\x99])+(.*?)(?:['\"`\\\\]|\xE2\x80\x99)", RE2::Latin1);
  static const RE2 unnamed(R"(^\s*['"\\]+\s*Status\s*Message)", RE2::Latin1);
  static const RE2 ended(R"(^\s*(\S+?(?: \+ \S+?)*)\s*(?:due\s*to|\.\)))", RE2::Latin1);
  static const RE2 plain(R"(^\s*(\S*[^\s.)]))", RE2::Latin1);
  const std::string line = withoutLineBreaks(text.substr(0, kLongestName));
  std::string name;
  if (RE2::PartialMatch(line, unnamed) || RE2::PartialMatch(line, quoted, &name) ||
      RE2::PartialMatch(line, ended, &name))
    return name;
  RE2::PartialMatch(std::string(text.substr(0, kLongestName)), plain, &name);
  return name;
}

}  // namespace memplan
