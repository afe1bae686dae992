#include <llvm/ADT/STLExtras.h>

#include "cost_models/torch/eager/eager_graph.h"

namespace memplan::eager {
namespace {

bool isOneOf(const Kernel* kernel, std::initializer_list<std::string_view> ops) {
  return kernel != nullptr && llvm::is_contained(ops, kernel->op);
}

class KernelRestorer {
 public:
  explicit KernelRestorer(EagerGraph& graph)
      : graph_(graph), producers_(graph.tensors.size()), readers_(graph.tensors.size()) {
    for (Kernel& kernel : graph.kernels) {
      for (const TensorId id : kernel.inputs)
        if (!llvm::is_contained(readers_[id], &kernel)) readers_[id].push_back(&kernel);
      for (const TensorId id : kernel.outputs) producers_[id] = &kernel;
    }
    for (const TensorId id : graph.outputs) readers_[id].push_back(nullptr);
  }

  void run(bool fusedAttention) {
    for (Kernel& kernel : graph_.kernels) {
      if (kernel.inputs.empty()) continue;
      if (kernel.op == "MatMul") joinLinear(kernel);
      if (isOneOf(&kernel, {"Erf", "Sigmoid", "HardSigmoid", "Softplus"})) joinActivation(kernel);
      if (kernel.op == "Softmax") joinAttention(kernel, fusedAttention);
    }
    std::vector<Kernel> kept;
    for (Kernel& kernel : graph_.kernels) {
      if (kernel.op.empty()) continue;
      kept.push_back(std::move(kernel));
      if (hasFoldedNorm(kept.back())) unfoldNorm(kept);
    }
    graph_.kernels = std::move(kept);
  }

 private:
  bool isWeight(TensorId id) const { return graph_.tensors[id].isWeight; }
  Kernel* onlyReader(const Kernel& kernel) const {
    const auto& readers = readers_[kernel.outputs[0]];
    return readers.size() == 1 ? readers[0] : nullptr;
  }

  /// The last of `parts` does the work of all.
  static void replace(const std::vector<Kernel*>& parts, std::string op, std::vector<TensorId> inputs) {
    for (Kernel* part : parts) part->op.clear();
    parts.back()->op = std::move(op);
    parts.back()->inputs = std::move(inputs);
  }

  void joinLinear(Kernel& product) {
    Kernel* add = onlyReader(product);
    if (product.inputs.size() != 2 || !isWeight(product.inputs[1]) || !isOneOf(add, {"Add"}) || add->inputs.size() != 2)
      return;
    const TensorId bias = add->inputs[add->inputs[0] == product.outputs[0] ? 1 : 0];
    if (isWeight(bias)) replace({&product, add}, "Linear", {product.inputs[0], product.inputs[1], bias});
  }

  /// GELU, SiLU, Mish and hard swish: x times a function of x, with numbers in between.
  void joinActivation(Kernel& core) {
    const auto isWithNumber = [](const Kernel* k) {
      return isOneOf(k, {"Add", "Mul", "Div", "Tanh"}) && k->inputs.size() == 1;
    };
    std::vector<Kernel*> parts = {&core};
    const auto skipScaling = [&](TensorId id) {
      Kernel* scaling = producers_[id];
      if (core.op != "Erf" || !isWithNumber(scaling) || scaling->op == "Add" || onlyReader(*scaling) == nullptr)
        return id;
      parts.insert(parts.begin(), scaling);
      return scaling->inputs[0];
    };
    const TensorId x = skipScaling(core.inputs[0]);
    while (isWithNumber(onlyReader(*parts.back()))) parts.push_back(onlyReader(*parts.back()));
    Kernel* product = onlyReader(*parts.back());
    if (!isOneOf(product, {"Mul"}) || product->inputs.size() != 2) return;
    const TensorId other = product->inputs[product->inputs[0] == parts.back()->outputs[0] ? 1 : 0];
    if (other != x && skipScaling(other) != x) return;
    parts.push_back(product);
    if (core.op == "Erf" && isWithNumber(onlyReader(*product))) parts.push_back(onlyReader(*product));
    replace(parts, "Activation", {x});
  }

