#pragma once

#include <array>
#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace memplan {

/// Text that can travel in a message. What does not fit is cut off.
class MessageText {
 public:
  MessageText() = default;
  explicit MessageText(std::string_view text) { text.copy(chars_.data(), chars_.size() - 1); }
  std::string str() const { return chars_.data(); }

 private:
  std::array<char, 1024> chars_{};
};

using SendBytes = std::function<void(const void*)>;

/// runInChild, for messages of `messageBytes` bytes.
std::optional<std::string> runInChildRaw(size_t messageBytes, const std::function<void(const SendBytes&)>& work,
                                         const SendBytes& receive);

/// Runs `work` in a forked child, so that neither its crash nor a library that it loads reaches this process.
/// `receive` gets each message as it is sent. BadInput and Undecided are thrown again here.
/// Returns how the child died, as "killed by signal 9 (Killed)", or nothing if `work` returned.
template <typename Message>
std::optional<std::string> runInChild(const std::function<void(const std::function<void(const Message&)>&)>& work,
                                      const std::function<void(const Message&)>& receive) {
  static_assert(std::is_trivially_copyable_v<Message>);
  return runInChildRaw(
      sizeof(Message), [&](const SendBytes& send) { work([&](const Message& message) { send(&message); }); },
      [&](const void* bytes) {
        Message message;
        std::memcpy(&message, bytes, sizeof message);
        receive(message);
      });
}

}  // namespace memplan
