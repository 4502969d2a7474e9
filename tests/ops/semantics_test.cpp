// What operators return at their edges. The expected values are PyTorch's.

#include <cmath>

#include "checks.h"

namespace tenon::test {

TEST_SUITE_BEGIN("ops");

TEST_CASE("factories choose PyTorch's dtypes and values") {
  CHECK(tensor({1, 2}).dtype() == kInt64);
  CHECK(tensor({1.0, 2.0}).dtype() == kFloat32);
  CHECK(tensor({true, false}).dtype() == kBool);
  CHECK(tensor(std::vector<uint8_t>{1}).dtype() == kUInt8);
  CHECK(tensor(3).dim() == 0);
  CHECK(tensor({3}).sizes() == IntArrayRef{1});
  CHECK(tensor({{1}, {2}}).sizes() == IntArrayRef{2, 1});
  CHECK(tensor({0.1}, kFloat64).item<double>() == 0.1);
  CHECK(full({1}, 2).dtype() == kInt64);
  CHECK(zeros({0, 3}).sizes() == IntArrayRef{0, 3});
  CHECK_VALUES(arange(5, 0, -2), {5, 3, 1});
  CHECK_VALUES(arange(0, 1, 0.3), {0.0, 0.3, 0.6, 0.9});
  CHECK_VALUES(linspace(-1, 1, 5), {-1.0, -0.5, 0.0, 0.5, 1.0});
  CHECK_VALUES(linspace(3, 9, 1), {3});
  CHECK_VALUES(eye(2, 3), {{1, 0, 0}, {0, 1, 0}});
  CHECK(zeros_like(empty({2, 3}).t()).strides() == IntArrayRef{1, 3});
}

TEST_CASE("from_blob shares memory, and calls its deleter after the last view") {
  std::vector<float> memory = {1, 2, 3, 4};
  int deleted = 0;
  Tensor column = from_blob(memory.data(), {2, 2}, [&](void* /*data*/) { ++deleted; }).select(1, 1);
  column.mul_(10);
  CHECK(memory == std::vector<float>{1, 20, 3, 40});
  CHECK(deleted == 0);
  column.reset();
  CHECK(deleted == 1);
}

TEST_CASE("arithmetic promotes by rank and kind") {
  CHECK((ones({2}, kBFloat16) * 2.5).dtype() == kBFloat16);
  CHECK((ones({2}, kFloat16) + ones({}, kFloat64)).dtype() == kFloat16);
  CHECK((ones({2}, kFloat16) + ones({2}, kBFloat16)).dtype() == kFloat32);
  CHECK((ones({2}, kInt32) * 2.5).dtype() == kFloat32);
  CHECK((ones({2}, kInt32) + ones({}, kFloat64)).dtype() == kFloat64);
  CHECK((ones({2}, kUInt8) + ones({2}, kInt8)).dtype() == kInt16);
  CHECK((ones({2}, kBool) + 1).dtype() == kInt64);
  CHECK((ones({}, kFloat32) * 2.0).dtype() == kFloat32);
  CHECK((ones({1}, kFloat64) * 0.1).item<double>() == 0.1);
  CHECK_VALUES(tensor({7, -7}) / 2, {3.5, -3.5});
  CHECK_VALUES(tensor({200}, kUInt8) + 100, {44});
  CHECK_VALUES(2 - tensor({5}), {-3});
  CHECK_VALUES(pow(2, tensor({0, 3})), {1, 8});
  CHECK_VALUES(tensor({0.1}, kFloat16) == 0.1, {1});
  CHECK((tensor(INT64_MAX - 1) + 1).item<int64_t>() == INT64_MAX);
}

TEST_CASE("numbers that stand for elements take an integer tensor's dtype first") {
  const Tensor bytes = tensor({3, 200}, kUInt8);
  const Tensor one = ones({1, 1}, kInt32);
  CHECK_VALUES(arange(-1.5, 2, 1, kInt64), {-1, 0, 1});
  CHECK_VALUES(linspace(0.5, 4.5, 4, kInt64), {0, 1, 2, 4});
  CHECK_VALUES(bytes.clamp_max(-2), {3, 200});
  CHECK_VALUES(addmm(one * 100, one, one, 0.5), {{1}});
  CHECK_VALUES(one.index_add(0, tensor({0}), one * 100, 0.5), {{1}});
  CHECK_ERROR(arange(0, 2, 0.5, kInt64), "arange:", "step");
  CHECK_ERROR(linspace(300, 5, 2, kInt8), "linspace:", "300");
  CHECK_ERROR(where(bytes > 5, 300, bytes), "where:", "300");
  CHECK_ERROR(bytes.add(bytes, 256), "add:", "256");
}

TEST_CASE("composed operators keep PyTorch's precision and limits") {
  CHECK_SAME(full({1000}, 1000.1).std(), zeros({}));
  CHECK(!allclose(tensor((1 << 24) + 1), tensor(1 << 24), 0, 0));
  CHECK_VALUES(addmm(ones({1}), full({1, 1}, INFINITY), ones({1, 1}), 1, 0), {{1}});
  const Tensor x = variable_of(0.0);
  CHECK_VALUES(autograd::grad({pow(1e-50, x)}, {x})[0], -115.12925465);
}

TEST_CASE("a result's layout is PyTorch's, with a gradient or without") {
  for (const bool tracked : {false, true}) {
    const Tensor x = ones({3, 2}, requires_grad(tracked)).t();
    CHECK(x.masked_fill(x > 0, 2).is_contiguous());
    CHECK(x.index_add(0, tensor({0, 1}), x).is_contiguous());
    CHECK(batch_norm(x, zeros({3}), ones({3})).is_contiguous());
  }
}

TEST_CASE("comparisons and where pick the right side") {
  const Tensor x = tensor({1.0F, 2.0F, 3.0F, NAN});
  CHECK_VALUES(stack({x == 2, x != 2, (x < 2), x <= 2, (x > 2), x >= 2}),
               {{0, 1, 0, 0}, {1, 0, 1, 1}, {1, 0, 0, 0}, {1, 1, 0, 0}, {0, 0, 1, 0}, {0, 1, 1, 0}});
  CHECK_VALUES(where(x > 1, x, -1), {-1, 2, 3, -1});
  CHECK_VALUES(isclose(tensor({1.0F, INFINITY, NAN, 1.0F}), tensor({1.000001F, INFINITY, NAN, INFINITY})),
               {1, 1, 0, 0});
  CHECK(!equal(x.slice(0, 0, 2), x.slice(0, 0, 3)));
}

TEST_CASE("NaN and infinity pass through as in PyTorch") {
  on_each_simd_target([] {
    const Tensor x = tensor({-INFINITY, -1.0F, NAN, INFINITY});
    CHECK_VALUES(relu(x), {0, 0, NAN, INFINITY});
    CHECK_VALUES(sigmoid(x), {0, 0.26894142, NAN, 1});
    CHECK_VALUES(sign(x), {-1, -1, 0, 1});
    CHECK_VALUES(maximum(x, zeros({})), {0, 0, NAN, INFINITY});
    CHECK_VALUES(minimum(zeros({}), x), {-INFINITY, -1, NAN, 0});
    CHECK_VALUES(clamp(x, -2, 2), {-2, -1, NAN, 2});
    CHECK_VALUES(stack({x.max(), x.min(), x.argmax(), x.argmin()}), {NAN, NAN, 2, 2});
    CHECK_VALUES(softmax(tensor({1000.0F, 1000.0F, -INFINITY}), 0), {0.5, 0.5, 0});
    CHECK_VALUES(log_softmax(tensor({-1000.0F, 0.0F}), 0), {-1000, 0});
    CHECK_VALUES(logsumexp(tensor({{-INFINITY, -INFINITY}, {1000.0F, 1000.0F}}), 1),
                 {-INFINITY, 1000.693147});
    CHECK_VALUES(max_pool2d(x.view({1, 2, 2}), {1, 2}), {{{-1}, {NAN}}});
  });
}

TEST_CASE("gradients at ties and kinks") {
  const auto gradient = [](const detail::TensorData& values, const std::function<Tensor(const Tensor&)>& f) {
    const Tensor x = tensor(values, requires_grad().dtype(kFloat32));
    return autograd::grad({f(x).sum()}, {x})[0];
  };
  CHECK_VALUES(gradient({-1, 0, 1}, relu), {0, 0, 1});
  CHECK_VALUES(gradient({-1, 0, 1}, abs), {-1, 0, 1});
  CHECK_VALUES(gradient({3, 1, 3}, [](const Tensor& x) { return x.max(); }), {0.5, 0, 0.5});
  CHECK_VALUES(gradient({3, 1, 3}, [](const Tensor& x) { return std::get<0>(x.max(0)); }), {1, 0, 0});
  CHECK_VALUES(gradient({0, 1, 2}, [](const Tensor& x) { return maximum(x, ones({})); }), {0, 0.5, 1});
  CHECK_VALUES(gradient({1.0F, NAN}, [](const Tensor& x) { return x.max(); }), {0, 1});
  CHECK_VALUES(gradient({1.0F, NAN}, [](const Tensor& x) { return x.amax(0); }), {NAN, NAN});
  CHECK_VALUES(gradient({0, 0}, [](const Tensor& x) { return x.norm(); }), {0, 0});
  CHECK_VALUES(gradient({2, 2}, [](const Tensor& x) { return x.std(); }), {0, 0});
  CHECK_VALUES(gradient({0, 2}, [](const Tensor& x) { return x.pow(zeros({})); }), {0, 0});
  CHECK_VALUES(gradient({{{5, 5}, {5, 5}}}, [](const Tensor& x) { return max_pool2d(x, 2); }),
               {{{1, 0}, {0, 0}}});
  CHECK_VALUES(gradient({{1, 2}}, [](const Tensor& x) { return cross_entropy(x, tensor({-100})); }),
               {{0, 0}});
}

TEST_CASE("views share memory and have PyTorch's strides") {
  using namespace indexing;
  const Tensor x = arange(24).view({2, 3, 4});
  CHECK(x.permute({2, 0, 1}).strides() == IntArrayRef{1, 12, 4});
  CHECK(x.transpose(0, 1).view({3, 2, 2, 2}).strides() == IntArrayRef{4, 12, 2, 1});
  CHECK(x.slice(2, 0, 2).view({6, 2}).strides() == IntArrayRef{4, 1});
  CHECK(x.movedim(0, -1).sizes() == IntArrayRef{3, 4, 2});
  CHECK(x.unflatten(-1, {2, -1}).sizes() == IntArrayRef{2, 3, 2, 2});
  CHECK(x.reshape({-1}).is_alias_of(x));
  CHECK(!x.mT().reshape({-1}).is_alias_of(x));
  CHECK(x.chunk(2, 1)[1].sizes() == IntArrayRef{2, 1, 4});
  CHECK(x.split(3, 2).size() == 2);
  CHECK_VALUES(x.unbind(1)[2], {{8, 9, 10, 11}, {20, 21, 22, 23}});
  CHECK_VALUES(x.index({-1, Ellipsis, Slice(1, None, 2), None}), {{{13}, {15}}, {{17}, {19}}, {{21}, {23}}});
  CHECK_VALUES(x.narrow(2, -1, 1).squeeze(), {{3, 7, 11}, {15, 19, 23}});

  const Tensor y = zeros({2, 3});
  y[0] = 1;
  y[1][2] = tensor(5.0);
  y.index_put_({Slice(), 0}, tensor({7.0, 8.0}));
  CHECK_VALUES(y, {{7, 1, 1}, {8, 0, 5}});
}

TEST_CASE("gather and scatter_add follow their index") {
  const Tensor x = tensor({{1, 2, 3}, {4, 5, 6}});
  CHECK_VALUES(x.gather(1, tensor({{2, 2}, {0, 1}})), {{3, 3}, {4, 5}});
  CHECK_VALUES(x.gather(0, tensor({{1, 0, 1}})), {{4, 2, 6}});
  CHECK_VALUES(x.scatter_add(1, tensor({{0, 0}, {2, 1}}), x), {{4, 2, 3}, {4, 10, 10}});
}

TEST_CASE("sorting is stable, with NaN largest and both zeros equal") {
  const Tensor x = tensor({1.0F, NAN, 0.0F, -INFINITY, -0.0F, 1.0F, -2.0F});
  CHECK_VALUES(x.argsort(), {3, 6, 2, 4, 0, 5, 1});
  CHECK_VALUES(x.argsort(/*stable*/ true, 0, /*descending*/ true), {1, 0, 5, 2, 4, 6, 3});
  CHECK_VALUES(std::get<1>(cat({x, x, x}).topk(4)), {1, 8, 15, 0});
  CHECK_VALUES(std::get<0>(topk(tensor({5, INT32_MIN, 3}), 2, 0, false)), {INT32_MIN, 3});
  CHECK_ERROR(x.topk(8), "topk:", "k = 8", "[7]");
}

TEST_CASE("index tensors and masks") {
  const Tensor x = arange(6).view({2, 3});
  CHECK_VALUES((arange(40'000).view({200, 200}) == tensor({{39'999}, {7}}).view({2, 1, 1})).nonzero(),
               {{0, 199, 199}, {1, 0, 7}});
  CHECK(x.index({tensor(1)}).is_alias_of(x));
  CHECK(x.index({true, 0}).sizes() == IntArrayRef{1, 3});
  CHECK(x.index({x > 9}).sizes() == IntArrayRef{0});
  CHECK(x.to(kMeta).index({randint(2, {5}, kMeta)}).sizes() == IntArrayRef{5, 3});
  CHECK_VALUES(x[x[0][1]], {3, 4, 5});
  CHECK_VALUES(x.index_put({tensor({1, 1}), 0}, tensor({7, 8})), {{0, 1, 2}, {8, 4, 5}});
  CHECK_ERROR(x.index({tensor({0}), tensor({3})}), "index:", "index 3", "dimension 1", "[2, 3]");
  CHECK_ERROR(x.index({ones({3}, kBool)}), "index:", "mask of shape [3]", "[2, 3]");
  CHECK_ERROR(x.index_put_({tensor({0.0})}, 1), "index_put_:", "float32");
}

