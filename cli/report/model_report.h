#pragma once

#include "cli/json_writer.h"
#include "onnx_import/import.h"
#include "planner/validity.h"

/// What several reports say of a model: its inputs, its ranges and the shapes that it rejects.
namespace memplan {

/// What was taken for what: each input with its shape in terms of the dimensions.
std::string describeInputs(const Model& model);
/// "batch 1..12, height 450..1000", with the user's constraints.
std::string describeRange(const Model& model, const Domain& domain);
/// For each rule: what is accepted, the node, a failing example and the nearest shapes that work.
std::vector<std::string> describeSizeRules(const Domain& domain, const Validity& validity);
/// "node 'x' (Add) rejects batch=1,height=450: its inputs' sizes must match or be 1".
std::string describeRejection(const Domain& domain, const Requirement& cause, const Point& point);

void writeCoordinates(JsonWriter& json, const Domain& domain, const Point& point);
void writePoint(JsonWriter& json, std::string_view key, const Domain& domain, const Point& point);
/// "inputs", "assumptions" and "warnings".
void writeModelFacts(JsonWriter& json, const Model& model);
/// "valid", "constraints" and "rules".
void writeValidity(JsonWriter& json, const Model& model, const Validity& validity);

}  // namespace memplan
