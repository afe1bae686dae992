#pragma once

#include "measure/diagnose/diagnosis.h"

namespace memplan {

/// The cause of one logged failure, with its remedies. It sees no text, and claims only what the facts show.
Diagnosis judgeFailure(const LoggedFailure& failure, const DiagnosisHints& hints);

}  // namespace memplan
