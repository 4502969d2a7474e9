#include "tenon/func.h"

#include <algorithm>

#include "batching.h"
#include "calls.h"
#include "core/src/tensor/raw_tensor.h"
#include "forward_mode.h"
#include "ops/support/rules.h"
#include "tenon/grad_mode.h"

namespace tenon {
namespace detail {
namespace {

const TensorSlots& only_tensors(const TensorSlots& slots, const char* what) {
  TENON_CHECK(
      std::ranges::count(slots, nullptr) == 0,
      "{} holds something that is not a tensor, such as a struct or a number; use tensors in a tuple, a "
      "vector or a StateDict",
      what);
  return slots;
}

// A shadow may share the memory of a caller's tensor, and a variable shares that of its argument.
class Unchanged {
 public:
  void watch(const Tensor& tensor) { versions_.emplace_back(tensor, tensor.impl().storage->version()); }

  void check(const char* what) const {
    for (const auto& [tensor, version] : versions_) {
      TENON_CHECK(tensor.impl().storage->version() == version,
                  "the function wrote in place to {} of shape {}; write to a clone instead", what,
                  tensor.sizes());
    }
  }

 private:
  std::vector<std::pair<Tensor, uint64_t>> versions_;
};

void check_differentiable(const Tensor& argument) {
  TENON_CHECK(argument.defined(), "an argument is an undefined tensor");
  TENON_CHECK(argument.is_floating_point(),
              "only floating-point tensors have derivatives, but an argument is {}", argument.dtype());
}

Tensor checked_result(Tensor result) {
  TENON_CHECK(result.defined() && result.is_floating_point(),
              "the function must return a floating-point tensor");
  return result;
}

// Every unit vector in the shape of `tensor`, along a first dimension.
Tensor basis_of(const Tensor& tensor) {
  return eye(tensor.numel(), tensor.options()).view(joined(tensor.numel(), tensor.sizes()));
}

// A function's graph from its variables to its result.
class Pullback {
 public:
  Pullback(const TensorSlots& argument, const std::function<Tensor()>& body) {
    TENON_CHECK(!argument.empty(), "the first argument holds no tensor");
    const bool may_record = GradMode::is_enabled();
    const AutoGradMode recording(true);
    Unchanged unchanged;
    for (Tensor* slot : only_tensors(argument, "the first argument")) {
      check_differentiable(*slot);
      unchanged.watch(*slot);
      variables_.push_back(*slot = as_variable(may_record ? *slot : alias(*slot)));
    }
    {
      const InsideGrad inside;
      result_ = checked_result(body());
    }
    unchanged.check("its first argument");
    // The gradients need a graph only if something outside could ask for their derivatives.
    records_ = may_record && (Transform::needs_graph() || has_other_leaves(result_, variables_));
  }

  const Tensor& result() const { return result_; }

  std::vector<Tensor> gradients(const Tensor& weights) const {
    std::vector<Tensor> found = pull_back(result_, variables_, weights, records_, records_);
    for (size_t i = 0; i < found.size(); ++i)
      found[i] = found[i].defined() ? found[i] : zeros_like(variables_[i]);
    return found;
  }

 private:
  std::vector<Tensor> variables_;
  Tensor result_;
  bool records_ = false;
};

void fill_slots(const TensorSlots& slots, std::vector<Tensor> tensors, uint64_t first_serial) {
  for (size_t i = 0; i < slots.size(); ++i) *slots[i] = std::move(tensors[i]);
  unshare(slots, first_serial);
}

}  // namespace

void run_vmap(const func::VmapOptions& options, const std::vector<TensorSlots>& arguments,
              const std::function<TensorSlots()>& body) try {
  const auto& in_dims = options.in_dims;
  TENON_CHECK(in_dims.size() == 1 || in_dims.size() == arguments.size(),
              "in_dims must have one entry, or one for each of the {} arguments, but has {}",
              arguments.size(), in_dims.size());
  TensorSlots slots;
  std::vector<Tensor> batches;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::optional<int64_t> dim = in_dims[in_dims.size() == 1 ? 0 : i];
    for (Tensor* slot : arguments[i]) {
      if (!dim) continue;
      TENON_CHECK(
          slot != nullptr,
          "argument {} holds something that is not a tensor, so its entry in in_dims must be std::nullopt",
          i);
      if (!slot->defined()) continue;
      TENON_CHECK(*dim >= -slot->dim() && *dim < slot->dim(),
                  "argument {} has shape {}, so it has no dimension {} to map over", i, slot->sizes(), *dim);
      slots.push_back(slot);
      batches.push_back(*dim == 0 ? *slot : slot->movedim(*dim, 0));
      TENON_CHECK(batches.back().size(0) == batches[0].size(0),
                  "the arguments must hold the same number of examples, but the first holds {} and argument "
                  "{} holds {}",
                  batches[0].size(0), i, batches.back().size(0));
    }
  }
  TENON_CHECK(!batches.empty(), "no argument has a dimension to map over");

