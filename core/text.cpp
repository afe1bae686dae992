#include "core/text.h"

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ConvertUTF.h>

#include <algorithm>
#include <charconv>

#include "core/error.h"

namespace memplan {
namespace {

constexpr size_t kQuotedLength = 200;

/// The length of the printable character that `text` starts with, or 0.
size_t printableLength(llvm::StringRef text) {
  const unsigned char first = *text.bytes_begin();
  if (first < 0x80) return llvm::isPrint(text.front()) ? 1 : 0;
  if (llvm::isLegalUTF8Sequence(text.bytes_begin(), text.bytes_end()) == 0) return 0;
  const bool control = first == 0xc2 && text.bytes_begin()[1] < 0xa0;
  // XML cannot carry these two, even escaped.
  const bool noCharacter = text.startswith("\xEF\xBF\xBE") || text.startswith("\xEF\xBF\xBF");
  return control || noCharacter ? 0 : llvm::getNumBytesForUTF8(first);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printableLength(text);
    if (length == 0) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    result += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string quote(std::string_view text) {
  return fmt::format("'{}{}'", printable(text.substr(0, kQuotedLength)), text.size() > kQuotedLength ? "..." : "");
}

std::string shellWord(std::string_view text) {
  const auto plain = [](char c) {
    return llvm::isAlnum(c) || std::string_view("_-+=.,/:@%").find(c) != std::string::npos;
  };
  if (!text.empty() && llvm::all_of(text, plain)) return std::string(text);
  std::string word = "'";
  for (const char c : printable(text)) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

std::string lowercase(std::string_view text) { return llvm::StringRef(text).lower(); }

std::string_view trim(std::string_view text) { return llvm::StringRef(text).trim(); }

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (const llvm::StringRef piece : llvm::split(text, separator)) pieces.push_back(piece.trim());
  return pieces;
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  return llvm::join(pieces, separator);
}

std::string withCommas(int64_t number) {
  std::string digits = std::to_string(number);
  const int64_t first = number < 0 ? 1 : 0;
  for (int64_t place = std::ssize(digits) - 3; place > first; place -= 3) digits.insert(place, ",");
  return digits;
}

std::string suggestion(std::string_view given, const std::vector<std::string>& candidates) {
  const std::string wanted = lowercase(given);
  auto nearest = static_cast<unsigned>(std::min<size_t>(wanted.size() / 3 + 2, 4));
  std::string hint;
  for (const std::string& candidate : candidates) {
    const std::string other = lowercase(candidate);
    unsigned distance = llvm::StringRef(wanted).edit_distance(other, true, nearest);
    // Two swapped letters are one slip.
    if (distance == 2 && std::ranges::is_permutation(wanted, other)) distance = 1;
    if (distance >= nearest) continue;
    nearest = distance;
    hint = fmt::format("; did you mean {}?", quote(candidate));
    if (distance == 0) break;
  }
  return hint;
}

int64_t parseInteger(std::string_view text, std::string_view flag) {
  text = trim(text);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::result_out_of_range) {
    throw BadInput(fmt::format("{}: {} overflows 64 bits; use a smaller number", flag, quote(text)));
  }
  if (error != std::errc() || end != text.data() + text.size()) {
    throw BadInput(fmt::format("{}: {} is not a whole number; write digits only", flag, quote(text)));
  }
  return value;
}

}  // namespace memplan
