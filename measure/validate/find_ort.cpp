#include "measure/validate/find_ort.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <glob.h>

#include <array>
#include <climits>
#include <cstdio>
#include <vector>

#include "core/error.h"
#include "core/text.h"

namespace memplan {
namespace {

/// Finds the package without importing it, and leaves the working folder out of the search.
constexpr const char* kAskPython =
    "python3 -c 'import sys; sys.path = [p for p in sys.path if p]; import importlib.util as u; "
    "print(u.find_spec(\"onnxruntime\").submodule_search_locations[0], end=\"\")' 2>/dev/null </dev/null";

/// Those that others need come first.
constexpr const char* kCudaLibraries[] = {"cudart", "nvJitLink", "nvrtc", "cublasLt",
                                          "cublas", "curand",    "cufft", "cudnn"};

/// `folder` is taken literally, and `pattern` as the shell takes it.
std::vector<std::string> filesMatching(std::string_view folder, std::string_view pattern) {
  std::string whole;
  for (const char c : folder) {
    if (c == '*' || c == '?' || c == '[' || c == '\\') whole += '\\';
    whole += c;
  }
  whole += pattern;
  glob_t found = {};
  std::vector<std::string> paths;
  if (glob(whole.c_str(), GLOB_MARK, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

std::string ortLibraryIn(std::string_view folder) {
  for (const char* below : {"", "/capi", "/lib", "/onnxruntime/capi"}) {
    const std::vector<std::string> paths = filesMatching(folder, fmt::format("{}/libonnxruntime.so*", below));
    if (!paths.empty()) return paths.front();
  }
  return "";
}

std::string ortLibraryOfPython() {
  std::FILE* output = popen(kAskPython, "r");
  if (output == nullptr) return "";
  std::array<char, 4096> folder = {};
  const size_t length = std::fread(folder.data(), 1, folder.size(), output);
  return pclose(output) == 0 && length > 0 ? ortLibraryIn({folder.data(), length}) : "";
}

/// Installed by pip, memplan lies in the same site-packages, whether or not that environment is active.
std::string ortLibraryBesideProgram() {
  std::array<char, PATH_MAX> program = {};
  if (realpath("/proc/self/exe", program.data()) == nullptr) return "";
  const std::string_view path = program.data();
  const size_t end = path.rfind("-packages/");
  return end == std::string_view::npos ? "" : ortLibraryIn(fmt::format("{}-packages", path.substr(0, end)));
}

}  // namespace

std::string findOrtLibrary(const std::string& given) {
  if (given.empty()) {
    for (const auto search : {ortLibraryBesideProgram, ortLibraryOfPython})
      if (std::string path = search(); !path.empty()) return path;
    return "libonnxruntime.so.1";
  }
  // Without a slash, dlopen would search the system's folders.
  const std::vector<std::string> paths = filesMatching(given.find('/') == std::string::npos ? "./" + given : given, "");
  if (paths.empty())
    throw BadInput(fmt::format("--ort-library: {} does not exist; give the path of libonnxruntime.so", quote(given)));
  std::string path = paths.front().ends_with('/') ? ortLibraryIn(given) : paths.front();
  if (path.empty())
    throw BadInput(fmt::format("--ort-library: {} holds no libonnxruntime.so; give that file's path", quote(given)));
  return path;
}

void preloadCudaLibrariesBeside(const std::string& ortLibrary) {
  const size_t end = ortLibrary.rfind("onnxruntime/capi/");
  if (end == std::string::npos) return;
  for (const char* name : kCudaLibraries) {
    for (const std::string& path :
         filesMatching(ortLibrary.substr(0, end), fmt::format("nvidia/*/lib/lib{}.so.*", name))) {
      const std::string soname = path.substr(path.rfind('/') + 1);
      if (dlopen(soname.c_str(), RTLD_LAZY) == nullptr) dlopen(path.c_str(), RTLD_LAZY);
    }
  }
}

}  // namespace memplan
