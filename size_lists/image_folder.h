#pragma once

#include "size_lists/size_list.h"

namespace memplan {

/// Every image in the folder and below it, ordered by path. Hidden files are left out. A file that is named like an
/// image or starts like one, but has no readable size, goes to SizeList::skipped.
SizeList readImageFolder(const std::string& folder, const SizeListOptions& options);

}  // namespace memplan
