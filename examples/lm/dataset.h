#pragma once

#include "flags.h"

struct Dataset {
  /// The lines of a JSON-lines file, or the consecutive windows of a plain text.
  std::vector<tenon::lm::Example> examples;
  bool is_plain_text;
};

/// Reads a whole file, and throws at its first bad line, with that line's number.
Dataset read_dataset(const std::string& path, const tenon::lm::Tokenizer& tokenizer,
                     const tenon::lm::Config& config, const Flags& flags);

/// The number of labels that count.
int64_t targets_in(const std::vector<tenon::lm::Example>& examples);