TEST_CASE("outputs keep the memory format") {
  const Tensor planar = randn({2, 3, 6, 6});
  const Tensor interleaved = planar.contiguous(MemoryFormat::ChannelsLast);
  CHECK(conv2d(planar, randn({4, 3, 3, 3})).is_contiguous());
  for (const Tensor& y :
       {conv2d(interleaved, randn({4, 3, 3, 3})), relu(interleaved), interleaved + planar,
        max_pool2d(interleaved, 2), avg_pool2d(interleaved, 2),
        batch_norm(interleaved, {}, {}, {.training = true}), dropout(interleaved, 0.5, true),
        conv2d(randn({2, 1, 5, 5}), nn::Conv2d(1, 4, 3).weight),
        conv2d(planar, nn::Conv2d(3, 4, 1).weight)}) {
    CHECK(y.is_contiguous(MemoryFormat::ChannelsLast));
  }
}

TEST_CASE("random numbers have their distributions") {
  manual_seed(0);
  constexpr int64_t kCount = 200'000;
  for (const Dtype dtype : {kFloat32, kFloat64}) {
    const Tensor uniform = rand({kCount}, dtype);
    const Tensor normal = empty({kCount}, dtype).normal_(1, 2) - 1;
    CHECK_CLOSE(stack({uniform.mean(), uniform.var(), uniform.min(), uniform.max()}),
                tensor({0.5, 1.0 / 12, 0, 1}), 3e-3);
    CHECK_CLOSE(stack({normal.mean(), normal.std(), (normal.abs() < 2).mean(dtype)}), tensor({0, 2, 0.6827}),
                8e-3);
  }
  CHECK(rand({kCount}, kBFloat16).max().item<float>() < 1);
  const Tensor dice = randint(1, 7, {kCount});
  CHECK_CLOSE((dice.unsqueeze(1) == arange(8)).mean(0, false, kFloat32) * 6, tensor({0, 1, 1, 1, 1, 1, 1, 0}),
              0.02);
  const Tensor dropped = dropout(ones({kCount}), 0.25, true);
  CHECK_CLOSE(stack({(dropped == 0).mean(kFloat32), dropped.max()}), tensor({0.25, 4.0 / 3}), 3e-3);
  const Tensor order = randperm(100);
  CHECK_SAME(zeros({100}).index_add(0, order, ones({100})), ones({100}));
  CHECK(!equal(order, arange(100)));
}

TEST_SUITE_END();

}  // namespace tenon::test
