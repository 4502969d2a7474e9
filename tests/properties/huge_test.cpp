// Past 2^31 elements. It takes about 18 GiB, so it runs only when asked for: tenon_tests --test-suite=huge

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

TEST_SUITE_END();

}  // namespace tenon::test
