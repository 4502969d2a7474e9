#include "saved_state.h"

namespace tenon::detail {

Tensor take_tensor(StateDict& unread, const std::string& key, IntArrayRef sizes) {
  TENON_CHECK(unread.contains(key) && unread.at(key).defined(), "'{}' is missing from the saved state", key);
  Tensor tensor = unread.at(key);
  TENON_CHECK(tensor.sizes() == sizes, "'{}' has shape {} in the saved state, but must have shape {}", key,
              tensor.sizes(), sizes);
  unread.erase(key);
  return tensor;
}

void check_all_read(const StateDict& unread) {
  TENON_CHECK(unread.empty(), "'{}' is unexpected in the saved state", unread.begin()->first);
}

}  // namespace tenon::detail
