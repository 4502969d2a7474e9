#pragma once

#include "settings.h"
#include "tenon/lm/config.h"

namespace tenon::lm {

/// Sets the rotary embedding's frequencies and factor, from either the old or the new keys of config.json.
void read_rope(Settings& file, double default_theta, Config& config);

}  // namespace tenon::lm
