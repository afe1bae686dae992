#pragma once

#include <cstddef>
#include <cstdint>

/// Every limit that makes memplan refuse or stop early. docs/limits.md lists them for users.
namespace memplan::limits {

constexpr size_t kRank = 64;
constexpr size_t kNodes = 2'000'000;  ///< After functions are inlined and loops unrolled.
constexpr int kNesting = 24;          ///< Subgraphs and function calls.
constexpr size_t kExprNodes = 2'000'000;
constexpr int kExprDepth = 1000;
constexpr size_t kRankCases = 256;  ///< Combinations of If branches that differ in rank.
constexpr int64_t kDimension = int64_t{1} << 40;
constexpr int64_t kBatch = int64_t{1} << 20;  ///< Where the search for the largest batch ends.
constexpr int64_t kBytes = int64_t{1} << 60;  ///< Of one tensor, and of a whole run.
constexpr size_t kRangePieces = 1'000'000;    ///< Separate intervals in one dimension's range.
constexpr int64_t kTabulatedRange = 4096;     ///< Wider ranges are simplified by rewrite rules alone.
constexpr size_t kTrackedElements = 1024;     ///< Larger tensors have a shape but no values.
constexpr size_t kProofBoxes = 200'000;
constexpr int kSolverMilliseconds = 10'000;
constexpr size_t kEvidenceBytes = size_t{1} << 31;  ///< A snapshot or a log, after gzip is undone.
constexpr size_t kSnapshotRecords = 8'000'000;
constexpr int64_t kSnapshotBlockBytes = int64_t{1} << 39;  ///< With the number of records, no sum can overflow.
constexpr size_t kSnapshotStreams = 1024;

}  // namespace memplan::limits
