#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

namespace detail {
class ProfileScope;
}

/// While it lives, times every operator and backward step that this thread runs.
class Profiler {
 public:
  struct Row {
    std::string name;
    int64_t calls = 0;
    double self_seconds = 0;   ///< without the operators that it called
    double total_seconds = 0;  ///< with them
  };

  Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  /// One row for each operator so far, the largest self time first.
  std::vector<Row> rows() const;
  /// The rows as aligned text.
  std::string table() const;

 private:
  friend class detail::ProfileScope;

  std::vector<Row> rows_;
  detail::ProfileScope* innermost_ = nullptr;
  Profiler* previous_;
};

}  // namespace tenon
