#include "cost_models/ort/genai_buffers.h"

#include <fmt/core.h>

#include <bit>

#include "core/error.h"
#include "core/text.h"

namespace memplan {

int64_t GenAiBuffers::slackAt(const Point& point) const {
  // The cache's many tensors fill all regions but the last. Logits outgrow one region after another, until one holds
  // them all; the regions before it add up to as much again.
  const int64_t other = evaluate(otherBytes, point);
  return evaluate(cacheBytes, point) + 2 * static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(other))) - other;
}

GenAiBuffers handBuffersToGenAi(AllocationProgram& program, const GenAiJob& job) {
  constexpr int64_t kFloatBytes = 4;
  // Seven arrays of the sampler, a sort's two, and the last token's logits.
  constexpr int64_t kFloatsForEachWord = 10;
  Dims cache;
  Dims others;
  std::optional<Buffer> logits;
  for (Buffer& buffer : program.buffers) {
    if (buffer.kind != Buffer::Kind::Input && buffer.kind != Buffer::Kind::Output) continue;
    if (job.sharesCache && job.presents.contains(buffer.name)) buffer.bytes = 0;
    const bool isCache = job.pasts.contains(buffer.name) || job.presents.contains(buffer.name);
    buffer.kind = isCache ? Buffer::Kind::Cache : Buffer::Kind::Direct;
    (isCache ? cache : others).push_back(buffer.bytes);
    if (buffer.name == job.logits && !buffer.shape.empty()) logits = buffer;
  }
  if (!logits) throw BadInput(fmt::format("the model has no output {}, as its config says", quote(job.logits)));
  // Logits of 16 bits get a buffer of floats for the whole prompt, though only the last token's are converted.
  const Expr floats = product(logits->shape) * kFloatBytes;
  const Buffer own[] = {
      {floats == logits->bytes ? 0 : floats, Buffer::Kind::Direct, "(GenAI's logits as floats)", logits->shape},
      {logits->shape.front() * logits->shape.back() * kFloatBytes * kFloatsForEachWord, Buffer::Kind::Direct,
       "(GenAI's sampler)"}};
  program.beginStep("(GenAI's search)", "");
  for (const Buffer& buffer : own) {
    program.allocate(buffer);
    others.push_back(buffer.bytes);
  }
  return {sum(cache), sum(others)};
}

}  // namespace memplan
