#include "table.h"

namespace tenon::cases {

Table make_table() {
  Table table;
  for (const auto add : {add_creation, add_pointwise, add_reductions, add_shapes, add_layers, add_shorthands,
                         add_linalg, add_recipes})
    add(table);
  add_composed(table);
  return table;
}

void add_entry(Table& table, const char* key, const char* spelling, size_t arity,
               Outputs (*call)(const Argument*)) {
  table.emplace(key, Entry{spelling, arity, call});
}

Outputs outputs_of(const Tensor& result) { return {result}; }
Outputs outputs_of(bool result) { return {tensor(result)}; }
Outputs outputs_of(Outputs results) { return results; }

Outputs outputs_of(const std::tuple<Tensor, Tensor>& results) {
  return {std::get<0>(results), std::get<1>(results)};
}

Outputs outputs_of(const std::tuple<Tensor, Tensor, Tensor>& results) {
  Outputs outputs = {std::get<0>(results), std::get<1>(results), std::get<2>(results)};
  std::erase_if(outputs, [](const Tensor& output) { return !output.defined(); });
  return outputs;
}

}  // namespace tenon::cases
