#pragma once

#include "cost_models/ideal/schedule.h"

namespace memplan {

/// Turns each convolution or matrix product, with the normalisation, bias, residual sum and activation that follow
/// it, into one node. The tensors in between no longer have a producer.
void fuseEngineLayers(Graph& graph);

/// Shape arithmetic stays on the host, and a reshape between two layers is a view.
StorageMap engineStorage(const Graph& graph);

}  // namespace memplan
