#include "cost_models/ort/ort_settings.h"

#include <gmock/gmock.h>

#include "core/error.h"

namespace memplan {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

std::string ortSettingError(const std::string& key, const std::string& value, const std::string& runtime = "ort-cuda") {
  try {
    parseOrtSettings({.kind = runtimeKindNamed(runtime), .settings = {{key, value}}});
  } catch (const BadInput& error) {
    return error.what();
  }
  return "accepted";
}

TEST(OrtSettings, DefaultsAreNoChange) {
  EXPECT_THAT(parseOrtSettings({.settings = {{"enable_mem_pattern", "True"},
                                             {"arena_extend_strategy", "0"},
                                             {"gpu_mem_limit", "18446744073709551615"}}})
                  .changed(),
              IsEmpty());
}

TEST(OrtSettings, WhatChangedReadsBackTheSame) {
  const Settings changed = parseOrtSettings({.settings = {{"max_mem", "2G"},
                                                          {"graph_optimization_level", "1"},
                                                          {"memory.enable_memory_arena_shrinkage", "cpu:0;gpu:0"}}})
                               .changed();
  EXPECT_THAT(changed,
              ElementsAre(Pair("graph_optimization_level", "ORT_ENABLE_BASIC"), Pair("gpu_mem_limit", "2147483648"),
                          Pair("memory.enable_memory_arena_shrinkage", "gpu:0")));
  EXPECT_EQ(parseOrtSettings({.settings = changed}).changed(), changed);
}

TEST(OrtSettings, TuningOverridesPatternsAndShrinkingButKeepsTheLimit) {
  const RuntimeOptions options{
      .settings = {{"gpu_mem_limit", "1024"}, {"memory.enable_memory_arena_shrinkage", "gpu:0"}}, .tuned = true};
  EXPECT_THAT(parseOrtSettings(options).changed(),
              ElementsAre(Pair("enable_mem_pattern", "0"), Pair("session.use_device_allocator_for_initializers", "1"),
                          Pair("arena_extend_strategy", "kSameAsRequested"), Pair("gpu_mem_limit", "1024")));
}

TEST(OrtSettings, ErrorsGiveTheRemedy) {
  EXPECT_THAT(ortSettingError("gpu_mem_limt", "1G"), HasSubstr("did you mean 'gpu_mem_limit'"));
  EXPECT_THAT(ortSettingError("use_device_allocator_for_initializers", "1"), HasSubstr("did you mean 'session.use_"));
  EXPECT_THAT(ortSettingError("gpu_mem_limit", "1G", "ort-cpu"), HasSubstr("only to --runtime ort-cuda"));
  EXPECT_THAT(ortSettingError("arena_extend_strategy", "2"), HasSubstr("kNextPowerOfTwo or kSameAsRequested"));
  EXPECT_THAT(ortSettingError("initial_chunk_size_bytes", "2G"), HasSubstr("under 2 GiB"));
  EXPECT_THAT(ortSettingError("enable_mem_pattern", "maybe"), HasSubstr("use 0 or 1"));
}

TEST(OrtSettings, ANewerVersionCountsAsTheNewestAndAnOlderMustNotBeNamed) {
  EXPECT_EQ(modelledOrtMinor(RuntimeVersion::parse("1.22")), 22);
  EXPECT_EQ(modelledOrtMinor(RuntimeVersion::parse("1.26.1")), 26);
  EXPECT_EQ(modelledOrtMinor(RuntimeVersion::parse("1.99")), kNewestOrtMinor);
  EXPECT_EQ(modelledOrtMinor(RuntimeVersion{1, 20, /*isInstalled=*/true}), kOldestOrtMinor);
  for (const char* version : {"1.21", "1.3"}) EXPECT_THROW(modelledOrtMinor(RuntimeVersion::parse(version)), BadInput);
  for (const char* version : {"1", "latest"}) EXPECT_FALSE(RuntimeVersion::parse(version));
}

TEST(OrtSettings, TheProvidersOwnOptionsAreKeptOrRefused) {
  const OrtSettings settings = parseOrtSettings({.settings = {{"use_tf32", "False"}, {"device_id", "1"}}});
  EXPECT_FALSE(settings.cudnn.tf32);
  EXPECT_THAT(settings.changed(), ElementsAre(Pair("use_tf32", "0"), Pair("device_id", "1")));
  EXPECT_EQ(parseOrtSettings({.settings = {{"arena.max_mem", "1G"}}}).arena.limit, kGiB);
  EXPECT_THROW(parseOrtSettings({.settings = {{"enable_cuda_graph", "1"}}}), Undecided);
}

}  // namespace
}  // namespace memplan
