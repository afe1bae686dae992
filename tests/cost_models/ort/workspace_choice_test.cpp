#include "cost_models/ort/fit/workspace_choice.h"

#include <gmock/gmock.h>

namespace memplan {
namespace {

using testing::ElementsAre;

std::vector<int64_t> requestsUnder(WorkspaceChoice choice, std::vector<int64_t> envelopes) {
  std::minstd_rand random;
  choice.applyTo(envelopes, random);
  return envelopes;
}

TEST(WorkspaceChoice, TheLargestRiseAsHighAsTheirEnvelopesAllow) {
  EXPECT_THAT(requestsUnder({WorkspaceChoice::Shares::LargestRise}, {8000, 100, 7000, 6400}),
              ElementsAre(6202, 100, 6300, 6400));
}

TEST(WorkspaceChoice, ACutLeavesSmallerOnesAlone) {
  EXPECT_THAT(requestsUnder({.cut = {.from = 7000, .to = 4096}}, {8000, 6400, 7000}), ElementsAre(4096, 6400, 4096));
}

TEST(WorkspaceChoice, ARisingCutMakesEachTooLargeForThePlaceOfTheLast) {
  EXPECT_THAT(requestsUnder({.cut = {.from = 0, .to = 4096, .rises = true}}, {8000, 100, 7000, 6400}),
              ElementsAre(2112, 100, 2176, 2240));
}

}  // namespace
}  // namespace memplan
