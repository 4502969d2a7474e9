// Reading back the state of an optimizer, a scheduler or a loader. Each entry is taken out as it is read,
// so that what remains at the end is known to be unexpected.
#pragma once

#include "tenon/state_dict.h"

namespace tenon::detail {

/// Throws if the entry is missing or has another shape.
Tensor take_tensor(StateDict& unread, const std::string& key, IntArrayRef sizes);

template <class T>
T take_number(StateDict& unread, const std::string& key) {
  return take_tensor(unread, key, {}).item<T>();
}

void check_all_read(const StateDict& unread);

}  // namespace tenon::detail
