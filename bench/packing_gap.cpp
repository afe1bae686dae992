// packing_gap FILE.csv...: the block that the packer needs for each of MiniMalloc's cases (id,lower,upper,size).
#include <fmt/core.h>

#include <fstream>

#include "core/text.h"
#include "cost_models/packing/packer.h"

int main(int count, char** arguments) try {
  for (int i = 1; i < count; ++i) {
    std::ifstream file(arguments[i]);
    std::vector<memplan::PackItem> items;
    std::string line;
    for (std::getline(file, line); std::getline(file, line);) {
      const std::vector<std::string_view> cells = memplan::split(line, ',');
      const auto number = [&](size_t column) { return memplan::parseInteger(cells.at(column), arguments[i]); };
      items.push_back({static_cast<uint32_t>(number(1)), static_cast<uint32_t>(number(2)), number(3)});
    }
    const memplan::Packing packing = memplan::packBuffers(items);
    fmt::print("{}: {} bytes for a live peak of {}\n", arguments[i], packing.bytes, packing.lowerBound);
  }
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
