#pragma once

#include <cstdint>
#include <string>

/// What config.json says, under its names.
struct Config {
  int64_t vocab_size;
  int64_t n_positions;
  int64_t n_embd;
  int64_t n_layer;
  int64_t n_head;
  int64_t n_inner;
  double layer_norm_epsilon;
  double embd_pdrop;
  double attn_pdrop;
  double resid_pdrop;
};

/// Throws if the file describes a model that this one is not.
Config read_config(const std::string& folder);
