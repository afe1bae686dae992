#include "core/text_reader.h"

#include <gmock/gmock.h>

#include <utility>

namespace memplan {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

/// The first piece has four bytes, and each later one `pieceBytes`.
std::vector<std::string> linesOf(std::string_view bytes, size_t pieceBytes = 1 << 16) {
  TextReader reader([&, size = size_t{4}]() mutable {
    const std::string_view piece = bytes.substr(0, std::exchange(size, pieceBytes));
    bytes.remove_prefix(piece.size());
    return piece;
  });
  std::vector<std::string> lines;
  for (std::string line; reader.readLine(line);) lines.push_back(line);
  return lines;
}

TEST(TextReader, EveryEncodingGivesTheSameLinesInPiecesOfAnySize) {
  for (const std::string& bytes : {"a\r\n\xF0\x9F\x98\x80"s,
                                   "\xEF\xBB\xBF"
                                   "a\r\n\xF0\x9F\x98\x80"s,
                                   "\xFF\xFE"
                                   "a\0\r\0\n\0\x3D\xD8\x00\xDE"s,
                                   "a\0\r\0\n\0\x3D\xD8\x00\xDE"s, "\xFE\xFF\0a\0\r\0\n\xD8\x3D\xDE\x00"s,
                                   "\xFF\xFE\0\0a\0\0\0\n\0\0\0\x00\xF6\x01\0"s}) {
    for (const size_t pieceBytes : {1, 2, 3, 100})
      EXPECT_THAT(linesOf(bytes, pieceBytes), ElementsAre("a", "\xF0\x9F\x98\x80")) << testing::PrintToString(bytes);
  }
}

TEST(TextReader, LinesEndInAnyOfThreeWays) {
  EXPECT_THAT(linesOf("a\nb\r\nc\r\rd\n"), ElementsAre("a", "b", "c", "", "d"));
  EXPECT_THAT(linesOf(""), ElementsAre());
}

TEST(TextReader, EightBitTextPassesAndBrokenUtf16IsMarked) {
  EXPECT_THAT(linesOf("caf\xE9\nx"), ElementsAre("caf\xE9", "x"));
  EXPECT_THAT(linesOf("\xFF\xFE"
                      "a\0\x00\xDC"
                      "b\0c"s),
              ElementsAre("a\uFFFDb"));
}

TEST(TextReader, AnEndlessLineComesInParts) {
  EXPECT_THAT(linesOf(std::string(TextReader::kLongestLine + 2, 'x')),
              ElementsAre(testing::SizeIs(TextReader::kLongestLine), "xx"));
}

}  // namespace
}  // namespace memplan
