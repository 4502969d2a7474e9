// The table of overloads. Each line calls the public API with LibTorch's argument types, once for each
// number of arguments that its defaults allow, so a missing or misordered overload does not compile or pass.
#pragma once

#include <tenon/ops.h>

#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "arguments.h"

namespace tenon::cases {

using Outputs = std::vector<Tensor>;

/// One way to spell one overload with one number of arguments.
struct Entry {
  std::string spelling;
  size_t arity;
  std::function<Outputs(const Argument*)> call;
};

/// The entries by ATen's name for their overload. A case runs through all that take its number of arguments.
using Table = std::multimap<std::string, Entry>;

Table make_table();
void add_composed(Table& table);
void add_creation(Table& table);
void add_pointwise(Table& table);
void add_reductions(Table& table);
void add_shapes(Table& table);
void add_layers(Table& table);
void add_spatial(Table& table);
void add_shorthands(Table& table);
void add_linalg(Table& table);
void add_recipes(Table& table);

// The parameter types, short enough for one line an overload.
using T = Tensor;
using S = Scalar;
using Int = int64_t;
using Ints = IntArrayRef;
using Text = std::string_view;
template <class Value>
using Maybe = std::optional<Value>;

/// Marks a parameter that has a default.
template <class Value>
struct Default;

template <class Value>
struct Parameter {
  using Type = Value;
  static constexpr size_t kRequired = 1;
};
template <class Value>
struct Parameter<Default<Value>> {
  using Type = Value;
  static constexpr size_t kRequired = 0;
};

Outputs outputs_of(const Tensor& result);
Outputs outputs_of(bool result);
Outputs outputs_of(Outputs results);
Outputs outputs_of(const std::tuple<Tensor, Tensor>& results);
/// Without those that are undefined.
Outputs outputs_of(const std::tuple<Tensor, Tensor, Tensor>& results);

void add_entry(Table& table, const char* key, const char* spelling, size_t arity,
               Outputs (*call)(const Argument*));

template <class Call, class Types, class Positions>
struct Caller;
template <class Call, class Types, size_t... kPositions>
struct Caller<Call, Types, std::index_sequence<kPositions...>> {
  static Outputs call(const Argument* arguments) {
    return outputs_of(Call()(read<std::tuple_element_t<kPositions, Types>>(arguments[kPositions])...));
  }
};

template <class Call, class Types, size_t kLeast, size_t... kMore>
void add_arities(Table& table, const char* key, const char* spelling,
                 std::index_sequence<kMore...> /*more*/) {
  (add_entry(table, key, spelling, kLeast + kMore,
             Caller<Call, Types, std::make_index_sequence<kLeast + kMore>>::call),
   ...);
}

template <class... Parameters, class Call>
void add_overload(Table& table, const char* key, const char* spelling, Call /*call*/) {
  constexpr size_t kLeast = (Parameter<Parameters>::kRequired + ...);
  add_arities<Call, std::tuple<typename Parameter<Parameters>::Type...>, kLeast>(
      table, key, spelling, std::make_index_sequence<sizeof...(Parameters) - kLeast + 1>());
}

}  // namespace tenon::cases

/// In `expression`, `x` is the first argument and `rest` the pack of the others.
#define CALL(key, expression, ...)                   \
  add_overload<__VA_ARGS__>(table, key, #expression, \
                            [](auto&& x, [[maybe_unused]] auto&&... rest) { return expression; })
/// The same with the first two named, as `x` and `y`.
#define CALL2(key, expression, ...)                  \
  add_overload<__VA_ARGS__>(table, key, #expression, \
                            [](auto&& x, auto&& y, [[maybe_unused]] auto&&... rest) { return expression; })

#define FUNCTION(name, overload, ...) CALL(#name overload, tenon::name(x, rest...), __VA_ARGS__)
#define METHOD(name, overload, ...) CALL(#name overload, x.name(rest...), __VA_ARGS__)
/// Function and method.
#define TWO_FORMS(name, overload, ...) \
  (FUNCTION(name, overload, __VA_ARGS__), METHOD(name, overload, __VA_ARGS__))
/// Those, and the method in place.
#define THREE_FORMS(name, overload, ...) \
  (TWO_FORMS(name, overload, __VA_ARGS__), METHOD(name##_, overload, __VA_ARGS__))
/// Those, and the function in place.
#define FOUR_FORMS(name, overload, ...) \
  (TWO_FORMS(name, overload, __VA_ARGS__), TWO_FORMS(name##_, overload, __VA_ARGS__))
