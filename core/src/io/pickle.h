// Python's pickle format, read as data. Where Python would import a name or call it, this only records the
// name and the arguments, so nothing that a file says is ever executed.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "byte_source.h"

namespace tenon::detail {

/// Objects may be shared, and may hold themselves.
struct PickleObject {
  enum class Kind : uint8_t {
    None,
    Bool,      ///< `integer`
    Int,       ///< `integer`
    LargeInt,  ///< one beyond int64, with its decimal digits in `text`
    Float,     ///< `real`
    Text,      ///< `text`
    Bytes,     ///< `text`
    Sequence,  ///< a tuple, list or set of `items`
    Dict,      ///< `items` are a key, its value, the next key, and so on
    Name,      ///< `text` is a name in a module, such as "torch.float32"
    Call,      ///< of `callee` with `arguments`; the result was then given `items`, as a Dict is, and `state`
    External,  ///< something outside the pickle, which `arguments` describe
  };

  Kind kind;
  int64_t integer = 0;
  double real = 0;
  std::string text = {};
  std::vector<const PickleObject*> items = {};
  const PickleObject* callee = nullptr;
  const PickleObject* arguments = nullptr;
  const PickleObject* state = nullptr;
};

/// Whether a file that starts with these bytes is a pickle of protocol 2 to 5.
inline bool is_pickle(std::string_view start) {
  return start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
}

class Pickle {
 public:
  /// Reads one pickle, and leaves `reader` just after it. `check_name` throws for a Name that it refuses.
  Pickle(BufferedReader& reader, void (*check_name)(const std::string& name));
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleObject& root() const { return *root_; }
  const std::deque<PickleObject>& objects() const { return objects_; }
  int64_t size_bytes() const { return size_bytes_; }

 private:
  std::deque<PickleObject> objects_;
  const PickleObject* root_;
  int64_t size_bytes_;
};

}  // namespace tenon::detail
