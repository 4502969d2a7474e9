// What the cases from PyTorch are too small or too tame to reach in the layers for volumes and grids.

#include <tenon/grid_sample.h>
#include <tenon/spatial.h>
#include <tenon/volumes.h>

#include <cmath>

#include "checks.h"

namespace tenon::test {
namespace {

using Tensors = std::vector<Tensor>;

// The result and its gradients, in one vector.
Tensor with_gradients(const std::function<Tensor(const Tensors&)>& f, const Tensors& inputs) {
  const Tensor y = f(inputs);
  Tensors all = autograd::grad({y.square().sum()}, inputs);
  all.push_back(y.detach());
  for (Tensor& tensor : all) tensor = tensor.flatten();
  return cat(all);
}

void check_any_thread_count(const std::function<Tensor(const Tensors&)>& f, const Tensors& inputs) {
  const auto on_threads = [&](int count) {
    const ThreadCount threads(count);
    return with_gradients(f, inputs);
  };
  CHECK_SAME(on_threads(1), on_threads(5));
}

}  // namespace

TEST_SUITE_BEGIN("ops");

TEST_CASE("a convolution of volumes that takes several slabs matches its reference") {
  const auto convolve = [](const Tensors& t) {
    return conv3d(t[0], t[1], t[2], {2, 1, 1}, {3, 1, 0}, {2, 1, 1});
  };
  const auto options = dtype(kFloat64).requires_grad(true);
  // The first is cut along the depth, and the second along the batch.
  for (const DimVector& sizes : {DimVector{2, 2, 13, 80, 80}, DimVector{5, 2, 3, 50, 50}}) {
    const Tensors inputs = {randn(sizes, options), randn({3, 2, 3, 3, 2}, options), randn({3}, options)};
    const Tensor y = convolve(inputs);
    const Tensor upstream = randn_like(y);
    const Tensor expected = by_references([&] { return convolve(inputs); });
    CHECK_CLOSE(y, expected, 1e-12);
    const Tensors grads = autograd::grad({y}, inputs, {upstream});
    const Tensors wanted = by_references([&] { return autograd::grad({expected}, inputs, {upstream}); });
    for (size_t i = 0; i < inputs.size(); ++i) CHECK_CLOSE(grads[i], wanted[i], 1e-12);
    check_any_thread_count(convolve, inputs);
  }
}

TEST_CASE("autocast lowers the convolutions of volumes, and keeps grids in float32") {
  const Tensor x = randn({1, 2, 3, 3, 3}, requires_grad());
  const Tensor weight = randn({2, 2, 2, 2, 2}, requires_grad());
  const AutocastGuard autocast(kBFloat16);
  CHECK(conv3d(x, weight).dtype() == kBFloat16);
  const Tensor y = conv_transpose3d(x, weight);
  CHECK(y.dtype() == kBFloat16);
  const Tensor grid = affine_grid(randn({1, 3, 4}), y.sizes());
  CHECK(grid.dtype() == kFloat32);
  grid_sample(y, grid).sum().backward();
  CHECK(weight.grad().dtype() == kFloat32);
}

TEST_CASE("the kernels of grid sampling match the reference over several blocks of points") {
  // Few channels and many take different paths.
  for (const auto& [axes, channels] : {std::pair(2, 3), std::pair(3, 3), std::pair(2, 35), std::pair(3, 9)}) {
    const Tensor input = randn(axes == 2 ? DimVector{2, channels, 19, 8} : DimVector{2, channels, 4, 5, 3});
    // Odd multiples of 1 / 64 keep clear of the filters' kinks.
    const Tensor grid =
        (randint(-90, 90, axes == 2 ? DimVector{2, 17, 19, 2} : DimVector{2, 3, 7, 9, 3}, kFloat32) * 2 + 1) /
        64;
    for (int64_t filter = 0; filter < 5 - axes; ++filter) {
      for (int64_t padding = 0; padding < 3; ++padding) {
        const auto sample = [&](const Tensors& t) {
          return grid_sampler(t[0], t[1], filter, padding, filter == padding);
        };
        check_against_float64(sample, {input, grid});
      }
    }
  }
  for (const int64_t channels : {7, 40}) {
    check_any_thread_count(
        [](const Tensors& t) { return grid_sample(t[0], t[1]); },
        {randn({1, channels, 8, 8}, requires_grad()), rand({1, 90, 90, 2}, requires_grad())});
  }
}

TEST_CASE("grid sampling reads nothing outside its input, whatever the points") {
  for (const Dtype dtype : {kFloat32, kFloat64}) {
    const Tensor image = tensor({1.0, 2.0, 3.0, 4.0}, dtype).view({1, 1, 2, 2});
    const auto at = [&](double x, const char* mode, const char* padding) {
      return grid_sample(image, tensor({x, -0.5}, dtype).view({1, 1, 1, 2}), {mode, padding}).item<double>();
    };
    for (const char* mode : {"bilinear", "nearest", "bicubic"}) {
      for (const char* padding : {"zeros", "border", "reflection"}) CHECK(std::isnan(at(NAN, mode, padding)));
      CHECK(at(1e30, mode, "zeros") == 0);
      CHECK(at(1e30, mode, "border") == 2);
      CHECK(at(-1e30, mode, "border") == 1);
    }
    CHECK(at(INFINITY, "bilinear", "border") == 2);
    CHECK(std::isnan(at(INFINITY, "bilinear", "zeros")));
  }
}

TEST_CASE("the kernels that give the positions of maxima match their references over several bands") {
  for (const MemoryFormat format : {MemoryFormat::Contiguous, MemoryFormat::ChannelsLast}) {
    // Few distinct values make ties common.
    const Tensor x = randint(9, {2, 19, 101, 67}, kFloat32).contiguous(format);
    const auto pooled = [&] {
      const auto [regular, of_regular] = max_pool2d_with_indices(x, 3, {1, 2}, 1, {4, 1}, true);
      const auto [adaptive, of_adaptive] = adaptive_max_pool2d(x, {40, 70});
      return Tensors{regular, of_regular, adaptive, of_adaptive};
    };
    const Tensors expected = by_references(pooled);
    on_each_simd_target([&] {
      const Tensors actual = pooled();
      for (size_t i = 0; i < actual.size(); ++i) CHECK_SAME(actual[i], expected[i]);
    });
  }
}

TEST_CASE("the position of a maximum is exact beyond the whole numbers of float32") {
  constexpr int64_t kPosition = (int64_t{1} << 24) + 1;
  const Tensor x = zeros({1, kPosition + 2});
  x[0][kPosition] = 1;
  CHECK(std::get<1>(adaptive_max_pool1d(x, 1)).item<int64_t>() == kPosition);
}

TEST_CASE("a dilated window that holds only padding has the position -1") {
  CHECK_VALUES(std::get<1>(max_pool1d_with_indices(ones({1, 1}), 2, 1, 1, 2)), {{-1}});
  const Tensor volume = ones({1, 1, 1, 1});
  CHECK(std::get<1>(max_pool3d_with_indices(volume, {2, 1, 1}, 1, {1, 0, 0}, 2)).item<int64_t>() == -1);
  CHECK(std::get<1>(max_pool3d_with_indices(volume, {1, 2, 1}, 1, {0, 1, 0}, 2)).item<int64_t>() == -1);
}

TEST_CASE("the errors of the spatial layers name the function and the cause") {
  const Tensor volumes = zeros({1, 2, 2, 4, 4});
  CHECK_ERROR(conv3d(volumes, zeros({1, 2, 3, 3, 3})), "conv3d:", "spans 3", "[1, 2, 2, 4, 4]");
  CHECK_ERROR(conv3d(volumes, zeros({1, 3, 1, 1, 1})), "conv3d:", "takes 3 channels");
  CHECK_ERROR(conv_transpose3d(volumes, zeros({2, 1, 1, 1})), "conv_transpose3d:", "[2,K,T,R,S]");
  CHECK_ERROR(max_pool3d(volumes, {2, 2}), "max_pool3d:", "kernel size", "[2, 2]");
  CHECK_ERROR(max_unpool1d(ones({1, 1}), tensor({{4}}), 4), "max_unpool1d:", "out of range");
  CHECK_ERROR(col2im(zeros({1, 4, 5}), 3, 2, 1, 0, 1), "col2im:", "2x2 windows", "5 columns");
  CHECK_ERROR(grid_sample(volumes, zeros({1, 2, 2, 2})), "grid_sample:", "[1, 2, 2, 2]");
  CHECK_ERROR(grid_sample(volumes[0], zeros({2, 1, 1, 2}), {.mode = "linear"}), "'bilinear'", "'linear'");
}

TEST_SUITE_END();

}  // namespace tenon::test
