#include "cli/json_writer.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/ConvertUTF.h>
#include <rapidjson/prettywriter.h>

#include <cmath>

#include "core/text.h"

namespace memplan {
namespace json_output {

/// With the names that RapidJSON asks for.
struct StringSink {
  using Ch = char;

  void Put(char byte) { text += byte; }
  void Flush() {}

  std::string& text;
};

}  // namespace json_output

class JsonWriter::Printer : public rapidjson::PrettyWriter<json_output::StringSink> {
  using PrettyWriter::PrettyWriter;
};

void JsonWriter::document(std::string& out, llvm::function_ref<void(JsonWriter&)> body) {
  plainDocument(out, [&](JsonWriter& writer) { body(writer.field("schema", 1)); });
}

void JsonWriter::plainDocument(std::string& out, llvm::function_ref<void(JsonWriter&)> body) {
  json_output::StringSink sink{out};
  Printer printer(sink);
  printer.SetIndent(' ', 1);
  JsonWriter writer(printer);
  writer.object([&] { body(writer); });
  out += '\n';
}

JsonWriter& JsonWriter::member(std::string_view key, Body body) {
  value(key);
  body();
  return *this;
}

void JsonWriter::object(Body body) {
  printer_.StartObject();
  body();
  printer_.EndObject();
}

void JsonWriter::array(Body body) {
  printer_.StartArray();
  body();
  printer_.EndArray();
}

void JsonWriter::value(std::nullptr_t) { printer_.Null(); }
void JsonWriter::value(bool truth) { printer_.Bool(truth); }
void JsonWriter::value(double number) { std::isfinite(number) ? printer_.Double(number) : printer_.Null(); }
void JsonWriter::integer(int64_t number) { printer_.Int64(number); }

void JsonWriter::value(std::string_view text) {
  // Names in a model may be any bytes, and JSON has no way to write those.
  const llvm::StringRef bytes = text;
  const llvm::UTF8* start = bytes.bytes_begin();
  const std::string valid =
      llvm::isLegalUTF8String(&start, bytes.bytes_end()) != 0 ? std::string(text) : printable(text);
  printer_.String(valid.data(), static_cast<rapidjson::SizeType>(valid.size()));
}

}  // namespace memplan
