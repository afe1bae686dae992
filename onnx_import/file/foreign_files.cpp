#include "onnx_import/file/foreign_files.h"

#include <llvm/ADT/StringExtras.h>

#include "core/text.h"
#include "core/whole_text.h"

namespace memplan {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view description;
};

constexpr std::string_view kEngine =
    "is a TensorRT engine, not an ONNX model; use the .onnx file that it was built from";
constexpr std::string_view kPickle =
    "is a pickle, such as a PyTorch checkpoint; export the model with torch.onnx.export";
constexpr std::string_view kImage = "is an image, not an ONNX model; name the .onnx file";
constexpr std::string_view kCompressed = "is a compressed archive, not an ONNX model; unpack it first";

constexpr Signature kSignatures[] = {
    {0, "version https://git-lfs", "is a Git LFS pointer, not the model; run 'git lfs pull'"},
    {0, "/annex/objects/", "is a git-annex pointer, not the model; run 'git annex get'"},
    {4, "ORTM", "is in ONNX Runtime's .ort flatbuffer format; use the .onnx file that it was converted from"},
    {4, "TFL3", "is a TensorFlow Lite flatbuffer, not an ONNX model; convert it with tf2onnx"},
    {0, "GGUF", "is a GGUF file, not an ONNX model; use an ONNX export of the model"},
    {0, "ptrt", kEngine},
    {0, "ftrt", kEngine},
    {0, "\x80\x02", kPickle},
    {0, "\x80\x03", kPickle},
    {0, "\x80\x04", kPickle},
    {0, "\x80\x05", kPickle},
    {0, "\x89HDF", "is an HDF5 file, such as a Keras model; convert it with tf2onnx"},
    {0, "\x93NUMPY", "is a NumPy array, not an ONNX model; name the .onnx file"},
    {0, "\x89PNG", kImage},
    {0, "\xff\xd8\xff", kImage},
    {0, "\x1f\x8b", kCompressed},
    {0, "\x28\xb5\x2f\xfd", kCompressed},
    {0, "\xfd\x37zXZ", kCompressed},
    {0, "BZh", kCompressed},
    {257, "ustar\0"sv, "is a tar archive, not an ONNX model; unpack it first"},
};

bool hasAt(std::string_view head, size_t offset, std::string_view magic) {
  return head.size() > offset && head.substr(offset).starts_with(magic);
}

bool isText(std::string_view head) {
  return llvm::all_of(head, [](char c) { return static_cast<unsigned char>(c) >= ' ' || llvm::isSpace(c); });
}

}  // namespace

std::optional<std::string> describeForeignFile(std::string_view head) {
  if (head.empty()) return "is empty; export or download the model again";
  const std::string text = decodeText(head);
  for (const Signature& signature : kSignatures) {
    if (hasAt(head, signature.offset, signature.magic) || hasAt(text, signature.offset, signature.magic))
      return std::string(signature.description);
  }
  if (head.starts_with("PK\x03\x04")) {
    const bool torch = head.find(".pkl") != std::string_view::npos || head.find("/data/") != std::string_view::npos;
    return torch ? "is a PyTorch checkpoint, not an ONNX model; export the model with torch.onnx.export"
                 : "is a zip archive, such as a PyTorch or Keras checkpoint; unpack it, or export the model to ONNX";
  }
  if (hasAt(head, 4, "\0\0\0\0{"sv))
    return "is a safetensors file, which holds weights but no graph; export the model to ONNX";
  // Ultralytics puts a length and a JSON header before its engines.
  if (hasAt(head, 2, "\0\0{\""sv)) return std::string(kEngine);
  if (head.find_first_not_of('\0') == std::string_view::npos)
    return "starts with zeros; the download may be unfinished";
  if (!isText(text)) return std::nullopt;
  if (trim(text).starts_with('<')) return "is an HTML or XML page, not an ONNX model; download the raw file again";
  if (trim(text).starts_with('{')) return "is JSON, not an ONNX model; name the .onnx file";
  return "is text, not a binary ONNX model; name the .onnx file, or save it with onnx.save";
}

}  // namespace memplan
