#include "measure/validate/child_process.h"

#include <gmock/gmock.h>

#include <csignal>

#include "core/error.h"
#include "measure/validate/trial.h"

namespace memplan {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;
using testing::ThrowsMessage;

TEST(ChildProcess, MessagesArriveInOrderAndMemoryIsNotShared) {
  int changed = 0;
  std::vector<int> received;
  const auto work = [&](const auto& send) {
    for (changed = 1; changed <= 3; ++changed) send(changed);
  };
  EXPECT_EQ(runInChild<int>(work, [&](int number) { received.push_back(number); }), std::nullopt);
  EXPECT_THAT(received, ElementsAre(1, 2, 3));
  EXPECT_EQ(changed, 0);
}

TEST(ChildProcess, AnEarlyEndIsAResultEvenWithStatusZero) {
  EXPECT_THAT(runInChild<int>([](const auto&) { std::_Exit(0); }, [](int) {}), Optional(HasSubstr("status 0")));
}

TEST(ChildProcess, ErrorsKeepTheirKind) {
  EXPECT_THAT([] { runInChild<int>([](const auto&) { throw BadInput("no file"); }, [](int) {}); },
              ThrowsMessage<BadInput>("no file"));
  EXPECT_THAT([] { runInChild<int>([](const auto&) { throw Undecided("no bound"); }, [](int) {}); },
              ThrowsMessage<Undecided>("no bound"));
}

TEST(ChildProcess, ACrashBecomesTheReadingOfItsRun) {
  std::vector<size_t> started;
  const auto work = [](const auto& send) {
    send({.allocatorBytes = 1});
    send({.allocatorBytes = 2});
    std::raise(SIGKILL);
  };
  const Trial trial = collectReadings(5, work, [&](size_t run) { started.push_back(run); });
  EXPECT_THAT(started, ElementsAre(0, 1));
  ASSERT_EQ(trial.readings.size(), 3U);
  EXPECT_EQ(trial.readings.back().result, Reading::Result::Crashed);
  EXPECT_THAT(trial.readings.back().error.str(), HasSubstr("signal 9"));
}

TEST(OrtFailure, IsClassifiedAndShortened) {
  const OrtFailure full(
      "Non-zero status code returned while running Conv node. Name:'c' Status Message: /src/core/bfc_arena.cc:358 "
      "void* "
      "onnxruntime::BFCArena::AllocateRawInternal(size_t, bool, onnxruntime::Stream*) Failed to allocate memory for "
      "requested buffer of size 512\n");
  EXPECT_TRUE(full.isOutOfMemory());
  EXPECT_EQ(full.summary(), "Conv node 'c': Failed to allocate memory for requested buffer of size 512");
  EXPECT_FALSE(OrtFailure("indices element out of data bounds").isOutOfMemory());
}

}  // namespace
}  // namespace memplan
