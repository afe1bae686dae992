#pragma once

#include <string>

namespace memplan {

/// What to give to dlopen for the user's ONNX Runtime. `given` is --ort-library: the file, or the folder of a release
/// or of a Python package. Without it, the package of the Python at hand, else the name that the loader looks for.
/// Throws BadInput where `given` holds no library.
std::string findOrtLibrary(const std::string& given);

/// pip puts the CUDA libraries beside the package, where the loader does not look. Opens those that it cannot find.
void preloadCudaLibrariesBeside(const std::string& ortLibrary);

}  // namespace memplan
