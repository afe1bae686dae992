#include "size_lists/columns.h"

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

constexpr int kChosenRank = 0;
constexpr std::array<std::string_view, kFieldCount> kFieldNames = {"height",   "width", "size", "length",
                                                                   "duration", "count", "name"};

struct UsualNames {
  Field field;
  int rank;
  std::string_view names;
};

constexpr UsualNames kUsualNames[] = {
    {Field::Height, 1, "imageheight imgheight imageh imgh"},
    {Field::Height, 2, "height heights heightpx heightpixels"},
    {Field::Height, 3, "h hpx"},
    {Field::Width, 1, "imagewidth imgwidth imagew imgw"},
    {Field::Width, 2, "width widths widthpx widthpixels"},
    {Field::Width, 3, "w wpx"},
    {Field::Size, 1, "resolution dimensions imagesize wxh"},
    {Field::Size, 2, "size sizepx"},
    {Field::Length, 2, "length lengths len lens seqlen seqlens seqlength sequencelength lengthtokens"},
    {Field::Length, 3, "tokens ntokens numtokens tokencount inputids nsamples numsamples frames nframes numframes"},
    {Field::Seconds, 1, "duration durations durationsec durationsecs durationseconds seconds lengthsec"},
    {Field::Count, 1, "count frequency freq"},
    {Field::Name, 1, "filename file filepath path imagepath imagefile audiofilepath audiopath"},
    {Field::Name, 2, "image imagename img"},
    {Field::Name, 3, "imageid"},
};

/// "Width (px)" gives "widthpx".
std::string columnKey(std::string_view name) {
  std::string key;
  // Spreadsheets leave these in headers, unseen.
  const std::string_view invisible[] = {"\u00A0", "\u200B"};
  for (size_t i = 0; i < name.size(); ++i) {
    const auto* blank =
        llvm::find_if(invisible, [&](std::string_view mark) { return name.substr(i).starts_with(mark); });
    if (blank != std::end(invisible)) {
      i += blank->size() - 1;
    } else if (llvm::isAlnum(name[i]) || !llvm::isASCII(name[i])) {
      key.push_back(llvm::toLower(name[i]));
    }
  }
  return key;
}

bool isSizeField(Field field) { return llvm::is_contained(kSizeFields, field); }

/// As "num_tokens" does, while "tokens" may be the tokens themselves.
bool namesAnAmount(std::string_view key) {
  if (key.ends_with('s')) key.remove_suffix(1);
  return key.find("length") != std::string_view::npos || key.ends_with("len") || key.ends_with("count") ||
         key.starts_with("num") || key == "ntoken" || key == "nsample" || key == "nframe";
}

}  // namespace

ColumnMatcher::ColumnMatcher(const SizeListOptions& options)
    : chosen_(options.columns), hasRate_(options.rate.has_value()) {
  for (const std::string_view choice : chosen_.empty() ? std::vector<std::string_view>() : split(chosen_, ',')) {
    const std::vector<std::string_view> sides = split(choice, '=');
    const auto* name = llvm::find(kFieldNames, lowercase(sides.front()));
    if (sides.size() != 2 || name == kFieldNames.end() || columnKey(sides[1]).empty()) {
      throw BadInput(fmt::format(
          "--columns: cannot read {}; write FIELD=COLUMN, where FIELD is height, width, size, length, duration, count "
          "or name",
          quote(choice)));
    }
    aliases_.push_back({columnKey(sides[1]), static_cast<Field>(name - kFieldNames.begin()), kChosenRank});
  }
  const std::vector<Alias> chosen = aliases_;
  const auto isPosition = [](const Alias& alias) {
    return alias.key.size() <= 3 && llvm::all_of(alias.key, llvm::isDigit);
  };
  choosesByNumber_ = !chosen.empty() && llvm::all_of(chosen, isPosition);
  const auto addUnlessChosen = [&](const Alias& usual) {
    const auto replaces = [&](const Alias& choice) {
      const bool otherSide = choice.field <= Field::Width && usual.field <= Field::Width;
      return choice.key == usual.key || choice.field == usual.field ||
             (isSizeField(choice.field) && isSizeField(usual.field) && !otherSide);
    };
    if (llvm::none_of(chosen, replaces) && !knows(usual.key)) aliases_.push_back(usual);
  };
  for (const UsualNames& usual : kUsualNames) {
    for (const std::string_view name : split(usual.names, ' '))
      addUnlessChosen({std::string(name), usual.field, usual.rank});
  }
  for (const std::string& name : options.lengthNames) addUnlessChosen({columnKey(name), Field::Length, 1});
}

std::optional<ListMeaning> ColumnMatcher::listMeaning(std::string_view name) const {
  const std::string key = columnKey(name);
  const auto alias = llvm::find_if(aliases_, [&](const Alias& known) { return known.key == key; });
  if (alias == aliases_.end()) return std::nullopt;
  if (alias->field != Field::Length || namesAnAmount(key)) return ListMeaning::Column;
  return key.ends_with("ids") ? ListMeaning::Sequence : ListMeaning::Unclear;
}

std::optional<RowLayout> ColumnMatcher::layoutOf(llvm::ArrayRef<std::string> names) const {
  RowLayout layout{.names = names};
  std::array<int, kFieldCount> ranks{};
  std::array<std::optional<size_t>, kFieldCount> rivals;
  for (size_t column = 0; column < names.size(); ++column) {
    const std::string key = columnKey(names[column]);
    const auto alias = llvm::find_if(aliases_, [&](const Alias& known) { return known.key == key; });
    if (alias == aliases_.end()) continue;
    const auto field = static_cast<size_t>(alias->field);
    if (!layout.columns[field] || alias->rank < ranks[field]) {
      layout.columns[field] = column;
      ranks[field] = alias->rank;
      rivals[field].reset();
    } else if (alias->rank == ranks[field]) {
      rivals[field] = column;
    }
  }
  for (const Alias& alias : aliases_) {
    if (alias.rank == kChosenRank && !layout[alias.field]) return std::nullopt;
  }

  // A column called "size" often holds file bytes, so it comes last.
  const bool hasSides = layout[Field::Height] && layout[Field::Width];
  if (!hasSides) layout[Field::Height] = layout[Field::Width] = std::nullopt;
  if (hasSides || (hasRate_ && layout[Field::Seconds])) layout[Field::Length].reset();
  if (hasSides || layout[Field::Length]) layout[Field::Seconds].reset();
  if (hasSides || layout[Field::Length] || layout[Field::Seconds]) {
    layout[Field::Size].reset();
  } else if (!layout[Field::Size]) {
    return std::nullopt;
  }
  for (size_t field = 0; field < kFieldCount; ++field) {
    if (!layout.columns[field] || !rivals[field] || static_cast<Field>(field) == Field::Name) continue;
    layout.conflict = fmt::format("both {} and {} could be the {}; rename one, or choose with --columns {}=COLUMN",
                                  quote(names[*layout.columns[field]]), quote(names[*rivals[field]]),
                                  kFieldNames[field], kFieldNames[field]);
  }
  return layout;
}

std::string ColumnMatcher::expected() const {
  if (!chosen_.empty()) return fmt::format("the names of --columns {}; check their spelling", quote(chosen_));
  return "width and height, a length or a duration; name them so, or say which they are with --columns "
         "width=A,height=B or --columns length=A";
}

}  // namespace memplan