  /// The product that the scores come from, through scaling and masking. Fills `parts` and the masks on the way.
  Kernel* findScores(const Kernel& reader, std::vector<Kernel*>& parts, std::vector<TensorId>& masks) const {
    constexpr size_t kLongestChain = 10;
    for (const TensorId id : reader.inputs) {
      Kernel* source = producers_[id];
      if (source == nullptr || onlyReader(*source) == nullptr || parts.size() > kLongestChain) continue;
      parts.push_back(source);
      const bool isProduct = source->op == "MatMul" && source->inputs.size() == 2 && !isWeight(source->inputs[1]);
      const bool passesOn = isOneOf(source, {"Add", "Mul", "Div", "Where", "Cast", "Reshape"});
      Kernel* product = isProduct ? source : passesOn ? findScores(*source, parts, masks) : nullptr;
      if (product != nullptr) {
        llvm::copy_if(reader.inputs, std::back_inserter(masks), [&](TensorId other) { return other != id; });
        return product;
      }
      parts.pop_back();
    }
    return nullptr;
  }

  void joinAttention(Kernel& softmax, bool fused) {
    std::vector<Kernel*> parts = {&softmax};
    std::vector<TensorId> masks;
    Kernel* scores = findScores(softmax, parts, masks);
    if (scores == nullptr) return;
    Kernel* last = &softmax;
    // The exporter guards the softmax of scaled_dot_product_attention against NaN.
    if (const auto& readers = readers_[softmax.outputs[0]];
        readers.size() == 2 && isOneOf(readers[0], {"IsNaN"}) && isOneOf(readers[1], {"Where"})) {
      replace({&softmax, readers[0], readers[1]}, "Softmax", softmax.inputs);
      parts[0] = last = readers[1];
    }
    while (isOneOf(onlyReader(*last), {"Cast", "Dropout", "Reshape"})) parts.push_back(last = onlyReader(*last));
    Kernel* mix = onlyReader(*last);
    if (!isOneOf(mix, {"MatMul"}) || mix->inputs.size() != 2 || mix->inputs[0] != last->outputs[0]) return;
    graph_.hasAttention = scores->keepsOperands = mix->keepsOperands = true;
    if (!fused) return;
    std::vector<TensorId> operands = {scores->inputs[0], scores->inputs[1], mix->inputs[1]};
    for (TensorId& operand : llvm::MutableArrayRef<TensorId>(operands).take_front(2)) {
      Kernel* scaling = producers_[operand];
      if (!isOneOf(scaling, {"Mul"}) || scaling->inputs.size() != 1 || onlyReader(*scaling) == nullptr) continue;
      parts.push_back(scaling);
      operand = scaling->inputs[0];
    }
    llvm::append_range(operands, masks);
    parts.push_back(mix);
    replace(parts, "FusedAttention", std::move(operands));
  }

  /// Exporters fold a batch norm into the convolution before it, and make up a name for the new bias.
  bool hasFoldedNorm(const Kernel& kernel) const {
    if (kernel.op != "Conv" || kernel.inputs.size() != 3) return false;
    const EagerTensor& bias = graph_.tensors[kernel.inputs[2]];
    return bias.isWeight && bias.hasMadeUpName;
  }

  void unfoldNorm(std::vector<Kernel>& kernels) {
    Kernel norm = kernels.back();
    norm.op = "BatchNormalization";
    if (!norm.scope.empty()) norm.scope.back() += " norm";
    norm.inputs = {static_cast<TensorId>(graph_.tensors.size()), kernels.back().inputs[2]};
    graph_.tensors.push_back(graph_.tensors[norm.outputs[0]]);
    graph_.tensors.back().name += " before its batch norm";
    kernels.back().outputs = {norm.inputs[0]};
    kernels.back().inputs.pop_back();
    kernels.push_back(std::move(norm));
  }

  EagerGraph& graph_;
  std::vector<Kernel*> producers_;
  std::vector<llvm::SmallVector<Kernel*, 2>> readers_;  ///< Null for the model's caller.
};

}  // namespace

void restoreKernels(EagerGraph& graph, bool fusedAttention) { KernelRestorer(graph).run(fusedAttention); }

}  // namespace memplan::eager
