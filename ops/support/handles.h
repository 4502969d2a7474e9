// The signatures that the handles of built-in operators share. A family keeps the handles of its operators
// that have kernels in its ops.h. An operator that is only a composition keeps its handle in its own source
// file.
#pragma once

#include <tuple>

#include "tenon/op.h"
#include "tenon/ops.h"
#include "tenon/window.h"

namespace tenon::op {

template <class... Rest>
using UnaryWith = Op<Tensor(const Tensor&, Rest...)>;
template <class... Rest>
using BinaryWith = Op<Tensor(const Tensor&, const Tensor&, Rest...)>;
using Unary = UnaryWith<>;
using Binary = BinaryWith<>;
using TensorPair = std::tuple<Tensor, Tensor>;
using TensorTriple = std::tuple<Tensor, Tensor, Tensor>;

}  // namespace tenon::op
