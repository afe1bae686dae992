#include "measure/diagnose/diagnosis.h"

#include <fmt/core.h>
#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/ConvertUTF.h>
#include <unistd.h>
#include <zlib.h>

#include <cstring>
#include <memory>

#include "core/error.h"
#include "core/limits.h"
#include "core/text.h"

namespace memplan {

std::string_view nameOf(Cause cause) {
  constexpr std::string_view kNames[] = {"none", "cache", "fragmentation", "large_tensor", "retained", "loader"};
  return kNames[static_cast<size_t>(cause)];
}

std::string readEvidence(const std::string& path) {
  constexpr unsigned kPiece = 1 << 20;
  const auto refuse = [&](std::string_view why) { return BadInput(fmt::format("{} {}", quote(path), why)); };
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(
      path == "-" ? gzdopen(::dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rb"), gzclose);
  if (!file) throw refuse(fmt::format("cannot be opened: {}; check the path", std::strerror(errno)));
  std::string content;
  for (int count = kPiece; count == kPiece;) {
    if (content.size() >= limits::kEvidenceBytes)
      throw refuse("is over 2 GiB; record fewer entries, or pass the end of the log");
    content.resize(content.size() + kPiece);
    count = gzread(file.get(), content.data() + content.size() - kPiece, kPiece);
    int code = Z_OK;
    gzerror(file.get(), &code);
    if (code == Z_ERRNO) throw refuse(fmt::format("cannot be read: {}", std::strerror(errno)));
    if (count < 0 || code != Z_OK) throw refuse("is a cut or damaged gzip file; copy it again");
    content.resize(content.size() - kPiece + count);
  }
  return content;
}

Diagnosis diagnose(std::string_view content, const DiagnosisHints& hints) {
  if (trim(content).empty()) throw BadInput("is empty; give a memory snapshot, an error message or a watch log");
  if (content.starts_with('\x80')) return diagnoseSnapshot(content, hints);
  if (content.starts_with("PK\x03\x04"))
    throw BadInput(
        "is a zip file, such as a checkpoint of torch.save; write a snapshot with torch.cuda.memory._dump_snapshot");
  // PowerShell saves text as UTF-16.
  const llvm::ArrayRef<char> bytes(content.data(), content.size() / 2 * 2);
  std::string converted;
  if (llvm::hasUTF16ByteOrderMark(bytes) && llvm::convertUTF16ToUTF8String(bytes, converted)) content = converted;
  if (auto found = diagnoseWatchLog(content, hints)) return std::move(*found);
  if (auto found = diagnoseMessage(content, hints)) return std::move(*found);
  throw BadInput("is no memory snapshot or watch log, and holds no out-of-memory message or memory_summary()");
}

Diagnosis diagnoseLoader(const LoaderFacts& facts) {
  Diagnosis diagnosis{.source = "stated times", .loader = forecastLoader(facts)};
  const LoaderForecast& forecast = *diagnosis.loader;
  diagnosis.findings.push_back(
      {forecast.isBottleneck() ? Cause::Loader : Cause::None,
       fmt::format("the GPU waits for data {:.0f}% of the time: a batch takes {:.3g} s to load and {:.3g} s to compute",
                   100 * forecast.idleShare, *facts.loadSeconds, *facts.stepSeconds)});
  return diagnosis;
}

}  // namespace memplan
