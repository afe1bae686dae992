#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <concepts>
#include <optional>
#include <string>
#include <vector>

namespace memplan {

/// Streams JSON through RapidJSON, with its keys in the order given. Broken UTF-8 is escaped, as in the reports.
class JsonWriter {
 public:
  using Body = llvm::function_ref<void()>;

  /// Appends one object, which starts with the schema's version.
  static void document(std::string& out, llvm::function_ref<void(JsonWriter&)> body);
  /// One without that, for another tool.
  static void plainDocument(std::string& out, llvm::function_ref<void(JsonWriter&)> body);

  /// Takes a bool, a number, a text, nullptr, or an optional or a vector of these.
  template <typename T>
  JsonWriter& field(std::string_view key, const T& content) {
    return member(key, [&] { value(content); });
  }
  JsonWriter& object(std::string_view key, Body body) {
    return member(key, [&] { object(body); });
  }
  JsonWriter& array(std::string_view key, Body body) {
    return member(key, [&] { array(body); });
  }

  // Inside an array.
  void object(Body body);
  void array(Body body);
  void value(std::string_view text);
  void value(const char* text) { value(std::string_view(text)); }
  void value(std::nullptr_t);
  void value(bool truth);
  void value(double number);
  void value(std::integral auto number) { integer(static_cast<int64_t>(number)); }
  template <typename T>
  void value(const std::optional<T>& content) {
    content ? value(*content) : value(nullptr);
  }
  template <typename T>
  void value(const std::vector<T>& items) {
    array([&] {
      for (const T& item : items) value(item);
    });
  }

 private:
  class Printer;

  explicit JsonWriter(Printer& printer) : printer_(printer) {}
  JsonWriter& member(std::string_view key, Body body);
  void integer(int64_t number);

  Printer& printer_;
};

}  // namespace memplan
