#include "size_lists/size_list.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "core/error.h"
#include "core/interval.h"
#include "core/text.h"
#include "size_lists/image_folder.h"
#include "size_lists/json_sizes.h"
#include "size_lists/table_sizes.h"

namespace memplan {
namespace {

bool startsLikeJson(std::string_view head) {
  const size_t first = head.find_first_not_of(" \t\r\n");
  if (first != std::string_view::npos && head.substr(first).starts_with("//"))
    return startsLikeJson(head.substr(std::min(head.find('{', first), head.size())));
  if (first == std::string_view::npos || (head[first] != '{' && head[first] != '[')) return false;
  // A table's title may start with a bracket too.
  const size_t second = head.find_first_not_of(" \t\r\n", first + 1);
  return head[first] == '{' || second == std::string_view::npos ||
         std::string_view("{[]\"-0123456789").find(head[second]) != std::string_view::npos;
}

SizeList readSizeFile(const std::string& path, const SizeListOptions& options) {
  TextStream stream(path);
  RowCollector rows(path, options);
  if (startsLikeJson(stream.head())) {
    readJsonSizes(stream, rows);
  } else {
    readTableSizes(stream, rows);
  }
  return std::move(rows).finish();
}

}  // namespace

uint32_t SizeList::addName(std::string_view name) {
  if (name.empty() || names.size() + name.size() >= UINT32_MAX) return 0;
  const auto start = static_cast<uint32_t>(names.size());
  names.append(name).push_back('\0');
  return start;
}

std::string SizeList::describe(const Sample& sample) const {
  if (sample.name == 0) return fmt::format("line {}", sample.line);
  const std::string name = printable(nameOf(sample));
  return sample.line == 0 ? name : fmt::format("{} (line {})", name, sample.line);
}

int64_t SizeList::total() const {
  int64_t sum = 0;
  for (const Sample& sample : samples) sum = checkedAdd(sum, sample.count);
  return sum;
}

SizeList readSizeList(const std::string& path, const SizeListOptions& options) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) return readImageFolder(path, options);
  return readSizeFile(path, options);
}

}  // namespace memplan