  const uint64_t first_serial = Storage::next_serial();
  Unchanged unchanged;
  for (const Tensor& batch : batches) unchanged.watch(batch);
  TensorSlots results;
  std::vector<Tensor> written(batches.size());
  {
    Batching batching(batches[0].size(0), options.randomness);
    for (size_t i = 0; i < slots.size(); ++i) *slots[i] = batching.placeholder_for(batches[i]);
    results = only_tensors(body(), "the result");
    unchanged.check("the whole batch of an argument, a tensor");
    for (Tensor* result : results) *result = batching.stacked(*result);
    for (size_t i = 0; i < slots.size(); ++i) {
      if (slots[i]->impl().storage->version() == 0) continue;
      TENON_CHECK(std::ranges::count_if(
                      batches, [&](const Tensor& other) { return ranges_intersect(other, batches[i]); }) <= 1,
                  "the function wrote in place to an argument that shares memory with another; pass a clone");
      written[i] = batching.stacked(*slots[i]);
    }
  }
  unshare(results, first_serial);
  // The function's writes to its arguments reach the caller's tensors only now.
  for (Tensor& values : written) {
    if (values.defined() && !is_made_since(values, first_serial)) values = values.clone();
  }
  for (size_t i = 0; i < written.size(); ++i) {
    if (written[i].defined()) batches[i].copy_(written[i]);
  }
  for (Tensor* result : results) {
    if (result->defined() && options.out_dims != 0) *result = result->movedim(0, options.out_dims);
  }
} catch (...) {
  rethrow_in("vmap");
}

void run_grad(const TensorSlots& argument, const std::function<Tensor()>& body) try {
  const uint64_t first_serial = Storage::next_serial();
  const Pullback pullback(argument, body);
  TENON_CHECK(pullback.result().numel() == 1,
              "the function must return one element, got shape {}; sum the result, or use jacrev",
              pullback.result().sizes());
  fill_slots(argument, pullback.gradients({}), first_serial);
} catch (...) {
  rethrow_in("grad");
}

void run_jacrev(const TensorSlots& argument, const std::function<Tensor()>& body) try {
  const uint64_t first_serial = Storage::next_serial();
  const Pullback pullback(argument, body);
  const auto rows_for = [&](const Tensor& weights) { return pullback.gradients(weights); };
  const Tensor& result = pullback.result();
  std::vector<Tensor> rows =
      result.dim() == 0 ? rows_for({})
                        : func::vmap(rows_for, {.randomness = func::Randomness::Same})(basis_of(result));
  for (Tensor& jacobian : rows) {
    if (result.dim() > 1) jacobian = jacobian.unflatten(0, result.sizes());
  }
  fill_slots(argument, std::move(rows), first_serial);
} catch (...) {
  rethrow_in("jacrev");
}

void run_jacfwd(const TensorSlots& argument, const std::function<Tensor()>& body) try {
  TENON_CHECK(!argument.empty(), "the first argument holds no tensor");
  std::vector<Tensor> primals;
  std::vector<int64_t> counts;
  int64_t total = 0;
  for (const Tensor* slot : only_tensors(argument, "the first argument")) {
    check_differentiable(*slot);
    primals.push_back(*slot);
    total += counts.emplace_back(slot->numel());
  }
  // One basis for all the tensors, so that the function runs, and draws its random numbers, once.
  std::vector<Tensor> bases = eye(total, primals[0].options()).split_with_sizes(counts, 1);
  for (size_t i = 0; i < bases.size(); ++i)
    bases[i] = bases[i].to(primals[i]).reshape(joined(total, primals[i].sizes()));
  const auto f = [&](const std::vector<Tensor>& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) *argument[i] = inputs[i];
    return checked_result(body());
  };
  const auto column_for = [&](const std::vector<Tensor>& tangents) {
    return std::get<1>(func::jvp(f, primals, tangents));
  };
  const Tensor columns =
      func::vmap(column_for, {.out_dims = -1, .randomness = func::Randomness::Same})(bases);
  for (int64_t i = 0, first = 0; i < std::ssize(primals); first += counts[i++]) {
    const Tensor own = primals.size() == 1 ? columns : columns.narrow(-1, first, counts[i]);
    *argument[i] = own.reshape(joined(own.sizes().slice(0, own.dim() - 1), primals[i].sizes()));
  }
} catch (...) {
  rethrow_in("jacfwd");
}

std::vector<Tensor> run_jvp(const TensorSlots& primals, const TensorSlots& tangents,
                            const std::function<TensorSlots()>& body) try {
  TENON_CHECK(primals.size() == tangents.size(), "needs one tangent for each of the {} primals, got {}",
              primals.size(), tangents.size());
  Unchanged unchanged;
  for (size_t i = 0; i < primals.size(); ++i) {
    check_differentiable(*primals[i]);
    check_differentiable(*tangents[i]);
    const auto wanted = OutputInfo::of(*primals[i]);
    const auto given = OutputInfo::of(*tangents[i]);
    TENON_CHECK(wanted == given, "primal {} is {}, but its tangent is {}", i, wanted, given);
    // A tangent belongs to a storage, and the function may also reach the primal's by another name.
    *primals[i] = primals[i]->clone();
    unchanged.watch(*tangents[i]);
  }
  const uint64_t first_serial = Storage::next_serial();
  std::vector<Tensor> found;
  {
    ForwardMode forward;
    for (size_t i = 0; i < primals.size(); ++i) forward.set_tangent(*primals[i], *tangents[i]);
    const TensorSlots results = only_tensors(body(), "the result");
    unchanged.check("a tangent");
    for (const Tensor* result : results) {
      const Tensor tangent = forward.tangent_of(*result);
      found.push_back(tangent.defined() || !result->defined() ? tangent : zeros_like(*result));
    }
  }
  unshare(tensors_in(found), first_serial);
  return found;
} catch (...) {
  rethrow_in("jvp");
}

}  // namespace detail
}  // namespace tenon
