#include "job/trace.h"

namespace memplan {

TracedJob TracedJob::of(const RuntimeOptions& options) {
  const TorchJob& job = options.torch;
  return {.train = job.train,
          .precision = options.precision == DataType::Float16    ? "fp16"
                       : options.precision == DataType::BFloat16 ? "bf16"
                       : job.doublesAsFloats                     ? "fp32"
                                                                 : "",
          .autocast = job.autocast,
          .mathAttention = job.attention == TorchJob::Attention::Math,
          .checkpoints = job.checkpoints,
          .sparseEmbeddings = job.sparseEmbeddings,
          .frozen = job.frozen,
          .loraRank = job.loraRank,
          .quantization = job.quantization,
          .newTokens = job.newTokens,
          .staticCache = job.staticCache,
          .mostBoxes = job.mostBoxes};
}

void TracedJob::fillIn(RuntimeOptions& options) const {
  TorchJob& job = options.torch;
  const auto take = [&]<typename T>(T TorchJob::*field, const T& value) {
    if (job.*field == TorchJob().*field) job.*field = value;
  };
  if (!job.doublesAsFloats && precision.ends_with("16"))
    options.precision = precision == "fp16" ? DataType::Float16 : DataType::BFloat16;
  take(&TorchJob::doublesAsFloats, !precision.empty());
  take(&TorchJob::train, train);
  take(&TorchJob::autocast, autocast);
  take(&TorchJob::attention, mathAttention ? TorchJob::Attention::Math : TorchJob::Attention::AsWritten);
  take(&TorchJob::checkpoints, checkpoints);
  take(&TorchJob::sparseEmbeddings, sparseEmbeddings);
  take(&TorchJob::frozen, frozen);
  take(&TorchJob::loraRank, loraRank);
  take(&TorchJob::quantization, quantization);
  take(&TorchJob::newTokens, newTokens);
  take(&TorchJob::staticCache, staticCache);
  take(&TorchJob::mostBoxes, mostBoxes);
}

const Trace& TracedModel::traceOf(const RuntimeOptions& options, int capability) const {
  return source->traceOf(TracedJob::of(options), capability > 0 ? capability : kAmpere, scope);
}

}  // namespace memplan
