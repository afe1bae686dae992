#include "size_lists/size_list.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>

#include "core/error.h"
#include "core/text.h"
#include "size_lists/resize.h"

namespace memplan {
namespace {

using testing::HasSubstr;

/// "HEIGHTxWIDTH" or the length of each sample, with "*COUNT"; or the error.
std::string readSizes(const std::string& content, const SizeListOptions& options = {}, const char* name = "sizes") {
  const std::string path = fmt::format("{}{}-{}", testing::TempDir(), name, getpid());
  std::ofstream(path, std::ios::binary) << content;
  std::vector<std::string> words;
  try {
    const SizeList list = readSizeList(path, options);
    for (const Sample& sample : list.samples) {
      words.push_back(list.isImages ? fmt::format("{}x{}", sample.height, sample.width)
                                    : std::to_string(sample.height));
      if (sample.count != 1) words.back() += fmt::format("*{}", sample.count);
    }
  } catch (const BadInput& error) {
    words = {error.what()};
  }
  std::remove(path.c_str());
  return join(words, " ");
}

std::string asUtf16(const std::string& ascii, bool bigEndian) {
  std::string bytes = bigEndian ? "\xFE\xFF" : "\xFF\xFE";
  for (const char c : ascii) bytes += bigEndian ? std::string{'\0', c} : std::string{c, '\0'};
  return bytes;
}

TEST(SizeTable, FilesAsPeopleSaveThemGiveTheSameSizes) {
  for (const std::string& content : std::vector<std::string>{
           "width,height\n640,480\n1024,768\n",
           "\xEF\xBB\xBFWidth;HEIGHT\r\n640;480\r\n1024;768",
           "h\tw\r480\t640\r768\t1024\r",
           "Image size\nExported today, by me\n\nwidth (px),height (px)\n\n640.0,480.0\n,\n1024,7.68e2\n\n",
           "sep=;\nwidth;height\n640,0;480,0\n1.024;768\n",
           "note,width,height\n\"a, \"\"b\"\"\nc\", 640 ,480\n,\"1,024\",768\n",
           "width height\n640 480\n# a comment\nwidth height\n1024  768\n",
           "file,size\na,640x480\nb,1024 \u00D7 768 px\n",
           "640x480\n1024x768\n",
           "size,width,height,image_width,image_height\n9,1,1,640,480\n9,2,2,1024,768\n",
           "filename,width,height,class\na,640,480,cat\nb,1024,768,cat\na,640,480,dog\n",
           asUtf16("width\theight\r\n640\t480\r\n1024\t768\r\n", false),
           asUtf16("width,height\n640,480\n1024,768", true),
           asUtf16("width,height\n640,480\n1024,768", false).substr(2),
       }) {
    EXPECT_EQ(readSizes(content), "480x640 768x1024") << content;
  }
}

TEST(SizeTable, ReadsLengthsDurationsAndCounts) {
  EXPECT_EQ(readSizes("12\n7\n"), "12 7");
  EXPECT_EQ(readSizes("length,count\n12,3\n5,0\n7,1\n"), "12*3 7");
  EXPECT_EQ(readSizes("duration\n1.1\n0,005\n", {.rate = 100}), "110 1");
  EXPECT_EQ(readSizes("id;duration\n1;3,200\n", {.rate = 16000}), "51200");
  EXPECT_EQ(readSizes("id,seq\n1,9\n", {.lengthNames = {"seq"}}), "9");
  EXPECT_EQ(readSizes("width,height,n\n1,2,9\n", {.columns = "length=n"}), "9");
  EXPECT_EQ(readSizes("width,height,rows\n1,2,9\n", {.columns = "height=rows"}), "9x1");
}

TEST(SizeTable, NamesTheLineOfABadRow) {
  const std::pair<std::string, std::string> cases[] = {
      {"width,height\r\n1,2\r\n\r\nx,4\r\n", "line 4: 'width' is 'x', which is not a number"},
      {"width,height\n1,\n", "line 2: 'height' is empty"},
      {"width,height\n1,-2\n", "line 2: 'height' is '-2', which is out of range"},
      {"width,height\n1,99999999999999999999\n", "out of range"},
      {"width,height\n0,2\n", "line 2: the size is 0"},
      {"width,height\n640.5,2\n", "not a whole number"},
      {"width,height\n640,5,480,5\n", "line 2: there are 4 cells under 2 headings"},
      {"width,height\n\"1,2\n", "line 2: 'width' is '\"1', which is not a number"},
      {"width\theight\n1.000\t768\n", "line 2: 'width' is '1.000', which could have a decimal or a thousands mark"},
      {"id;length\n1;1.000\n", "line 2: 'length' is '1.000', which could have a decimal or a thousands mark"},
      {"id,length\na,1\nTotal,1\n", "line 3: this looks like a row of totals"},
      {"file,width,height\na,1,2\na,3,4\n", "line 3: 'a' has another size on line 2"},
      {"width,Width,height\n1,2,3\n", "both 'width' and 'Width' could be the width"},
      {"file,size\na,52311\n", "not WIDTHxHEIGHT"},
      {"duration\n3.2\n", "add --rate"},
      {"640,480\n", "line 1: no header has width and height"},
      {"width,height\n", "lists no sizes"},
      {"", "lists no sizes"},
      {std::string("PK\3\4\0\0", 6), "is not text"},
      {asUtf16("length\n1", false) + std::string("\0\xD8\n\0", 4), "line 2: 'length' is"},
      {"\x1F\x8B\x08", "damaged gzip"},
  };
  for (const auto& [content, message] : cases) EXPECT_THAT(readSizes(content), HasSubstr(message)) << content;
}

TEST(SizeTable, ReadsAcrossThePiecesOfALongFile) {
  std::string content = "length\r\n";
  for (int i = 0; i < 100'000; ++i) content += "123\r\n";
  EXPECT_THAT(readSizes(content + "bad\r\n"), HasSubstr("line 100002:"));
  EXPECT_THAT(readSizes(asUtf16(content + "bad\r\n", true)), HasSubstr("line 100002:"));
}

TEST(SizeTable, AStrayQuoteHidesNoSample) {
  EXPECT_EQ(readSizes("text\ttokens\n\"Come in\t20\nlong\t512\n\"Go away\t30\n"), "20 512 30");
  EXPECT_EQ(readSizes("tokens,text\n20,\"Come in\n512,long\n"), "20 512");
  EXPECT_EQ(readSizes("text\ttokens\n\"Hi\", she said\t7\n\"a \"\"b\"\"\"\t8\n"), "7 8");
  EXPECT_EQ(readSizes("a\tb\ttokens\tlabel\n\"Well\tthen\"\t512\t1\n"), "512");
  EXPECT_EQ(readSizes("tokens\ttext\n9\t\"two\nlines\"\n4\t\"a\tb\"\n"), "9 4");
  EXPECT_THAT(readSizes("text\ttokens\n\"Come in\t20\nlong\t512\nhe said\"\t30\n"),
              HasSubstr("line 2: a quotation mark here closes on a later line"));
  EXPECT_THAT(readSizes("text\ttokens\n\"a\t20\nb\t512\nc\tNA\nd\"\t30\n"), HasSubstr("closes on a later line"));
}

TEST(SizeTable, AQuotedCellMayBeLongerThanTheLookAhead) {
  EXPECT_EQ(readSizes("text,length\n\"" + std::string(600'000, '\n') + "\",5\nb,6\n"), "5 6");
  std::string rows = "text\tlength\n\"open\t1\n";
  for (int i = 0; i < 100'000; ++i) rows += "text\t2\n";
  EXPECT_THAT(readSizes(rows + "text\tbad\n"), HasSubstr("line 100003:"));
}

TEST(SizeTable, ReadsSpeechManifestsThatHaveNoHeader) {
  EXPECT_EQ(readSizes("/data/my audio\na/1.flac\t16000\nb/2.flac\t48000\n"), "16000 48000");
  EXPECT_EQ(readSizes("1001 3\n1002 4.5\n", {.rate = 100}, "utt2dur"), "300 450");
  EXPECT_EQ(readSizes("a 3.25\nb 4\n", {.rate = 100}), "325 400");
  EXPECT_EQ(readSizes("a 325\n", {}, "utt2num_frames"), "325");
  EXPECT_THAT(readSizes("a 3.25\n", {}, "utt2dur"), HasSubstr("add --rate"));
  EXPECT_THAT(readSizes("cat.jpg 3\ndog.jpg 7\n"), HasSubstr("give positions"));
}

TEST(SizeTable, TakesColumnsByPosition) {
  EXPECT_EQ(readSizes("2,1\n640,480\n", {.columns = "width=1,height=2"}), "1x2 480x640");
  EXPECT_EQ(readSizes("/root\nid\tv.mp4\t75\t48000\n", {.columns = "length=4"}), "48000");
  EXPECT_EQ(readSizes("My list;\na;2\nb;9\n", {.columns = "length=2"}), "2 9");
  EXPECT_THAT(readSizes("a,n/a\nb,5\n", {.columns = "length=2"}), HasSubstr("line 1: 'column 2' is 'n/a'"));
  EXPECT_EQ(readSizes("a  3.5\nb 1\n", {.columns = "duration=2", .rate = 10}), "35 10");
  EXPECT_EQ(readSizes("12,7\n30,1\n", {.columns = "length=1"}), "12 30");
  EXPECT_THAT(readSizes("a 3,45\n", {.columns = "duration=2", .rate = 10}), HasSubstr("inside a number"));
  EXPECT_THAT(readSizes("a,5\nb,x\n", {.columns = "length=2"}), HasSubstr("line 2: 'column 2' is 'x'"));
  EXPECT_THAT(readSizes("a,5\n", {.columns = "length=3"}), HasSubstr("count from 1"));
}

TEST(SizeTable, TheNumbersThatPandasHeadsColumnsWithAreNames) {
  EXPECT_EQ(readSizes(",0,1\n0,640,480\n1,1,0\n", {.columns = "length=0"}), "640 1");
  EXPECT_EQ(readSizes("0,1\n7,512\n", {.columns = "length=1"}), "512");
}

TEST(SizeJson, AListOfAmountsIsAColumn) {
  EXPECT_EQ(readSizes(R"({"length": [12, 480, 512]})"), "12 480 512");
  EXPECT_EQ(readSizes("{\"num_tokens\": [12]}\n{\"num_tokens\": [7, 9]}"), "12 7 9");
  EXPECT_EQ(readSizes(R"({"seq_len": [12, 7], "count": [3, 1]})", {.lengthNames = {"seq_len"}}), "12*3 7");
  EXPECT_EQ(readSizes(R"({"file": ["a", "b"], "width": [1, 3], "height": [2, 4]})"), "2x1 4x3");
  EXPECT_EQ(readSizes(R"({"duration": [1.5, 2]})", {.rate = 10}), "15 20");
  EXPECT_EQ(readSizes(R"({"width": 1, "height": 2, "size": [9, 9], "freq": [5, 6]})"), "2x1");
  EXPECT_THAT(readSizes(R"({"width": [1, 3], "height": [2]})"), HasSubstr("give each sample both"));
  EXPECT_THAT(readSizes(R"({"length": [1, null]})"), HasSubstr("is empty"));
}

TEST(SizeJson, ATokenizersBatchIsItsSequences) {
  EXPECT_EQ(readSizes("{\"input_ids\": [[1, 2, 3]]}\n{\"input_ids\": [[1], [1, 2]]}"), "3 1 2");
  EXPECT_EQ(readSizes(R"({"input_ids": [[[1, 2], [1, 2, 3]]]})"), "2 3");
  EXPECT_THAT(readSizes(R"({"input_ids": [1, [1, 2]]})"), HasSubstr("lists inside a list"));
  EXPECT_THAT(readSizes(R"([{"frames": [[1, 2], [1, 2]]}])"), HasSubstr("lists inside a list"));
}

TEST(SizeJson, AListThatCouldBeEitherIsASequenceOnlyAmongRecords) {
  EXPECT_EQ(readSizes("{\"tokens\": [12, 480]}\n{\"tokens\": [3]}"), "2 1");
  EXPECT_EQ(readSizes(R"({"tokens": ["a", "b"]})"), "2");
  EXPECT_THAT(readSizes(R"({"tokens": [12, 480]})"), HasSubstr("one sequence or the lengths of many"));
}

TEST(SizeJson, TakesOnlyTheImagesOfACocoFile) {
  EXPECT_EQ(readSizes(R"({"info": {"width": 1}, "annotations": [{"width": 2, "height": 2, "area": NaN}],
    "images": [{"id": 7, "width": 640, "height": 480, "tile": {"width": 3}}, {"height": "20", "width": 10.0}],
    "categories": [{"size": 1}]})"),
            "480x640 20x10");
}

TEST(SizeJson, ReadsRecordsLinesAndLists) {
  EXPECT_EQ(readSizes("{\"duration\": 3.2, \"recording\": {\"duration\": 60}}\n\n{\"duration\": 1}", {.rate = 10}),
            "32 10");
  EXPECT_EQ(
      readSizes(R"({"tracks": [{"cut": {"duration": 2}, "offset": 1.5}, {"cut": {"duration": 3}}]})", {.rate = 10}),
      "35");
  EXPECT_EQ(readSizes(R"({"input_ids": [5, 6, 7], "images": ["a.jpg"]})"), "3");
  EXPECT_EQ(readSizes(R"([{"w": 1, "h": 2}, {"h": 3, "w": 4}])"), "2x1 3x4");
  EXPECT_EQ(readSizes("// lengths\n{\"length\": 4}"), "4");
  EXPECT_EQ(readSizes("[4, 5]"), "4 5");
}

TEST(SizeJson, NamesTheLineOfABadRecord) {
  EXPECT_THAT(readSizes("{\"length\": 1}\n{\"text\": 2}"), HasSubstr("line 2: the record lacks"));
  EXPECT_THAT(readSizes("{\"length\": 1}\n{\"w\": 2, \"h\": 2}"), HasSubstr("line 2: images and sequences are mixed"));
  EXPECT_THAT(readSizes("{\"length\": 1}\n{length: 2}"), HasSubstr("line 2: this is not valid JSON"));
  EXPECT_THAT(readSizes("{\"images\": [{\"width\": 1,"), HasSubstr("ends too soon"));
  EXPECT_THAT(readSizes("[[640, 480]]"), HasSubstr("which side is which"));
  EXPECT_THAT(readSizes("{\"a\":" + std::string(100'000, '[')), HasSubstr("nested too deeply"));
}

TEST(Resize, RoundsAsHuggingFaceDoes) {
  using Sides = std::pair<int64_t, int64_t>;
  const ResizeRule detr = ResizeRule::parse("shortest=800,longest=1333");
  EXPECT_EQ(detr.apply(480, 640), Sides(800, 1066));
  EXPECT_EQ(detr.apply(640, 480), Sides(1066, 800));
  EXPECT_EQ(detr.apply(1080, 1920), Sides(750, 1333));
  EXPECT_EQ(detr.apply(801, 2666), Sides(400, 1333));
  EXPECT_EQ(detr.apply(803, 2666), Sides(402, 1333));
  EXPECT_EQ(detr.apply(300, 552), Sides(724, 1332));
  EXPECT_EQ(detr.apply(200, 1336), Sides(200, 1336));
  EXPECT_EQ(ResizeRule::parse("shortest_edge=256").apply(480, 640), Sides(256, 341));
  EXPECT_EQ(ResizeRule::parse("max_height=100,max_width=100").apply(480, 641), Sides(74, 100));
  EXPECT_EQ(ResizeRule::parse("width=3,height=2").apply(480, 640), Sides(2, 3));
}

TEST(Resize, ReportsAnImageThatLosesASide) {
  SizeList list{.isImages = true, .samples = {{.height = 1, .width = 3000, .line = 2}, {.height = 5, .width = 5}}};
  resizeAll(list, ResizeRule::parse("shortest=800,longest=1333"));
  ASSERT_EQ(list.skipped.size(), 1);
  EXPECT_EQ(list.skipped[0].sample + ": " + list.skipped[0].reason, "line 2: --resize turns 1x3000 into 0x1333");
  EXPECT_EQ(list.samples.size(), 1);
}

TEST(Resize, RefusesOtherRules) {
  for (const char* text : {"", "800", "longest=5", "shortest=0", "shortest=1,shortest=2", "height=1,longest=2"})
    EXPECT_THROW(ResizeRule::parse(text), BadInput) << text;
}

}  // namespace
}  // namespace memplan
