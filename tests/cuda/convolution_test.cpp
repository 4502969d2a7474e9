// Convolution, pooling and the fused layers against the CPU. Small whole numbers make every sum exact in any
// order, so most results must be equal, in the 16-bit types too.

#include <tenon/cudnn.h>

#include <cmath>

#include "../../bench/models.h"
#include "ops/cuda_backend/cudnn_api.h"
#include "same_on_gpu.h"

namespace tenon::test {
namespace {

constexpr MemoryFormat kLast = MemoryFormat::ChannelsLast;

Tensor whole_leaf(IntArrayRef sizes, Dtype dtype = kFloat32, MemoryFormat format = kLast) {
  const Tensor values = randint(-3, 4, sizes, dtype);
  return (sizes.size() == 4 ? values.contiguous(format) : values).requires_grad_();
}

struct Layer {
  std::vector<int64_t> input;
  std::vector<int64_t> weight;
  std::vector<int64_t> stride = {1};
  std::vector<int64_t> padding = {0};
  std::vector<int64_t> dilation = {1};

  Tensors inputs(Dtype dtype, MemoryFormat format = kLast) const {
    return {whole_leaf(input, dtype, format), whole_leaf(weight, dtype, format),
            whole_leaf({weight[0]}, dtype)};
  }
  Function function(bool relu = false) const {
    return [*this, relu](const Tensors& t) {
      const int64_t groups = input[1] / weight[1];
      return relu ? conv2d_relu(t[0], t[1], t[2], stride, padding, dilation, groups)
                  : conv2d(t[0], t[1], t[2], stride, padding, dilation, groups);
    };
  }
  void check(Dtype dtype, bool relu = false, MemoryFormat format = kLast) const {
    INFO(to_string(dtype), ", a weight of shape ", to_string(weight));
    check_same_on_gpu(function(relu), inputs(dtype, format));
  }
};

Setting<bool> cudnn_switched(bool on) { return {cuda::cudnn_enabled, cuda::set_cudnn_enabled, on}; }

// A machine with a GPU need not have it. CTest takes this message for a skip.
bool lacks_cudnn() {
  if (!cuda::has_cudnn()) MESSAGE("cuDNN is not installed, so it is not tested");
  return !cuda::has_cudnn();
}

void check_every_tile_width() {
  manual_seed(1);
  const Setting exact(winograd_enabled, set_winograd_enabled, false);
  const Layer layers[] = {// Several tiles of rows, steps of depth, and pieces of the weight gradient.
                          {{2, 16, 13, 11}, {24, 16, 3, 3}, {1}, {1}},
                          {{1, 40, 4, 5}, {136, 40, 1, 2}},
                          {{1, 72, 3, 5}, {80, 72, 2, 1}},
                          // Neither factor, or only one, is aligned.
                          {{3, 3, 9, 8}, {35, 3, 3, 2}, {1}, {2, 0}},
                          {{1, 67, 3, 3}, {8, 67, 1, 1}},
                          {{2, 2, 6, 6}, {16, 2, 2, 2}},
                          // Groups.
                          {{2, 16, 5, 4}, {16, 8, 2, 2}},
                          {{2, 15, 5, 4}, {21, 5, 2, 2}, {2}, {1}}};
  for (const Layer& layer : layers) {
    layer.check(kFloat32);
    layer.check(kBFloat16, true);
    layer.check(kFloat16);
  }
  layers[0].check(kFloat64, true);
  layers[3].check(kFloat64, false, MemoryFormat::Contiguous);
  for (const Dtype dtype : {kFloat32, kFloat16}) {
    Tensors shifted = layers[6].inputs(dtype);
    shifted[0] =
        randint(-3, 4, {641}, dtype).slice(0, 1).view({2, 5, 4, 16}).permute({0, 3, 1, 2}).requires_grad_();
    check_same_on_gpu(layers[6].function(), shifted);
  }
}

void check_every_window() {
  manual_seed(2);
  for (const int64_t stride : {1, 2, 3, 4, 11}) {
    for (const int64_t dilation : {1, 2, 3}) {
      for (const int64_t padding : {0, 1, 5}) {
        Layer{{1, 2, 9, 4}, {2, 1, 3, 2}, {stride, 2}, {padding, 1}, {dilation, 1}}.check(kFloat32);
        Layer{{1, 2, 3, 10}, {2, 1, 1, 4}, {2, stride}, {0, padding}, {1, dilation}}.check(kFloat32);
      }
    }
  }
  Layer{{2, 8, 9, 10}, {8, 8, 3, 2}, {2, 3}, {1, 2}, {3, 2}}.check(kBFloat16);
  Layer{{2, 4, 7, 7}, {4, 4, 1, 1}, {2}}.check(kFloat32);
}

void check_tiny_groups() {
  manual_seed(3);
  for (const Dtype dtype : {kFloat32, kBFloat16, kFloat64}) {
    Layer{{3, 7, 15, 14}, {7, 1, 3, 3}, {1}, {1}}.check(dtype);
    Layer{{2, 6, 7, 5}, {15, 2, 2, 3}, {2}, {1}}.check(dtype, true);
  }
}

void check_nan_stays_local() {
  manual_seed(4);
  const Layer layer{{1, 8, 5, 5}, {8, 8, 2, 2}};
  for (const Dtype dtype : {kFloat32, kBFloat16}) {
    const Tensors inputs = layer.inputs(dtype);
    inputs[0].detach().select(1, 0).select(1, 0).select(1, 0).fill_(NAN);
    check_same_on_gpu(layer.function(true), inputs);
  }
}

}  // namespace

TEST_SUITE_BEGIN("cuda_convolution");

TEST_CASE("tiled convolutions are exact at every tile width, aligned or not") {
  const Setting own_kernels = cudnn_switched(false);
  check_every_tile_width();
}

TEST_CASE("every mix of stride, dilation and padding reaches the right inputs") {
  const Setting own_kernels = cudnn_switched(false);
  check_every_window();
  const Tensor wide = ones({1, 1, 1, 1}, kCUDA);
  CHECK_ERROR(conv2d(wide, wide, {}, INT32_MAX, INT32_MAX), "conv2d", "below 2^31");
}

TEST_CASE("depthwise and other tiny groups are exact") {
  const Setting own_kernels = cudnn_switched(false);
  check_tiny_groups();
}

TEST_CASE("a NaN spoils only the outputs and gradients that it is part of") {
  const Setting own_kernels = cudnn_switched(false);
  check_nan_stays_local();
}

TEST_CASE("max pooling follows the CPU through ties, NaN and windows that miss the image") {
  manual_seed(5);
  for (const auto& [channels, dtype, format] :
       {std::tuple(8, kFloat32, kLast), std::tuple(12, kBFloat16, kLast), std::tuple(16, kFloat16, kLast),
        std::tuple(3, kFloat64, kLast), std::tuple(5, kFloat16, MemoryFormat::Contiguous)}) {
    const Tensor x = whole_leaf({2, channels, 11, 9}, dtype, format);
    x.detach().masked_fill_(rand(x.sizes()) < 0.05, NAN).masked_fill_(rand(x.sizes()) < 0.3, -INFINITY);
    check_same_on_gpu([](const Tensors& t) { return max_pool2d(t[0], 2); }, {x});
    check_same_on_gpu([](const Tensors& t) { return max_pool2d(t[0], 3, 2, 1, 1, true); }, {x});
    check_same_on_gpu([](const Tensors& t) { return max_pool2d(t[0], {3, 2}, {1, 3}, 1, {2, 3}); }, {x});
    check_same_on_gpu([](const Tensors& t) { return max_pool2d(t[0], 2, 1, 1, {1, 10}); }, {x});
    // A stride this long needs the kernels with 64-bit positions.
    check_same_on_gpu([](const Tensors& t) { return max_pool2d(t[0], 3, {2, 1 << 20}, 1); }, {x});
  }
}

TEST_CASE("average pooling takes small and large windows, and short and long tables") {
  manual_seed(6);
  for (const auto& [channels, dtype, format, tolerance] :
       {std::tuple(8, kFloat32, kLast, 1e-6), std::tuple(4, kBFloat16, kLast, 1e-2),
        std::tuple(8, kBFloat16, kLast, 1e-2), std::tuple(3, kFloat64, MemoryFormat::Contiguous, 1e-14)}) {
    const Tensor x = whole_leaf({2, channels, 5, 101}, dtype, format);
    check_same_on_gpu([](const Tensors& t) { return avg_pool2d(t[0], 3, 2, 1, true, false); }, {x},
                      tolerance);
    check_same_on_gpu([](const Tensors& t) { return adaptive_avg_pool2d(t[0], {3, 7}); }, {x}, tolerance);
    check_same_on_gpu([](const Tensors& t) { return adaptive_avg_pool2d(t[0], 1); }, {x}, tolerance);
  }
}

TEST_CASE("the average of a long window stays accurate") {
  check_same_on_gpu([](const Tensors& t) { return adaptive_avg_pool1d(t[0], 2); }, {ones({1, 2, 200'000})},
                    1e-6);
}

TEST_CASE("batch norm takes the ReLU and the pooling into its passes") {
  manual_seed(7);
  for (const auto& [filters, dtype, format, tolerance] :
       {std::tuple(12, kFloat32, kLast, 2e-5), std::tuple(35, kFloat32, MemoryFormat::Contiguous, 2e-5),
        std::tuple(8, kFloat16, kLast, 4e-3), std::tuple(3, kFloat64, kLast, 1e-12)}) {
    // Half of the gains are negative, so that the least input of a window wins.
    const Tensors inputs = {
        whole_leaf({3, 2, 11, 10}, dtype, format), whole_leaf({filters, 2, 2, 1}, dtype, format),
        randn({filters}, dtype).requires_grad_(), randn({filters}, dtype).requires_grad_()};
    for (const bool training : {true, false}) {
      for (const int64_t pool : {1, 3}) {
        INFO(to_string(dtype), ", training ", training, ", pool ", pool);
        const Function layers = [=](const Tensors& t) {
          const Tensor variance = t[2].detach().abs() + 1;
          return conv2d_batch_norm_relu_pool(t[0], t[1], {}, t[3].detach().clone(), variance,
                                             {t[2], t[3], training}, 1, 0, 1, 1, pool);
        };
        check_same_on_gpu(layers, inputs, tolerance);
      }
    }
  }
}

TEST_CASE("a linear layer takes its bias and its activation, with rows that are aligned or not") {
  manual_seed(8);
  for (const auto& [dtype, tolerance] :
       {std::pair(kFloat32, 1e-5), std::pair(kFloat16, 2e-3), std::pair(kBFloat16, 1.6e-2)}) {
    for (const auto& [width, features] :
         {std::pair(3, 12), std::pair(3, 7), std::pair(8, 16), std::pair(8, 1)}) {
      const Tensors inputs = {whole_leaf({2, 50, width}, dtype), whole_leaf({features, width}, dtype),
                              whole_leaf({features}, dtype)};
      check_same_on_gpu([](const Tensors& t) { return linear(t[0], t[1], t[2]); }, inputs);
      for (const Activation activation : {Activation::ReLU, Activation::GELU, Activation::GELUTanh,
                                          Activation::SiLU, Activation::Sigmoid, Activation::Tanh}) {
        const Function layer = [=](const Tensors& t) {
          return linear_activation(t[0], t[1], t[2], activation);
        };
        check_same_on_gpu(layer, inputs, tolerance);
        const Tensor spoiled = inputs[0].detach().clone();
        spoiled[0][1].fill_(NAN);
        check_same_on_gpu(layer, {spoiled, inputs[1].detach(), inputs[2].detach()}, tolerance);
      }
    }
  }
  const Tensor x = ones({16, 16}, dtype(kBFloat16).device(kCUDA));
  CHECK(launches_of([&] { linear(x, x, x[0]); }) == 1);
}

TEST_CASE("the benchmark's networks take a few launches a layer, never wait, and have the CPU's gradients") {
  manual_seed(9);
  const auto check_step = [](nn::Sequential model, const Tensor& images, int64_t most) {
    const auto gradients_on = [&](Device device) {
      manual_seed(1);
      model.zero_grad();
      cross_entropy(model(images.to(device)), arange(2, device)).backward();
      Tensors gradients;
      for (const Tensor& parameter : model.parameters()) gradients.push_back(parameter.grad());
      return gradients;
    };
    Tensors expected = gradients_on(kCPU);
    for (Tensor& gradient : expected) gradient = gradient.clone();
    model.to(kCUDA);
    const int64_t launches = cuda::counters.launches;
    const int64_t waits = cuda::counters.waits;
    const Tensors actual = gradients_on(kCUDA);
    CHECK(cuda::counters.launches - launches <= most);
    CHECK(cuda::counters.waits == waits);
    for (size_t i = 0; i < actual.size(); ++i) CHECK_CLOSE(actual[i], expected[i], 1e-4);
  };
  check_step(make_cnn(2, 5), randn({2, 1, 28, 28}), 70);
  check_step(make_resnet(2), randn({2, 3, 12, 12}), 394);
}

TEST_CASE("the operators of convolutional networks have kernels") {
  for (const char* name : {"conv2d", "conv2d_relu", "conv2d_input_grad", "conv2d_weight_grad", "max_pool2d",
                           "max_pool2d_backward", "resample2d", "conv2d_batch_norm", "batch_norm_relu_pool",
                           "batch_norm_relu_backward", "add_relu"}) {
    CAPTURE(name);
    for (const Dtype dtype : {kFloat32, kBFloat16, kFloat16, kFloat64})
      CHECK(find_operator(std::string("tenon::") + name).has_kernel(kCUDA, dtype));
  }
}

TEST_SUITE_END();

TEST_SUITE_BEGIN("cuda_cudnn");

TEST_CASE("cuDNN is used by default, and is as exact as Tenon's kernels") {
  CHECK(cuda::cudnn_enabled());
  if (lacks_cudnn()) return;
  check_every_tile_width();
  check_every_window();
  check_tiny_groups();
  check_nan_stays_local();
}

TEST_CASE("cuDNN computes the three passes, and leaves to our kernels what it cannot") {
  if (lacks_cudnn()) return;
  manual_seed(10);
  const Layer layers[] = {{{2, 4, 7, 6}, {6, 2, 3, 2}, {2, 1}, {1, 0}},
                          {{2, 4, 7, 6}, {6, 2, 3, 2}, {1, 2}, {1, 0}},
                          {{1, 3, 8, 9}, {8, 3, 2, 3}, {1}, {0, 2}, {2, 3}},
                          {{1, 4, 8, 7}, {4, 4, 2, 2}, {3}},
                          {{2, 16, 5, 6}, {24, 8, 3, 2}, {1, 2}, {1, 0}}};
  for (const auto& [dtype, tolerance] : {std::pair(kFloat32, 1e-4), std::pair(kFloat64, 1e-12),
                                         std::pair(kFloat16, 4e-3), std::pair(kBFloat16, 2e-2)}) {
    for (const Layer& layer : layers) check_same_on_gpu(layer.function(), layer.inputs(dtype), tolerance);
  }
  Layer{{1, 128, 3, 4}, {3, 128, 3, 3}, {1}, {1}}.check(kFloat32);  // a few long sums
  // Whole numbers lose nothing in TF32, which sends every float32 layer to cuDNN.
  const Setting tf32(cuda::allows_tf32, cuda::set_allow_tf32, true);
  const Layer layer{{2, 4, 7, 6}, {6, 4, 3, 2}, {2, 1}, {1, 0}};
  check_same_on_gpu(layer.function(), layer.inputs(kFloat32));
  Tensors inputs = layer.inputs(kFloat32, MemoryFormat::Contiguous);
  inputs[2].detach().add_(0.5);  // keeps the ReLU's input away from 0
  check_same_on_gpu(layer.function(true), inputs, 1e-4);
  inputs[0] = randn({337}).slice(0, 1).view({2, 7, 6, 4}).permute({0, 3, 1, 2}).requires_grad_();
  check_same_on_gpu(layer.function(), inputs, 1e-4);
}

TEST_CASE("each pass rounds to TF32 only in cuDNN, and only if that is asked for") {
  if (lacks_cudnn()) return;
  manual_seed(11);
  const Function f = [](const Tensors& t) { return conv2d(t[0], t[1]); };
  const Tensors inputs = {randn({2, 64, 8, 8}).contiguous(kLast), randn({64, 64, 1, 1})};
  const auto results_in = [&](const TensorOptions& options) {
    return results_of(f, {inputs[0].to(options).requires_grad_(), inputs[1].to(options).requires_grad_()});
  };
  const Tensors exact = results_in(kFloat64);
  const auto check_rounding = [&](bool rounds) {
    const Tensors actual = results_in(kCUDA);
    for (size_t i = 0; i < exact.size(); ++i) {
      CHECK_CLOSE(actual[i], exact[i], 1e-2);
      CHECK(difference(actual[i], exact[i], 1e-5).empty() != rounds);
    }
  };
  {
    check_rounding(false);
    const Setting tf32(cuda::allows_tf32, cuda::set_allow_tf32, true);
    check_rounding(true);
  }
  const Setting own_kernels = cudnn_switched(false);
  const Setting tf32(cuda::allows_tf32, cuda::set_allow_tf32, true);
  check_rounding(false);
}

TEST_SUITE_END();

}  // namespace tenon::test
