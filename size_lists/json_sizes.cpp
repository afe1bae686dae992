#include "size_lists/json_sizes.h"

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include "core/text.h"
#include "size_lists/json_record.h"

namespace memplan {
namespace {

constexpr size_t kJsonDepth = 200;
constexpr size_t kRememberedKeys = 4096;

/// RapidJSON's stream concept.
struct JsonInput {
  using Ch = char;
  TextStream& text;

  char Peek() const { return text.peek(); }
  char Take() { return text.take(); }
  static size_t Tell() { return 0; }
  static char* PutBegin() { return nullptr; }
  static void Put(char /*unused*/) {}
  static size_t PutEnd(char* /*unused*/) { return 0; }
};

class JsonSizeHandler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, JsonSizeHandler> {
 public:
  JsonSizeHandler(const TextStream& stream, RowCollector& rows) : stream_(stream), rows_(rows), record_(rows) {}

  void finishFile() const {
    if (recordCount_ == 1 && endedAtTop_) record_.requireClearAsWholeFile();
  }

  bool Default() { return scalar(""); }
  bool RawNumber(const char* text, size_t length, bool /*copy*/) {
    if (places_.back() == Place::List) record_.last().hasNumber = true;
    return scalar({text, length});
  }
  bool String(const char* text, size_t length, bool /*copy*/) { return scalar({text, length}); }
  bool Key(const char* text, size_t length, bool /*copy*/) {
    if (places_.back() != Place::Ignored) key_.assign(text, length);
    return true;
  }

  bool StartObject() {
    const Place outer = places_.back();
    if (outer == Place::File || outer == Place::Records || outer == Place::CocoImages) {
      startRecord(outer != Place::CocoImages);
      return enter(Place::Record);
    }
    if (outer == Place::List) scalar("");
    if (outer == Place::Tracks) offset_ = duration_ = 0;
    if (outer == Place::Track && key_ == "cut") return enter(Place::TrackCut);
    return enter(outer == Place::Tracks ? Place::Track : Place::Ignored);
  }

  bool EndObject(size_t /*members*/) {
    const Place place = places_.pop_back_val();
    if (place == Place::Track) tracksEnd_ = std::max(tracksEnd_, offset_ + duration_);
    if (place == Place::Record && !(places_.back() == Place::File && std::exchange(heldImages_, false))) finishRecord();
    return true;
  }

  bool StartArray() {
    const Place outer = places_.back();
    if (outer == Place::File) return enter(Place::Records);
    if (outer == Place::Records)
      rows_.fail(stream_.line(), R"(a list does not say which side is which; write {"width": W, "height": H})");
    if (outer == Place::List) {
      ++openLists_.back().lists;
      return enterList();
    }
    if (outer != Place::Record) return enter(Place::Ignored);
    if (places_.size() == 2 && llvm::StringRef(key_).equals_insensitive("images")) return enter(Place::CocoImages);
    if (key_ == "tracks") return enter(Place::Tracks);
    const std::optional<ListMeaning> meaning = meaningOf(key_);
    if (!meaning) return enter(Place::Ignored);
    record_.add(key_, {.list = meaning});
    return enterList();
  }

  bool EndArray(size_t count) {
    if (places_.pop_back_val() != Place::List) return true;
    const size_t lists = openLists_.pop_back_val().lists;
    if (lists == 0) record_.last().lengths.push_back(static_cast<int64_t>(count));
    record_.last().isRagged |= lists != 0 && lists != count;
    return true;
  }

 private:
  /// A List is at any depth under a known key. Tracks are those of a mixed Lhotse cut, which ends where its last does.
  enum class Place : uint8_t { File, Records, CocoImages, Record, List, Tracks, Track, TrackCut, Ignored };

  struct OpenList {
    size_t lists = 0;  ///< Among its items.
  };

  bool enterList() {
    openLists_.emplace_back();
    record_.last().depth = std::max(record_.last().depth, openLists_.size());
    return enter(Place::List);
  }

  bool enter(Place place) {
    if (places_.size() > kJsonDepth) rows_.fail(stream_.line(), "the JSON is nested too deeply to be a list of sizes");
    places_.push_back(place);
    return true;
  }

  std::optional<ListMeaning> meaningOf(const std::string& key) {
    if (meanings_.size() > kRememberedKeys) meanings_.clear();
    const auto [entry, isNew] = meanings_.try_emplace(key);
    if (isNew) entry->second = rows_.matcher().listMeaning(key);
    return entry->second;
  }

  bool scalar(std::string_view text) {
    const Place place = places_.back();
    if (place == Place::Record && meaningOf(key_)) {
      record_.add(key_, {.items = {std::string(trim(text))}});
    } else if (place == Place::List) {
      if (record_.last().list == ListMeaning::Column) record_.last().items.emplace_back(trim(text));
    } else if (place == Place::Records || place == Place::File) {
      RowLayout lengths{.names = {"the list"}};
      lengths[Field::Length] = 0;
      rows_.add(lengths, {.cells = {std::string(text)}, .line = stream_.line()});
    } else if (place == Place::Track && key_ == "offset") {
      offset_ = readCellNumber(text, Quantity::Seconds, ',').value;
    } else if (place == Place::TrackCut && key_ == "duration") {
      duration_ = readCellNumber(text, Quantity::Seconds, ',').value;
    }
    return true;
  }

  void startRecord(bool mayRepeatImage) {
    heldImages_ = !mayRepeatImage;
    record_.start(stream_.line(), mayRepeatImage);
    tracksEnd_ = 0;
  }

  void finishRecord() {
    if (tracksEnd_ > 0 && !record_.has("duration"))
      record_.add("duration", {.items = {fmt::format("{:.9f}", tracksEnd_)}});
    record_.finish();
    ++recordCount_;
    endedAtTop_ = places_.back() == Place::File;
  }

  const TextStream& stream_;
  RowCollector& rows_;
  JsonRecord record_;
  llvm::SmallVector<Place, 16> places_{Place::File};
  llvm::SmallVector<OpenList, 4> openLists_;
  llvm::StringMap<std::optional<ListMeaning>> meanings_;
  std::string key_;
  size_t recordCount_ = 0;
  bool endedAtTop_ = false;
  bool heldImages_ = false;
  double offset_ = 0;
  double duration_ = 0;
  double tracksEnd_ = 0;
};

}  // namespace

void readJsonSizes(TextStream& stream, RowCollector& rows) {
  // Python writes NaN and Infinity, and people leave comments and trailing commas.
  constexpr unsigned kFlags = rapidjson::kParseStopWhenDoneFlag | rapidjson::kParseNumbersAsStringsFlag |
                              rapidjson::kParseNanAndInfFlag | rapidjson::kParseCommentsFlag |
                              rapidjson::kParseTrailingCommasFlag;
  JsonInput input{stream};
  JsonSizeHandler handler(stream, rows);
  rapidjson::Reader reader;
  while (true) {
    while (llvm::isSpace(stream.peek()) || stream.peek() == ',') stream.take();
    if (stream.peek() == '\0') return handler.finishFile();
    const rapidjson::ParseResult result = reader.Parse<kFlags>(input, handler);
    if (!result.IsError()) continue;
    rows.fail(stream.line(), stream.peek() == '\0' ? "the JSON ends too soon; copy the file again"
                                                   : fmt::format("this is not valid JSON. {}",
                                                                 rapidjson::GetParseError_En(result.Code())));
  }
}

}  // namespace memplan
