// What one step of one sequence reads and writes. Gates lie `size` apart, and `kept` is as
// op::recurrent_steps describes it. `before` is an LSTM's previous c, or a GRU's previous h.
#pragma once

#include <cstdint>

namespace tenon {

template <class Stored, class Sum, class Product = Sum>
struct CellRows {
  Sum* h;
  Sum* kept;
  /// What the state and the input add to the gates.
  const Product* of_state;
  const Stored* given;
  const Sum* before;
  int64_t size;
  bool is_lstm;
};

template <class Stored, class Sum, class Product = Sum>
struct CellGradientRows {
  Stored* d_given;
  /// The gradient of what the state adds to the gates. Only a GRU writes it.
  Stored* d_own;
  /// It holds what the later step gave directly to the state that `before` names, and gets this step's.
  Sum* d_before;
  /// The gradient of h is the sum of these two.
  const Sum* grad;
  const Product* carried;
  const Sum* kept;
  const Sum* before;
  int64_t size;
  bool is_lstm;
};

}  // namespace tenon
