#include "measure/validate/ort_api.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Regex.h>

#include <algorithm>
#include <cstdlib>

#include "core/error.h"
#include "core/text.h"
#include "cost_models/ort/ort_settings.h"

namespace memplan {
namespace {

struct OrtApiBase {
  void* const* (*getApi)(uint32_t version);
  const char* (*getVersionString)();
};

constexpr std::string_view kOutOfMemoryTexts[] = {
    "Failed to allocate memory", "is smaller than requested bytes", "out of memory", "bad_alloc", "ALLOC_FAILED",
    "ALLOCATION_FAILED"};

[[noreturn]] void cannotOpenOrt(const std::string& library, std::string_view cause) {
  if (library.find('/') == std::string::npos && cause.starts_with(library))
    throw BadInput("ONNX Runtime was not found (pip install onnxruntime-gpu or onnxruntime, or give --ort-library)");
  // Conda's builds need Conda's own C++ library, and this process has loaded the system's by now.
  const bool needsNewerCxx = cause.find("libstdc++") != std::string_view::npos;
  throw BadInput(fmt::format("{} cannot be opened ({}); {}", quote(library), printable(cause),
                             needsNewerCxx ? "set LD_PRELOAD to the libstdc++.so.6 that came with it"
                                           : "give the libonnxruntime.so to use with --ort-library"));
}

}  // namespace

bool OrtFailure::isOutOfMemory() const {
  const std::string_view message = what();
  return std::any_of(std::begin(kOutOfMemoryTexts), std::end(kOutOfMemoryTexts),
                     [&](std::string_view text) { return message.find(text) != std::string_view::npos; });
}

std::string OrtFailure::summary() const {
  std::string text = what();
  std::replace(text.begin(), text.end(), '\n', ' ');
  // "/src/arena.cc:358 void* onnxruntime::Arena::Allocate(size_t) const [with T = int] "
  const llvm::Regex location(R"([^ ]+\.(cc|cu|h):[0-9]+ [^(]*\([^)]*\)( const)?( \[with [^]]*\])? )");
  while (location.match(text)) text = location.sub("", text);
  const llvm::Regex node("^Non-zero status code returned while running ([^ ]+) node. Name:('.*') Status Message: ");
  return printable(trim(node.sub(R"(\1 node \2: )", text)));
}

OrtApi::OrtApi(const std::string& library) {
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  if (handle == nullptr) cannotOpenOrt(library, dlerror());
  const auto getBase = reinterpret_cast<const OrtApiBase* (*)()>(dlsym(handle, "OrtGetApiBase"));
  if (getBase == nullptr) cannotOpenOrt(library, "it is not ONNX Runtime");
  version_ = getBase()->getVersionString();
  if (version_.starts_with("1.")) minorVersion_ = static_cast<int>(std::strtol(version_.c_str() + 2, nullptr, 10));
  if (minorVersion_ >= kOldestOrtMinor) table_ = getBase()->getApi(minorVersion_);
  if (table_ == nullptr)
    throw BadInput(fmt::format("{} is ONNX Runtime {}; validate needs 1.{} or a later 1.x", quote(library),
                               printable(version_), kOldestOrtMinor));
}

bool OrtApi::hasCudaProvider() const {
  char** names = nullptr;
  int count = 0;
  call(OrtCall::GetAvailableProviders, &names, &count);
  return std::any_of(names, names + count, [](std::string_view name) { return name == "CUDAExecutionProvider"; });
}

void OrtApi::check(void* status) const {
  if (status == nullptr) return;
  const std::string message = invoke<const char*>(OrtCall::GetErrorMessage, status);
  invoke<void>(OrtCall::ReleaseStatus, status);
  throw OrtFailure(message);
}

}  // namespace memplan
