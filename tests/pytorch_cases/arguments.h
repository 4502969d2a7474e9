// A case's arguments, built from its JSON and read as the C++ types that an overload takes.
#pragma once

#include <tenon/tensor.h>

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <vector>

namespace tenon::cases {

using Json = nlohmann::json;

struct Argument {
  const Json* json;
  /// The tensor that it is, or those that it lists.
  std::vector<Tensor> tensors;
  /// What an ArrayRef read from it points at.
  mutable std::vector<int64_t> integers = {};
  mutable std::vector<double> reals = {};
};

/// The arguments of one call, freshly built.
struct Arguments {
  /// `call` is the overload's name, then the arguments. In place, the first must be no leaf.
  Arguments(const Json& call, bool in_place);

  std::vector<Argument> items;
  /// For each tensor among them: its description, itself, and all of its memory.
  std::vector<const Json*> specs;
  std::vector<Tensor> tensors;
  std::vector<Tensor> storages;
  /// For each that requires grad, the tensor to differentiate by.
  std::vector<Tensor> leaves;

 private:
  Tensor build(const Json& spec, bool written);
};

/// Where the tensors among the arguments go: TENON_CASES_DEVICE, or the CPU.
Device device_under_test();

Dtype dtype_from(const Json& name);
double real_from(const Json& number);
/// A vector of the listed values.
Tensor tensor_from(const Json& values, Dtype dtype);

bool is_absent(const Argument& argument);
/// Defined in arguments.cpp for each type in use.
template <class Value>
Value read_present(const Argument& argument);

template <class Value>
Value read(const Argument& argument) {
  if constexpr (requires(Value optional) { optional.emplace(*optional); }) {
    return is_absent(argument) ? Value() : Value(read_present<typename Value::value_type>(argument));
  } else {
    return read_present<Value>(argument);
  }
}

}  // namespace tenon::cases
