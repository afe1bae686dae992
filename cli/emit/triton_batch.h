#pragma once

#include "cli/emit/deployment.h"

namespace memplan {

/// Takes the server's pools off the budget, and plans for its ONNX Runtime unless a version was named.
void adaptToTriton(Job& job);

/// `profile` with the batch that holds in Triton, judged as `check` judges the config: at the declared dims, and beside
/// the server's input buffers. Throws BadInput where that is none, or not the one given.
Profile servedProfile(const Deployment& deployment, const Profile& profile, bool formsBatches);

}  // namespace memplan
