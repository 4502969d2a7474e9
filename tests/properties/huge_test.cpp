// Past 2^31 elements. It takes about 19 GiB, so it runs only when asked for: tenon_tests --test-suite=huge

#include "checks.h"

namespace tenon::test {
namespace {

constexpr int64_t kRows = (int64_t{1} << 21) + 3;
constexpr int64_t kColumns = 1024;
constexpr int64_t kCount = kRows * kColumns;

}  // namespace

TEST_SUITE_BEGIN("huge");

TEST_CASE("bytes: pointwise, reductions, copies, indexing and files") {
  const Tensor x = ones({kRows, kColumns}, kUInt8);
  x[-1][-1] = 7;
  CHECK(x.sum().item<int64_t>() == kCount + 6);
  CHECK(x.max().item<int>() == 7);
  CHECK(x.argmax().item<int64_t>() == kCount - 1);
  CHECK((x * 2 + 1)[-1][-1].item<int>() == 15);
  CHECK(x.t().contiguous()[-1][-1].item<int>() == 7);
  CHECK(x.flip({0, 1})[0][0].item<int>() == 7);
  CHECK_VALUES(x.view({-1}).index_select(0, tensor({kCount - 1, kCount - 2})), {7, 1});
  CHECK_SAME((x == 7).nonzero(), tensor({{kRows - 1, kColumns - 1}}));
  const TempFolder folder;
  save({{"x", x}}, folder / "x");
  CHECK(load(folder / "x").at("x").equal(x));
  empty_cache();
}

TEST_CASE("floats: products, rows and convolution") {
  const Tensor x = ones({kRows, kColumns});
  x[-1][-1] = 7;
  const Tensor sums = tensor({kColumns, kColumns + 6}, kFloat32);
  CHECK_SAME(x.sum(1).slice(0, -2), sums);
  CHECK_SAME(x.matmul(ones({kColumns, 3})).slice(0, -2).select(1, 2), sums);
  CHECK_SAME(ones({1, kRows}).matmul(x)[0].slice(0, -2), tensor({kRows, kRows + 6}, kFloat32));
  const Tensor images = x.view({kRows, 8, 8, 16}).permute({0, 3, 1, 2});
  CHECK_SAME(conv2d(images, ones({1, 16, 8, 8})).flatten().slice(0, -2), sums);
  CHECK_CLOSE(x.softmax(1)[-1], x[-1].softmax(0), 1e-6);
  CHECK_CLOSE(layer_norm(x, kColumns)[-1], layer_norm(x[-1], kColumns), 1e-6);
  CHECK(std::abs(x.uniform_().slice(0, -3).mean().item<double>() - 0.5) < 0.03);
}

TEST_CASE("floats: pooling, norms, lookups, fuse and a gradient") {
  const Tensor x = ones({kRows, kColumns});
  x[-1].copy_(arange(kColumns) / kColumns);
  const Tensor last = x.slice(0, -1).clone();
  const auto check_last_row = [&](const std::function<Tensor(const Tensor&)>& f) {
    CHECK_CLOSE(f(x).slice(0, -1), f(last), 1e-5);
  };
  const auto images = [](const Tensor& t) { return t.view({-1, 8, 8, 16}).permute({0, 3, 1, 2}); };
  check_last_row([&](const Tensor& t) { return max_pool2d(images(t), 4); });
  check_last_row([&](const Tensor& t) { return avg_pool2d(images(t), 4); });
  empty_cache();
  check_last_row([&](const Tensor& t) { return batch_norm(images(t), ones({16}), ones({16})); });
  check_last_row([](const Tensor& t) { return t.cumsum(1); });
  check_last_row(fuse([](const auto& t) { return t * t.sigmoid(); }));
  check_last_row([](const Tensor& t) {
    return cross_entropy(t, ones({t.size(0)}, kInt64), {.reduction = Reduction::None});
  });
  CHECK_SAME(embedding(x, tensor({kRows - 1})), last);
  x.requires_grad_();
  x.matmul(last.t()).sum().backward();
  CHECK_SAME(x.grad().slice(0, -1), last);
}

TEST_SUITE_END();

}  // namespace tenon::test
