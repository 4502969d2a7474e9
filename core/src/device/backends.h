#pragma once

#include "tenon/backend.h"

namespace tenon::detail {

Backend& cpu_backend();
Backend& meta_backend();

}  // namespace tenon::detail
