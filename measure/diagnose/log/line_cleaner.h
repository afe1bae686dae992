#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace memplan {

/// A line as its program printed it.
struct CleanLine {
  std::string_view text;
  std::string_view
      process;  ///< "rank3", "pid 41", a container's name; a line with no label has that of the one before.
  bool isLabelled = false;
};

/// Takes off what was added to a program's output on its way: colours, escapes, time stamps, labels, progress bars.
class LineCleaner {
 public:
  explicit LineCleaner(std::function<void(const CleanLine&)> take) : take_(std::move(take)) {}

  /// Escaped line breaks make several lines of one. Empty ones are left out.
  void clean(std::string& line);

 private:
  /// Notes the process that the prefix names, inside `outer`.
  std::string_view stripPrefix(std::string_view line, const std::string& outer);
  void emit(std::string_view text);

  std::function<void(const CleanLine&)> take_;
  std::string process_;
  bool isLabelled_ = false;
  bool expectsBareLabel_ = true;
  std::string cutEscape_;  ///< The start of an escape that a wrap has cut in two.
};

}  // namespace memplan
