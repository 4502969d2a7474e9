#pragma once

#include <doctest/doctest.h>
#include <tenon/tenon.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "core/src/dispatch/dispatch.h"
#include "ops/checks/comparison.h"
#include "samples.h"

namespace tenon::test {

using detail::builtin_samples;
using detail::difference;
using detail::in_reverse_order;
using detail::Sample;
using detail::values_of;
using detail::variable;
using detail::variable_of;
using detail::with_gaps;

/// Empty if `body` throws a tenon::Error whose message holds every one of `parts`.
std::string missing_error(const std::function<void()>& body, const std::vector<std::string>& parts);

/// Runs `body` once on each SIMD target that this CPU offers.
void on_each_simd_target(const std::function<void()>& body);

/// What `body` returns when every operator runs as its reference, and so owes nothing to the fast kernels.
template <class Body>
auto by_references(const Body& body) {
  const detail::ForceReference force;
  return body();
}

/// Compares `f` and its gradients in float32 and float64, on each target's kernels, with the references.
void check_against_float64(const std::function<Tensor(const std::vector<Tensor>&)>& f,
                           const std::vector<Tensor>& inputs);

template <class Optimizer>
using OptionsOf = decltype(std::declval<Optimizer>().param_groups()[0].options);

/// Sets the number of threads for a scope.
class ThreadCount {
 public:
  explicit ThreadCount(int count) { set_num_threads(count); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { set_num_threads(previous_); }

 private:
  int previous_ = get_num_threads();
};

/// A fresh folder that is removed with its contents.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

inline std::string fixture_path(const std::string& name) {
  return TENON_SOURCE_DIR "/tests/fixtures/" + name;
}

/// Those named `prefix/NAME`, as NAME. Fails if there are none, so that a loop over them checks something.
StateDict entries_under(const StateDict& fixture, const std::string& prefix);

/// The state, saved and loaded again.
StateDict through_file(const StateDict& state);

std::string read_file(const std::string& path);
void write_file(const std::string& path, const std::string& bytes);

/// Integers must be exact: a tolerance grows with the largest value, and would hide the small ones.
inline std::string difference_in_values(const Tensor& actual, const Tensor& expected) {
  return difference(actual, expected, actual.defined() && actual.is_floating_point() ? 1e-6 : 0);
}

inline void report(const std::string& fault, const std::string& file, int line) {
  INFO(file, ":", line, ": ", fault);
  CHECK(fault.empty());
}

}  // namespace tenon::test

#define CHECK_CLOSE(actual, expected, tolerance) \
  ::tenon::test::report(::tenon::test::difference(actual, expected, tolerance), __FILE__, __LINE__)
/// In shape and values; the dtypes may differ.
#define CHECK_SAME(actual, ...) CHECK_CLOSE(actual, (__VA_ARGS__), 0)
/// Against nested braces of numbers.
#define CHECK_VALUES(actual, ...)                                                                   \
  ::tenon::test::report(                                                                            \
      ::tenon::test::difference_in_values(actual, ::tenon::tensor(__VA_ARGS__, ::tenon::kFloat64)), \
      __FILE__, __LINE__)
#define CHECK_ERROR(expression, ...)                                                                         \
  ::tenon::test::report(::tenon::test::missing_error([&] { static_cast<void>(expression); }, {__VA_ARGS__}), \
                        __FILE__, __LINE__)
