// Machines that differ from the usual one: an older or a newer GPU, and libraries that are missing or refuse.

#include "emulator.h"
#include "ops/moe/ops.h"
#include "ops/product/ops.h"
#include "same_on_gpu.h"

namespace tenon::test {
namespace {

using cuda::emulator::installed;

Tensor whole_leaf(IntArrayRef sizes) { return randint(-3, 4, sizes, kBFloat16).requires_grad_(); }

}  // namespace

TEST_SUITE_BEGIN("emulator");

TEST_CASE("a GPU that the build has no kernels for is an error that names the option") {
  const Setting only_hopper(installed.built_for, 90);
  CHECK_VALUES(ones({2}, "cuda:0").sum(), 2);
  CHECK_ERROR(ones({2}, "cuda:1"), "no kernels for cuda:1", "architecture is 80", "CMAKE_CUDA_ARCHITECTURES");
}

TEST_CASE("a fused function runs on a GPU that is newer than the toolkit") {
  const Setting future(installed.architectures[0], 990);
  CHECK_VALUES(fuse([](const auto& x) { return x * x + x; })(full({2}, 3.0, kCUDA)), {12, 12});
}

TEST_CASE("convolution runs in cuDNN if that is installed, and else in Tenon's kernels") {
  // Those take a launch for each of the four positions that a stride of 2 gives an input.
  const Tensor x = ones({1, 8, 4, 4}, dtype(kBFloat16).device(kCUDA))
                       .contiguous(MemoryFormat::ChannelsLast)
                       .requires_grad_();
  const Tensor weight = x.new_ones({8, 8, 2, 2}).contiguous(MemoryFormat::ChannelsLast);
  const auto backward_launches = [&] {
    const Tensor y = conv2d(x, weight, {}, 2);
    return launches_of([&] { autograd::grad({y}, {x}, {y.detach()}); });
  };
  CHECK(backward_launches() == 1);
  const Setting missing(installed.cudnn, false);
  CHECK(backward_launches() == 4);
  check_same_on_gpu([](const Tensors& t) { return conv2d(t[0], t[1]); },
                    {whole_leaf({2, 8, 5, 5}), whole_leaf({8, 8, 2, 2})});
}

TEST_CASE("where cuBLAS refuses a group, each expert gets a call") {
  const Setting refusing(installed.grouped_products, false);
  const Function f = [](const Tensors& t) {
    return op::grouped_linear(t[0], t[1], {0, 1, 1, 25, 37, 49, 72}, {});
  };
  const Tensors inputs = {whole_leaf({72, 8}), whole_leaf({6, 8, 8})};
  check_same_on_gpu(f, inputs);
  const Tensors there = {on_gpu(inputs[0]), on_gpu(inputs[1])};
  CHECK(launches_of([&] { f(there); }) == 5);
}

TEST_CASE("where cuBLASLt has no algorithm, the bias and the activation take passes of their own") {
  const Setting refusing(installed.epilogues, false);
  check_same_on_gpu(
      [](const Tensors& t) { return linear_activation(t[0], t[1], t[2], Activation::GELUTanh); },
      {whole_leaf({5, 8}), whole_leaf({16, 8}), whole_leaf({16})}, 1.6e-2);
}

TEST_SUITE_END();

}  // namespace tenon::test
