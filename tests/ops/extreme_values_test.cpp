// Norms and normalisation of values whose squares leave their dtype's range. Each is checked against the same
// function of ordinary values, since all are homogeneous.

#include "checks.h"
#include "sealed_device.h"

namespace tenon::test {
namespace {

using Function = std::function<Tensor(const Tensor&)>;

// f(unit * x) must be unit^degree * f(x), and its gradient must scale to match.
void check_scaling(const Function& f, int degree, const Tensor& ordinary, double unit) {
  CAPTURE(unit);
  const Tensor x = ordinary.detach().requires_grad_();
  const Tensor scaled = (ordinary * unit).detach().requires_grad_();
  const Tensor expected = f(x);
  const Tensor actual = f(scaled);
  const Tensor cotangent = randn_like(expected);
  const double tolerance = x.dtype() == kFloat64 ? 1e-11 : 2e-5;
  CHECK_CLOSE((degree == 0 ? actual : actual / unit).cpu(), expected.cpu(), tolerance);
  const Tensor slope = autograd::grad({actual}, {scaled}, {cotangent})[0];
  CHECK_CLOSE((degree == 0 ? slope * unit : slope).cpu(),
              autograd::grad({expected}, {x}, {cotangent})[0].cpu(), tolerance);
}

// On the CPU's kernels and, on a device that has only the primitives, by the references.
void check_everywhere(const std::map<std::string, Function>& functions, int degree, bool also_tiny) {
  for (const auto& [name, f] : functions) {
    CAPTURE(name);
    for (const Device device : {Device(kCPU), sealed_device()}) {
      for (const auto& [dtype, huge] :
           {std::pair(kFloat32, 0x1p60), {kFloat32, 0x1p100}, {kFloat64, 0x1p900}}) {
        const Tensor x = randn({3, 4, 6, 18}, dtype).to(device);
        check_scaling(f, degree, x, huge);
        if (also_tiny) check_scaling(f, degree, x, 1 / huge);
      }
    }
  }
}

constexpr double kNoEps = 1e-300;  // batch norm refuses 0

}  // namespace

TEST_SUITE_BEGIN("ops");

TEST_CASE("norms and deviations neither overflow nor underflow before their result does") {
  check_everywhere({{"whole", [](const Tensor& x) { return x.norm(); }},
                    {"rows", [](const Tensor& x) { return x.norm(2, -1); }},
                    {"columns", [](const Tensor& x) { return x.norm(2, {0, 2}); }},
                    {"single", [](const Tensor& x) { return x.unsqueeze(0).norm(2, 0); }},
                    {"high power", [](const Tensor& x) { return x.norm(7, 1); }},
                    {"negative power", [](const Tensor& x) { return x.norm(-2, 1); }},
                    {"std", [](const Tensor& x) { return x.std({1, 3}); }}},
                   1, true);
  // The sum of these squares is out of range, but their mean is not.
  const Tensor spread = tensor({-1.0, 1.0}).repeat({100}) * 0x1p63;
  for (const Device device : {Device(kCPU), sealed_device()})
    CHECK_VALUES(spread.to(device).var(false).cpu(), 0x1p126);
  CHECK_VALUES(normalize(tensor({{6e4, 0.0, 0.0}, {0.0, 0.0, 0.0}}, kFloat16)), {{1, 0, 0}, {0, 0, 0}});
  CHECK_VALUES(normalize(full({1, 4}, 6e4, kFloat16)), {{0.5, 0.5, 0.5, 0.5}});
}

TEST_CASE("the normalisation layers take huge values, and without eps tiny ones") {
  check_everywhere({{"layer", [](const Tensor& x) { return layer_norm(x, {18}, {}, {}, 0); }},
                    {"rms", [](const Tensor& x) { return rms_norm(x, {6, 18}, {}, 0); }},
                    {"group", [](const Tensor& x) { return group_norm(x, 2, {}, {}, 0); }},
                    {"instance", [](const Tensor& x) { return instance_norm(x, {.eps = 0}); }}},
                   0, true);
  const auto filters = [](const Tensor& x) { return (arange(20).view({5, 4, 1, 1}) % 7 - 3).to(x); };
  const BatchNormFuncOptions training{.training = true, .eps = kNoEps};
  check_everywhere(
      {{"batch", [&](const Tensor& x) { return batch_norm(x, {}, {}, training); }},
       {"channels-last",
        [&](const Tensor& x) {
          return batch_norm(x.contiguous(MemoryFormat::ChannelsLast), {}, {}, training);
        }},
       {"convolved", [&](const Tensor& x) { return conv2d_batch_norm(x, filters(x), {}, {}, {}, training); }},
       {"pooled",
        [&](const Tensor& x) {
          return conv2d_batch_norm_relu_pool(x, filters(x), {}, {}, {}, training, 1, 0, 1, 1, 2);
        }}},
      0, false);
}

TEST_CASE(
    "a few huge values leave the other rows, the parameters' gradients and the running statistics right") {
  const Tensor x = randn({4, 3, 40});
  x[1][2].narrow(0, 0, 8).fill_(4e18);
  x[2][0].fill_(1e37);
  const auto layer = [](const std::vector<Tensor>& in) { return layer_norm(in[0], {40}, in[1], in[2]); };
  check_against_float64(layer, {x, randn({40}), randn({40})});
  const auto batch = [](const std::vector<Tensor>& in) {
    return batch_norm(in[0], {}, {}, {in[1], in[2], true});
  };
  check_against_float64(batch, {x, randn({3}), randn({3})});

  const Tensor variance = ones({3});
  batch_norm(x, zeros({3}), variance, {.training = true, .momentum = 1});
  CHECK_CLOSE(variance.slice(0, 1) / x.to(kFloat64).var({0, 2}).slice(0, 1), ones({2}), 1e-6);
}

TEST_SUITE_END();

}  // namespace tenon::test
