#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace memplan {

/// Free blocks in order of size, then address.
///
/// A sorted array, cut into pages. A model's run keeps a few dozen blocks free, which is one page and far faster than
/// a tree; the pages keep a badly fragmented trace from taking quadratic time.
class FreeList {
 public:
  struct Entry {
    int64_t bytes = 0;
    uint64_t address = 0;
    uint32_t block = 0;

    auto operator<=>(const Entry&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm of version 14
  };
  /// Void after any change to the list.
  struct Place {
    size_t page = 0;
    size_t index = 0;
  };

  Place bestFit(int64_t bytes) const {
    return firstNot([bytes](const Entry& entry) { return entry.bytes < bytes; });
  }
  Place find(const Entry& key) const {
    return firstNot([&key](const Entry& entry) { return entry < key; });
  }
  bool atEnd(Place place) const { return place.index == pages_[place.page].size(); }
  const Entry& operator[](Place place) const { return pages_[place.page][place.index]; }
  Place after(Place place) const {
    const bool turns = place.index + 1 == pages_[place.page].size() && place.page + 1 < pages_.size();
    return turns ? Place{place.page + 1, 0} : Place{place.page, place.index + 1};
  }

  void insert(const Entry& entry) {
    const Place place = find(entry);
    Page& page = pages_[place.page];
    page.insert(page.begin() + place.index, entry);
    if (page.size() < kPageEntries) return;
    Page upper(page.begin() + kPageEntries / 2, page.end());
    page.resize(kPageEntries / 2);
    pages_.insert(pages_.begin() + place.page + 1, std::move(upper));
  }
  void erase(Place place) {
    Page& page = pages_[place.page];
    page.erase(page.begin() + place.index);
    if (page.empty() && pages_.size() > 1) pages_.erase(pages_.begin() + place.page);
  }

  /// A copy, in order, so that the list may change meanwhile.
  std::vector<Entry> from(int64_t bytes) const {
    std::vector<Entry> entries;
    for (Place place = bestFit(bytes); !atEnd(place); place = after(place)) entries.push_back((*this)[place]);
    return entries;
  }

 private:
  using Page = std::vector<Entry>;
  static constexpr size_t kPageEntries = 64;

  template <typename IsBelow>
  Place firstNot(IsBelow isBelow) const {
    const auto page =
        std::partition_point(pages_.begin(), pages_.end() - 1, [&](const Page& p) { return isBelow(p.back()); });
    return {static_cast<size_t>(page - pages_.begin()),
            static_cast<size_t>(std::partition_point(page->begin(), page->end(), isBelow) - page->begin())};
  }

  std::vector<Page> pages_{1};  ///< Only a sole page is ever empty.
};

}  // namespace memplan
