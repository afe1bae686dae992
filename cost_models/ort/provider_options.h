#pragma once

#include "cost_models/ort/ort_settings.h"

/// The CUDA provider's options beside those of its arena. They are passed on to the session.
namespace memplan {

std::vector<std::string> providerOptionNames();
bool isProviderOption(std::string_view name);
/// For one of those. Throws BadInput for a bad value, and Undecided for one whose effect on memory is not modelled.
void setProviderOption(OrtSettings& settings, const std::string& name, std::string value);

}  // namespace memplan
