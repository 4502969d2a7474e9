// Reading and writing a few elements of a large tensor.

#include "core/src/tensor/layout.h"
#include "costs.h"

namespace tenon::test {
namespace {

using namespace indexing;
using Access = std::function<Tensor(const Tensor&)>;

Tensor at() { return tensor({7, 2, 7, 30}); }
Tensor values_for(const Tensor& x, IntArrayRef sizes) {
  return (arange(detail::checked_numel(sizes)) % 3 + 1).to(x.dtype()).view(sizes);
}

// For tensors of three dimensions, none shorter than 32. Each returns what it read, or the tensor.
std::map<std::string, Access> accesses() {
  const Tensor index = at().view({4, 1, 1}).expand({4, 2, 3});
  std::map<std::string, Access> all = {
      {"index", [](const Tensor& x) { return x.index({at(), -at(), Slice(1, 4)}); }},
      {"index apart", [](const Tensor& x) { return x.index({at().view({2, 2}), Slice(), tensor({5, 0})}); }},
      {"take", [](const Tensor& x) { return x.take(tensor({{5, -1}, {4000, 5}})); }},
      {"take_along_dim", [](const Tensor& x) { return x.take_along_dim(at() * 99); }},
      {"index_select", [](const Tensor& x) { return x.index_select(1, tensor({3})); }},
      {"index_put_", [](const Tensor& x) { return x.index_put_({at(), at() + 1}, values_for(x, {4, 1})); }},
      {"accumulate",
       [](const Tensor& x) { return x.index_put_({at(), at(), at()}, values_for(x, {4}), true); }},
      {"index_put_ apart", [](const Tensor& x) { return x.index_put_({at(), Slice(), at()}, 5); }},
      {"scatter_", [=](const Tensor& x) { return x.scatter_(0, index, 5); }},
      {"scatter_add_", [=](const Tensor& x) { return x.scatter_add_(0, index, values_for(x, {5, 2, 4})); }},
      {"index_add_",
       [](const Tensor& x) {
         return x.index_add_(2, tensor({3}), values_for(x, {1}).expand_as(x.narrow(2, 0, 1)));
       }},
      {"index_copy_",
       [](const Tensor& x) { return x.index_copy_(1, tensor({3}), zeros_like(x.narrow(1, 0, 1))); }},
      {"index_add_ of its own",
       [](const Tensor& x) { return x.index_add_(1, tensor({3}), x.narrow(1, 3, 1)); }},
      {"index_fill_", [](const Tensor& x) { return x.index_fill_(1, tensor({-3}), x.new_ones({})); }},
      {"masked_fill_", [](const Tensor& x) { return x.masked_fill_(arange(x.size(2)) == 3, 9); }},
      {"masked_fill_ by a tensor",
       [](const Tensor& x) { return x.masked_fill_(arange(x.size(2)) == 3, tensor(9)); }},
  };
  for (const std::string reduce : {"sum", "prod", "mean", "amax", "amin"}) {
    for (const bool include_self : {false, true}) {
      all[reduce + std::to_string(include_self)] = [=](const Tensor& x) {
        return x.scatter_reduce_(0, index, values_for(x, {4, 2, 3}), reduce, include_self);
      };
    }
  }
  return all;
}

}  // namespace

TEST_SUITE_BEGIN("ops");

TEST_CASE("a few elements are read and written without a copy of the tensor, at any strides and dtype") {
  for (const Dtype dtype : {kFloat32, kBFloat16, kInt32}) {
    const Tensor start = randint(9, {64, 96, 96}).to(dtype);
    for (const auto& [name, access] : accesses()) {
      CAPTURE(name);
      CAPTURE(dtype);
      const Tensor expected = access(start.clone());
      for (const Tensor& x : {start.clone(), in_reverse_order(start), with_gaps(start)}) {
        Tensor result;
        CHECK(peak_bytes_of([&] { result = access(x); }) < x.nbytes() / 5);
        CHECK_SAME(result, expected);
      }
    }
  }
}

TEST_CASE("a few elements get the values and gradients that a pass over the whole tensor gives") {
  const Tensor x = variable({40, 50});
  const Tensor src = variable({5, 3});
  const Tensor index = randint(4, {5, 3}) * 9;
  const Tensor cotangent = randn({40, 50}, kFloat64);
  const auto compare = [&](const Tensor& actual, const Tensor& expected) {
    CHECK_CLOSE(actual, expected, 1e-12);
    const auto slopes = [&](const Tensor& y) { return autograd::grad({y}, {x, src}, {cotangent}); };
    const auto wanted = slopes(expected);
    const auto found = slopes(actual);
    for (size_t i = 0; i < 2; ++i) CHECK_CLOSE(found[i], wanted[i], 1e-12);
  };
  for (const char* reduce : {"sum", "prod", "mean", "amax"}) {
    for (const bool include_self : {false, true}) {
      compare(x.clone().scatter_reduce_(0, index, src, reduce, include_self),
              x.scatter_reduce(0, index, src, reduce, include_self));
    }
  }
  const auto transposed = [&] { return x.t().contiguous().t(); };
  compare(transposed().index_put_({index, index + 1}, src, true), x.index_put({index, index + 1}, src, true));
  compare(x + (transposed().index({index, index + 1}) * src).sum(),
          x + (x.index({index, index + 1}) * src).sum());
  const Tensor mask = zeros({40, 50}, kBool).index_put_({index, index}, true);
  compare(transposed().masked_scatter_(mask, src.t()), x.masked_scatter(mask, src.t()));
  compare(x.clone().index_fill_(1, tensor({3, 3, -47}), src[0][0]), x.index_fill(1, tensor({3}), src[0][0]));

  const Tensor halves = x.detach().to(kBFloat16);
  const Tensor addends = src.detach().to(kBFloat16);
  CHECK_SAME(halves.clone().scatter_add_(0, index, addends), halves.scatter_add(0, index, addends));
}

TEST_CASE("a sparse mask costs no copy of the values") {
  const Tensor x = zeros({512, 512}, kFloat64).t();
  const Tensor mask = zeros({512, 512}, kBool).index_put_({at(), at() + 1}, true);
  CHECK(peak_bytes_of([&] { x.masked_scatter_(mask, arange(1, 9, kFloat64)); }) < 16 * kKiB);
  CHECK(peak_bytes_of([&] { CHECK_VALUES(x.masked_select(mask), {1, 2, 3}); }) < 16 * kKiB);
  CHECK_VALUES(x[7][8], 2);
}

TEST_CASE("a bad index leaves a large tensor as it was") {
  const Tensor x = zeros({64, 64}, kFloat16).t();
  const Tensor one = ones({1, 2}, kFloat16);
  CHECK_ERROR(x.scatter_reduce_(1, tensor({{1, 64}}), one, "amax"), "scatter_reduce_:", "index 64");
  CHECK_ERROR(x.scatter_reduce_(1, tensor({{1, 2}}), one, "most"), "scatter_reduce_:", "most");
  CHECK_ERROR(x.scatter_add_(1, tensor({{1, -1}}), one), "index -1");
  CHECK_ERROR(x.index_put_({tensor({1, 1}), tensor({1, 64})}, 1), "index 64");
  CHECK_ERROR(x.take(tensor({-4097})), "take:", "out of range");
  CHECK(!x.any().item<bool>());
}

TEST_CASE("one value fills windows that overlap, and each element counts once in its gradient") {
  const Tensor x = zeros({5, 9});
  x.unfold(0, 3, 1).unfold(1, 4, 2).fill_(2);
  CHECK_SAME(x, pad(full({5, 8}, 2.0), {0, 1}));
  const Tensor value = variable({});
  const Tensor start = variable({8});
  const Tensor y = start.clone();
  y.unfold(0, 3, 2).fill_(value);
  y.sum().backward();
  CHECK_VALUES(value.grad(), 7);
  CHECK_VALUES(start.grad(), {0, 0, 0, 0, 0, 0, 0, 1});
  CHECK_ERROR(x.unfold(0, 3, 1).add_(1), "share memory");
}

TEST_CASE("an undefined tensor has no elements, but is no empty operand") {
  CHECK(Tensor().numel() == 0);
  CHECK_ERROR(dropout(Tensor(), 0.5, true), "undefined");
  CHECK_ERROR(dropout2d(Tensor(), {}), "undefined");
  CHECK_ERROR(Tensor().data_ptr(), "undefined");
}

TEST_SUITE_END();

}  // namespace tenon::test
