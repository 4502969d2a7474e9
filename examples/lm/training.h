#pragma once

#include "dataset.h"

/// The mean loss of all the labels, without gradients or dropout.
double mean_loss(tenon::lm::CausalLM& model, const std::vector<tenon::lm::Example>& examples,
                 const Flags& flags);

/// Trains the model's adapters, and reports the held-out loss before and after.
void fine_tune(tenon::lm::CausalLM& model, Dataset data, const Flags& flags);
