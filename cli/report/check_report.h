#pragma once

#include "cli/gate/gate.h"
#include "cli/json_writer.h"

namespace memplan {

std::string describeCheck(const GateResult& result, bool colour);
/// Into an open object.
void writeCheck(JsonWriter& json, const GateResult& result);

}  // namespace memplan
