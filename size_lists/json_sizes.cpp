#include "size_lists/json_sizes.h"

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <cmath>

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
  JsonSizeHandler(const TextStream& stream, RowCollector& rows) : stream_(stream), rows_(rows) {}

  bool Default() { return scalar(""); }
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
    if (outer != Place::Record) return enter(Place::Ignored);
    if (places_.size() == 2 && llvm::StringRef(key_).equals_insensitive("images")) return enter(Place::CocoImages);
    return enter(key_ == "tracks" ? Place::Tracks : Place::Ignored);
  }

  bool EndArray(size_t count) {
    const Place place = places_.pop_back_val();
    if (place != Place::Ignored || places_.back() != Place::Record || !knows(key_)) return true;
    const auto alone = rows_.matcher().layoutOf(key_);
    return !alone || !(*alone)[Field::Length] || scalar(std::to_string(count));
  }

 private:
  /// Tracks are those of a mixed Lhotse cut, which ends where its last track does.
  enum class Place : uint8_t { File, Records, CocoImages, Record, Tracks, Track, TrackCut, Ignored };

  bool enter(Place place) {
    if (places_.size() > kJsonDepth) rows_.fail(stream_.line(), "the JSON is nested too deeply to be a list of sizes");
    places_.push_back(place);
    return true;
  }

  bool knows(const std::string& key) {
    if (knownKeys_.size() > kRememberedKeys) knownKeys_.clear();
    const auto [entry, isNew] = knownKeys_.try_emplace(key);
    if (isNew) entry->second = rows_.matcher().knows(key);
    return entry->second;
  }

  bool scalar(std::string_view text) {
    const Place place = places_.back();
    if (place == Place::Record && knows(key_)) {
      keys_.push_back(key_);
      row_.cells.emplace_back(llvm::StringRef(text.data(), text.size()).trim());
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
    keys_.clear();
    row_.cells.clear();
    row_.line = stream_.line();
    row_.mayRepeatImage = mayRepeatImage;
    tracksEnd_ = 0;
  }

  void finishRecord() {
    if (tracksEnd_ > 0 && !llvm::is_contained(keys_, "duration")) {
      keys_.emplace_back("duration");
      row_.cells.push_back(fmt::format("{:.9f}", tracksEnd_));
    }
    if (!layout_ || layout_->names != keys_) layout_ = rows_.matcher().layoutOf(keys_);
    if (!layout_) rows_.fail(row_.line, "the record lacks " + rows_.matcher().expected());
    rows_.add(*layout_, row_);
  }

  const TextStream& stream_;
  RowCollector& rows_;
  llvm::SmallVector<Place, 16> places_{Place::File};
  llvm::StringMap<bool> knownKeys_;
  std::string key_;
  std::vector<std::string> keys_;
  Row row_;
  std::optional<RowLayout> layout_;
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
    if (stream.peek() == '\0') return;
    const rapidjson::ParseResult result = reader.Parse<kFlags>(input, handler);
    if (!result.IsError()) continue;
    rows.fail(stream.line(), stream.peek() == '\0' ? "the JSON ends too soon; copy the file again"
                                                   : fmt::format("this is not valid JSON. {}",
                                                                 rapidjson::GetParseError_En(result.Code())));
  }
}

}  // namespace memplan
