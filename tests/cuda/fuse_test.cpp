// Fused functions on CUDA against their operators on the CPU. Each new kernel costs two compilations on the
// emulator, so every function here covers many things at once.

#include "ops/cuda_backend/compiled_kernels.h"
#include "same_on_gpu.h"

// NOLINTBEGIN(performance-unnecessary-value-param): users write `auto x`, so the tests do
namespace tenon::test {
namespace {

const auto gated = [](auto x, auto y) { return x * y.sigmoid() - y * x.tanh(); };

Tensor leaf(const Tensor& values) { return values.requires_grad_(); }
Tensor whole_numbers(IntArrayRef sizes, Dtype dtype) { return randint(-3, 4, sizes, kFloat32).to(dtype); }

template <size_t kCount, class Body>
Function fused_on_gpu(const Body& body) {
  return [body, fused = fuse(body)](const Tensors& t) {
    return [&]<size_t... kPositions>(std::index_sequence<kPositions...>) {
      return t[0].is_cuda() ? fused(t[kPositions]...) : body(t[kPositions]...);
    }(std::make_index_sequence<kCount>());
  };
}

}  // namespace

TEST_SUITE_BEGIN("cuda_fuse");

TEST_CASE("a fused function is one launch each way, and a new shape compiles nothing") {
  manual_seed(1);
  const Function f = fused_on_gpu<2>(gated);
  check_same_on_gpu(f, {leaf(randn({8})), leaf(randn({8}))}, 2e-6);
  const int64_t compiled = cuda::compiled_kernel_count();
  for (const DimVector& sizes : {DimVector{}, {1}, {3}, {1024}, {2051}, {5, 7, 31}, {0, 3}})
    check_same_on_gpu(f, {leaf(randn(sizes)), leaf(randn(sizes))}, 2e-6);

  const Tensor images = randn({2, 5, 3, 7}).contiguous(MemoryFormat::ChannelsLast);
  const Tensors inputs = {leaf(images.cuda()), leaf(images.cuda())};
  const int64_t launches = cuda::counters.launches;
  const int64_t waits = cuda::counters.waits;
  const Tensor result = fuse(gated)(inputs[0], inputs[1]);
  autograd::grad({result}, inputs, {inputs[0].detach()});
  CHECK(cuda::counters.launches - launches == 2);
  CHECK(cuda::counters.waits == waits);
  CHECK_CLOSE(result, gated(images, images), 2e-6);
  CHECK(result.strides() == images.strides());
  CHECK(cuda::compiled_kernel_count() == compiled);

  const Device last(kCUDA, cuda::device_count() - 1);
  const Tensor there = images.to(last);
  CHECK_SAME(fuse(gated)(there, there), result);
  CHECK_ERROR(fuse(gated)(there, images), "fuse:", "one device");
}

// Small whole numbers make every sum exact, in any order.
TEST_CASE(
    "a fused kernel takes broadcasts, strides, misalignment and 16-bit floats, and sums their gradients") {
  manual_seed(2);
  const Function f = fused_on_gpu<6>([](auto x, auto bias, auto rows, auto gaps, auto shifted, auto scale) {
    return (x + bias) * rows + gaps * shifted * scale;
  });
  const auto inputs = [](int64_t batch, int64_t length, int64_t width) -> Tensors {
    return {leaf(whole_numbers({batch, length, width}, kBFloat16)),
            leaf(whole_numbers({width}, kFloat32)),
            leaf(whole_numbers({length, 1}, kFloat16)),
            leaf(with_gaps(whole_numbers({batch, length, width}, kFloat32))),
            leaf(whole_numbers({batch, 1, width + 1}, kBFloat16).slice(2, 1)),
            leaf(full({}, 2.0))};
  };
  check_same_on_gpu(f, inputs(9, 11, 24));
  const int64_t compiled = cuda::compiled_kernel_count();
  check_same_on_gpu(f, inputs(2, 3, 8));
  CHECK(cuda::compiled_kernel_count() == compiled);
}

TEST_CASE("a fused kernel sums a ragged run, and numbers travel with its launch") {
  manual_seed(3);
  const auto blend = [](auto x, auto slope, auto beta) {
    return (x * slope).sigmoid() * (1 - beta) + x * beta;
  };
  const auto fused = fuse(blend);
  int64_t compiled = 0;
  for (const int64_t length : {2049, 3, 130}) {
    const double beta = 1.0 / static_cast<double>(length);
    const Function f = [&](const Tensors& t) {
      return t[0].is_cuda() ? fused(t[0], t[1], beta) : blend(t[0], t[1], beta);
    };
    check_same_on_gpu(f, {variable({length}), variable({})}, 1e-13);
    if (compiled == 0) compiled = cuda::compiled_kernel_count();
  }
  const Tensor x = randn({5}, dtype(kFloat64).device(kCUDA));
  const Tensor slope = x[0];
  const int64_t launches = cuda::counters.launches;
  fused(x, slope, 0.5);
  CHECK(cuda::counters.launches - launches == 1);
  CHECK(cuda::compiled_kernel_count() == compiled);
}

TEST_CASE("every formula compiles and gives the CPU's values in a fused kernel") {
  const auto all = [](const Tensor& x, const Tensor& y, const Tensor& n) {
    const Tensor positive = x.abs() + 0.5;
    const Tensor divisor = n.abs() + 1;
    Tensors results = {silu(x),
                       gelu(x),
                       gelu(x, "tanh"),
                       log_sigmoid(x),
                       leaky_relu(x, 0.2),
                       elu(x, 1.5),
                       softplus(x, 2, 1),
                       x.clamp(-0.5, 0.25),
                       hardtanh(x, -0.25, 0.5),
                       x.nan_to_num(),
                       x / positive,
                       positive.pow(y),
                       atan2(x, y),
                       maximum(x, y),
                       minimum(x, y),
                       where(x > y, x, y),
                       lerp(x, y, positive),
                       x.addcmul(y, y, 3),
                       x.addcdiv(y, positive, 3),
                       x.add(y, 3),
                       x.fmod(positive),
                       x.remainder(positive),
                       floor_divide(x, positive),
                       (x == y) | (x < y),
                       (x != y) & (x >= 0),
                       (x <= y) ^ (n > 0),
                       n.pow(divisor),
                       n % divisor,
                       div(n, divisor, "trunc"),
                       (n * 50).to(kInt8),
                       (x * 100).to(kInt16),
                       x.to(kFloat16),
                       x.to(kBFloat16)};
#define TENON_APPLY(name, Formula) results.push_back((x * 0.2 + 0.5).name());
    TENON_FOR_EACH_UNARY_OP(TENON_APPLY)
#undef TENON_APPLY
    return results;
  };
  manual_seed(4);
  // Rows of an odd length take the narrowest kernel, which compiles soonest.
  const Tensors inputs = {leaf(rand({5, 7}) * 4 - 2), randn({7}), whole_numbers({5, 7}, kInt32)};
  const Tensors there = {on_gpu(inputs[0]), on_gpu(inputs[1]), on_gpu(inputs[2])};
  const Tensors expected = all(inputs[0], inputs[1], inputs[2]);
  const Tensors actual = fuse(all)(there[0], there[1], there[2]);
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    CAPTURE(i);
    CHECK(actual[i].dtype() == expected[i].dtype());
    CHECK_CLOSE(actual[i], expected[i], 2e-6);
  }

  const auto total = [&](const Tensor& x, const Tensor& y, const Tensor& n) {
    Tensor sum = x;
    for (const Tensor& result : all(x, y, n)) {
      if (result.dtype() == kFloat32 && result.requires_grad()) sum = sum + result;
    }
    return sum;
  };
  check_same_on_gpu(fused_on_gpu<3>(total), inputs, 4e-6);
}

TEST_CASE("an integer division by 0 in a fused kernel is an error at the next wait") {
  const auto f = fuse([](auto a, auto b) { return a % b + 1; });
  const Tensor values = tensor({7, 8, 9}, kCUDA);
  CHECK_ERROR(f(values, values - 8).cpu(), "divided by 0");
  CHECK_VALUES(f(values, values - 4), {2, 1, 5});
}

TEST_CASE("text that NVRTC refuses is an error with its log") {
  const cuda::DeviceGuard guard(0);
  CHECK_ERROR(cuda::compiled_kernel("int broken = no_such_name;"), "NVRTC cannot compile", "no_such_name");
}

TEST_SUITE_END();

}  // namespace tenon::test
// NOLINTEND(performance-unnecessary-value-param)
