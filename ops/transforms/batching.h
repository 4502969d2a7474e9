// `vmap`. The function runs once, on placeholders that have the shapes of one example, and each call on them
// is answered by calls on the whole batch.
//
// Autograd records both. The graph of the placeholders serves a gradient that is taken inside vmap, and the
// graph of the batches serves one that is taken outside. A placeholder requires grad if its batch does.
#pragma once

#include <set>

#include "autograd/src/call/transform.h"
#include "core/src/random/random_tape.h"
#include "shadows.h"
#include "tenon/func.h"

namespace tenon::detail {

class Batching final : public Transform {
 public:
  Batching(int64_t size, func::Randomness randomness)
      : size_(size), randomness_(randomness), batches_(size) {}

  int64_t size() const { return size_; }
  bool varies(const Tensor& tensor) const { return batches_.has(tensor); }
  /// A placeholder for the examples in `batch`, which is [size, ...].
  Tensor placeholder_for(const Tensor& batch);
  /// See func::Batch::stacked.
  Tensor stacked(const Tensor& tensor) const;

  /// Refuses writes to a copy that would be a view outside vmap, since they would be lost.
  void forbid_writes(const Tensor& copy) { read_only_.insert(copy.impl().storage->serial()); }

  /// A rule for an operator that fills a tensor like `self` from `stream`.
  Tensor draw(const Tensor& self, RandomStream stream,
              const std::function<Tensor(const Tensor&, RandomStream)>& fill) const;

 private:
  bool intercept(const Operator& op, const Call& call, Outputs* outputs) override;
  void adopt(const CustomCall& call) override;
  std::optional<std::vector<Tensor>> run_batch_rule(const BatchRule& rule, TensorList inputs,
                                                    std::vector<Tensor>& saved) override;

  bool is_drawn_here(RandomStream stream) const;
  bool draws_for_each_example(const Operator& op, const Call& call) const;
  Tensor new_placeholder(const TensorSpec& spec, Tensor batch);
  void make_varying(const Tensor& tensor);
  void copy(const Tensor& target, const Tensor& source);
  void compute(const Operator& op, const Call& call, const Dispatch& checked, Outputs& outputs);
  Outputs run_pointwise(const Operator& op, const Call& call, const Dispatch& checked) const;
  Outputs run_reference(const Operator& op, const Call& call);
  Outputs run_one_by_one(const Operator& op, const Call& call) const;

  int64_t size_;
  func::Randomness randomness_;
  Shadows batches_;
  uint64_t first_serial_ = Storage::next_serial();
  std::set<uint64_t> read_only_;
  std::vector<Draw> draws_;
  RandomTape tape_{RandomTape::Mode::Record, draws_};
};

/// The newest vmap that is not newer than `from`, or null.
Batching* newest_batching(Interceptor* from = innermost_interceptor);

/// The tensor with the examples of every running vmap in front, so that a check can read its values.
Tensor all_examples(const Tensor& tensor);

}  // namespace tenon::detail
