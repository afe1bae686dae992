#include "cli/json_writer.h"

#include <nlohmann/json.hpp>
#include <utility>

namespace memplan {

void JsonWriter::document(std::string& out, llvm::function_ref<void(JsonWriter&)> body) {
  JsonWriter writer(out);
  writer.object([&] { body(writer.field("schema", 1)); });
  out += '\n';
}

std::string& JsonWriter::next() {
  if (std::exchange(followsKey_, false)) return out_;
  out_ += std::exchange(isFirst_, false) ? "\n" : ",\n";
  return out_.append(depth_, ' ');
}

void JsonWriter::nest(char open, char close, Body body) {
  next() += open;
  isFirst_ = true;
  ++depth_;
  body();
  --depth_;
  if (!std::exchange(isFirst_, false)) out_.append("\n").append(depth_, ' ');
  out_ += close;
}

JsonWriter& JsonWriter::member(std::string_view key, Body body) {
  value(key);
  out_ += ": ";
  followsKey_ = true;
  body();
  return *this;
}

void JsonWriter::object(Body body) { nest('{', '}', body); }
void JsonWriter::array(Body body) { nest('[', ']', body); }
void JsonWriter::value(std::nullptr_t) { next() += "null"; }
void JsonWriter::value(bool truth) { next() += truth ? "true" : "false"; }
void JsonWriter::value(double number) { next() += nlohmann::json(number).dump(); }
void JsonWriter::integer(int64_t number) { next() += std::to_string(number); }

void JsonWriter::value(std::string_view text) {
  next() += nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
}

}  // namespace memplan
