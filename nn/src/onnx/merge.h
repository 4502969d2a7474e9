// One graph for all batch sizes, from the graphs of a few.
#pragma once

#include "graph.h"

namespace tenon::onnx {

struct Trace {
  int64_t batch;
  Graph graph;
};

/// Where the file finds its batch size.
struct BatchSource {
  size_t input = 0;
  int64_t dim = 0;
};

/// A constant has no formula in the batch size. More traces may show one.
struct NoFormula : Error {
  using Error::Error;
};

/// The traces must have the same nodes. A constant that differs between them is fitted by a formula in the
/// batch size, and nodes compute that formula. Unless all batch sizes are equal, there must be four different
/// ones, so that one always tests a fit. Throws, with the cause, if the traces cannot be merged.
///
/// `single` may be the graph for a batch of 1. Its views and broadcasts may differ from those of larger
/// batches, so it is not fitted, but it must compute the same.
Graph merge(ArrayRef<Trace> traces, const Graph* single, BatchSource source);

}  // namespace tenon::onnx
