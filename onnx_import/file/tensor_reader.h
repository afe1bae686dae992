#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "core/value.h"

namespace onnx {
class TensorProto;
class SparseTensorProto;
}  // namespace onnx

namespace memplan {

/// Reads the type and shape of a stored tensor, and the data of one that could steer a shape.
class TensorReader {
 public:
  /// External data is looked for beside `modelPath`; with an empty path it counts as absent.
  explicit TensorReader(std::filesystem::path modelPath) : modelPath_(std::move(modelPath)) {}

  std::shared_ptr<const Value> read(const onnx::TensorProto& tensor);
  /// Runtimes make it dense when they load it.
  static std::shared_ptr<const Value> read(const onnx::SparseTensorProto& tensor);

  /// Why the data of a value from `read` is unknown, though it could steer a shape; else empty.
  std::string whyUnread(const std::shared_ptr<const Value>& value) const;
  /// External files that were not opened, because they lie outside the model's folder.
  const std::set<std::string>& refusedLocations() const { return refused_; }
  const std::map<std::string, int64_t>& externalFiles() const { return externalFiles_; }

 private:
  /// Throws BadInput that says why they cannot be had.
  std::string externalBytes(const onnx::TensorProto& tensor, uint64_t length);
  bool staysInFolder(const std::filesystem::path& location) const;

  std::filesystem::path modelPath_;
  std::set<std::string> refused_;
  std::map<std::shared_ptr<const Value>, std::string> unread_;
  std::map<std::string, int64_t> externalFiles_;
};

/// A constant with these numbers: floats encoded, integers plain. It keeps as much of them as is worth tracking.
Value constantValue(DataType type, Dims shape, llvm::ArrayRef<Expr> numbers);

}  // namespace memplan
