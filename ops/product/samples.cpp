#include "sample_makers.h"

namespace tenon::detail {

void add_product_samples(SampleTable& table) {
  add(table, {"mm", "matmul"},
      {{x({3, 5}), x({5, 4})},
       {x({1, 2}), x({2, 1})},
       {x({3, 0}), x({0, 2})},
       {x({0, 2}), x({2, 2})},
       {integers({3, 4}), integers({4, 2})}});
  add(table, {"bmm", "wide_bmm", "matmul"}, {{x({2, 3, 4}), x({2, 4, 2})}, {x({0, 2, 2}), x({0, 2, 3})}});
  add(table, {"matmul"},
      {{x({3}), x({3})},
       {x({3}), x({2, 3, 2})},
       {x({2, 2, 3}), x({3})},
       {x({2, 1, 2, 3}), x({3, 3, 2})},
       {x({2, 2, 3}), x({3, 2})}});
  add(table, {"addmm"},
      {{x({4}), x({3, 2}), x({2, 4}), 0.5, 2},
       {x({}), x({2, 2}), x({2, 1}), 0, 1},
       {x({2}), x({3, 0}), x({0, 2}), 1, 1}});
  add(table, {"baddbmm"},
      {{x({3, 1}), x({2, 3, 2}), x({2, 2, 4}), 0.5, 2}, {x({}), x({2, 1, 0}), x({2, 0, 2}), 1, 1}});
  add(table, {"outer"}, {{x({3}), x({4})}, {x({0}), x({2})}});
  add(table, {"cross"}, {{x({2, 3}), x({1, 3}), 1}, {x({3, 0}), x({3, 0}), 0}});
  add(table, {"einsum"},
      {{"b...ij,b...jk->b...ki", Tensors{x({2, 2, 3, 2}), x({2, 1, 2, 3})}, Ints{}},
       {"iij,k,jk", Tensors{x({2, 2, 3}), x({2}), x({3, 2})}, Ints{1, 2, 0, 1}},
       {"ij->", Tensors{x({2, 3})}, Ints{}},
       {"ij,jk", Tensors{x({2, 0}), x({0, 3})}, Ints{}}});
  add(table, {"linear"},
      {{x({3, 5}), x({4, 5}), x({4})},
       {x({2, 2, 3}), x({2, 3}), kAbsent},
       {x({3}), x({2, 3}), x({2})},
       {x({0, 3}), x({2, 3}), x({2})},
       {x({2, 0}), x({3, 0}), x({3})}});

  for (const Activation activation : {Activation::GELU, Activation::GELUTanh, Activation::SiLU}) {
    table.add("linear_activation", {variable({2, 3}), variable({2, 3}), variable({2}), activation, true});
  }
  for (const Activation activation : {Activation::ReLU, Activation::Sigmoid, Activation::Tanh}) {
    table.add("linear_activation", {variable({2, 1, 3}), variable({4, 3}), {}, activation, false});
  }
  table.add("linear_activation", {variable({2, 0}), variable({3, 0}), variable({3}), Activation::Tanh, true});
  table.add("linear_activation", {variable({0, 2}), variable({3, 2}), {}, Activation::ReLU, false});

  const std::vector<int64_t> offsets = {0, 3, 3, 4};
  const std::vector<int64_t> idle = {0, 0};
  table.add("grouped_linear", {variable({4, 9}), variable({3, 2, 9}), offsets, variable({3, 2})});
  table.add("grouped_linear", {variable({4, 2}), variable({3, 3, 2}), offsets, {}});
  table.add("grouped_linear", {variable({4, 0}), variable({3, 2, 0}), offsets, variable({3, 2})});
  table.add("grouped_linear", {variable({0, 2}), variable({1, 3, 2}), idle, variable({1, 3})});
  table.add("grouped_outer", {variable({4, 3}), variable({4, 2}), offsets});
  table.add("grouped_outer", {variable({0, 3}), variable({0, 2}), idle});
}

}  // namespace tenon::detail
