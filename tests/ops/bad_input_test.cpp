// Each error names the operator, the rule and the values.

#include "checks.h"
#include "sealed_device.h"

namespace tenon::test {

TEST_SUITE_BEGIN("ops");

TEST_CASE("wrong shapes") {
  const Tensor x = zeros({2, 3});
  const Tensor images = zeros({1, 3, 4, 4});
  CHECK_ERROR(x + zeros({4}), "add:", "[2, 3]", "[4]", "broadcast");
  CHECK_ERROR(zeros({3}).mul_(x), "mul_:", "[2, 3]", "[3]");
  CHECK_ERROR(matmul(x, x), "matmul:", "inner sizes", "[2, 3]");
  CHECK_ERROR(linear(x, zeros({5, 4})), "linear:", "[5, 4]", "[2, 3]");
  CHECK_ERROR(x.view({4}), "view:", "[4]", "6 elements");
  CHECK_ERROR(x.t().view({6}), "view:", "reshape or flatten");
  CHECK_ERROR(x.reshape({-1, -1}), "reshape:", "only one");
  CHECK_ERROR(x.expand({4, 3}), "expand:", "[2, 3]", "[4, 3]");
  CHECK_ERROR(x.permute({0, 0}), "permute:", "twice");
  CHECK_ERROR(x.as_strided({7}, {1}), "as_strided:", "outside a storage of 6");
  CHECK_ERROR(cat({x, zeros({2, 4})}), "cat:", "[2, 3]", "[2, 4]");
  CHECK_ERROR(zeros({0}).max(), "max:", "no element");
  CHECK_ERROR(x.item<float>(), "item:", "[2, 3]");
  CHECK_ERROR(conv2d(images, zeros({2, 4, 3, 3})), "conv2d:", "4 channels", "[1, 3, 4, 4]");
  CHECK_ERROR(conv2d(images, zeros({2, 3, 5, 5})), "conv2d:", "5x5", "[1, 3, 4, 4]");
  CHECK_ERROR(conv2d(images, zeros({2, 3, 1, 1}), {}, 0), "conv2d:", "stride", "got 0");
  CHECK_ERROR(conv2d(images, zeros({2, 1, 1, 1}), {}, 1, 0, 1, 3), "conv2d:", "3 groups");
  CHECK_ERROR(conv2d(x, zeros({2, 3, 1, 1})), "conv2d:", "[N,C,H,W]", "[2, 3]");
  CHECK_ERROR(max_pool2d(images, 2, 2, 2), "max_pool2d:", "half the kernel");
  CHECK_ERROR(batch_norm(images, zeros({4}), ones({4})), "batch_norm:", "3 channels", "running_mean");
  CHECK_ERROR(batch_norm(zeros({1, 3}), {}, {}, {.training = true}), "batch_norm:", "more than one value");
  CHECK_ERROR(cross_entropy(x, tensor({0, 1, 2})), "cross_entropy:", "[2, 3]", "[3]");
  CHECK_ERROR(tensor({{1, 2}, {3}}), "tensor:", "[2]", "[1]");
}

TEST_CASE("sizes that cannot be") {
  CHECK_ERROR(zeros({2, -1}), "zeros:", "negative", "[2, -1]");
  CHECK_ERROR(empty({1LL << 40, 1LL << 40}), "empty:", "too many elements");
  CHECK_ERROR(zeros({1}).expand({1LL << 40, 1LL << 40}), "expand:", "too many elements");
  CHECK_ERROR(arange(0, 1, 0), "arange:", "step");
}

TEST_CASE("wrong dtypes") {
  const Tensor whole = ones({2, 2}, kInt64);
  CHECK_ERROR(mm(ones({2, 2}), ones({2, 2}, kFloat64)), "mm:", "float32", "float64");
  CHECK_ERROR(whole.add_(0.5), "add_:", "float32", "int64");
  CHECK_ERROR(whole.mean(), "mean:", "floating point", "int64");
  CHECK_ERROR(softmax(whole, 0), "softmax:", "int64");
  CHECK_ERROR(whole.pow(-1), "negative integer power");
  CHECK_ERROR(-ones({2}, kBool), "neg:", "bool");
  CHECK_ERROR(where(whole, 1, 2), "where:", "bool", "int64");
  CHECK_ERROR(cross_entropy(ones({2, 3}), ones({2})), "cross_entropy:", "int64", "float32");
  CHECK_ERROR(ones({2}, kUInt8).fill_(300), "fill_:", "300", "uint8");
  CHECK_ERROR(whole.data_ptr<float>(), "data_ptr:", "float32", "int64");
  CHECK_ERROR(whole.requires_grad_(), "requires_grad_:", "int64");
  CHECK_ERROR(randint(300, {2}, kUInt8), "randint:", "uint8", "299");
}

TEST_CASE("wrong devices") {
  const Tensor sealed = ones({2}, sealed_device());
  CHECK_ERROR(sealed + ones({2}), "add:", "'self' is on sealed:0", "'other' on cpu");
  CHECK_ERROR(sealed * ones({2}, "sealed:1"), "mul:", "sealed:0", "sealed:1");
  CHECK_ERROR(ones({}).add_(sealed[0]), "add_:", "sealed:0", "cpu");
  CHECK_ERROR(ones({2}, "sealed:2"), "sealed:2", "not available");
  CHECK_ERROR(sealed.data_ptr<float>(), "data_ptr:", "sealed:0");
  CHECK_ERROR(ones({2}).to(Device(kCUDA, 99)), "cuda", "is not available");
  CHECK_ERROR(Device("tpu"), "'tpu'", "cpu, cuda, meta");
  CHECK_ERROR(Device("cuda:x"), "cuda:x", "index");
  CHECK_ERROR(ones({}, kMeta).item<float>(), "item:", "meta");
  CHECK(cuda::is_available() != missing_error([] { ones({2}).cuda(); }, {"cuda is not available"}).empty());
  CHECK_VALUES(sealed * tensor(3.0), {3, 3});
}

TEST_CASE("wrong indices leave their target as it was") {
  const Tensor x = zeros({2, 3});
  CHECK_ERROR(x[2], "select:", "index 2", "[2, 3]");
  CHECK_ERROR(x.sum(2), "sum:", "dimension 2", "-2 to 1");
  CHECK_ERROR(x.size(-3), "size:", "dimension -3");
  CHECK_ERROR(x.narrow(1, 2, 2), "narrow:", "[2, 3]");
  CHECK_ERROR(x.index({0, 0, 0}), "index:", "too many");
  CHECK_ERROR(x.index_select(0, tensor({-1})), "index_select:", "index -1", "[2, 3]");
  CHECK_ERROR(x.scatter_add_(1, tensor({{0, 3}}), ones({1, 2})), "scatter_add_:", "index 3");
  CHECK_ERROR(cross_entropy(x, tensor({0, 3})), "cross_entropy:", "target 3", "3 classes");
  CHECK_SAME(x, zeros({2, 3}));
}

TEST_CASE("undefined tensors") {
  const Tensor none;
  CHECK_ERROR(ones({2}) * none, "mul:", "'other'", "undefined");
  CHECK_ERROR(linear(ones({2}), none), "linear:", "'weight'", "undefined");
  CHECK_ERROR(none.sizes(), "undefined");
  CHECK_SAME(linear(ones({2}), ones({1, 2}), none), linear(ones({2}), ones({1, 2}), std::nullopt));
}

TEST_CASE("writes to overlapping memory are refused or made safe") {
  const Tensor square = arange(4.0).view({2, 2});
  CHECK_ERROR(square.add_(square.t()), "add_:", "shares part of its memory");
  CHECK_ERROR(ones({1}).expand({3}).add_(1), "add_:", "share memory");
  CHECK_VALUES(square.add_(square), {{0, 2}, {4, 6}});
  CHECK_VALUES(ones({1}).expand({3}).fill_(2), {2, 2, 2});
  const Tensor row = arange(8.0);
  row.slice(0, 2, 8, 2).copy_(row.slice(0, 0, 6, 2));
  CHECK_VALUES(row, {0, 1, 0, 3, 2, 5, 4, 7});
}

TEST_SUITE_END();

}  // namespace tenon::test
