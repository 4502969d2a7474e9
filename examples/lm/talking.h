#pragma once

#include "flags.h"

/// Answers or continues --prompt. Without that flag, it does so for each line of standard input.
void talk(const tenon::lm::CausalLM& model, const tenon::lm::Tokenizer& tokenizer, const Flags& flags);
