// Swish with a learnable slope, x * sigmoid(beta * x), added to Tenon from outside in both ways: as a
// Function and as a registered operator. Each is checked, and then trains a small network.

#include <tenon/tenon.h>

#include <cmath>

#include "swish_on_gpu.h"

namespace nn = tenon::nn;
using tenon::Tensor;
using tenon::autograd::AutogradContext;
using tenon::autograd::variable_list;

namespace {

// The gradients of x and of beta. Being made of operators, they can be differentiated again.
std::pair<Tensor, Tensor> swish_gradients(const Tensor& grad, const Tensor& x, const Tensor& beta) {
  const Tensor gate = (beta * x).sigmoid();
  const Tensor through_gate = grad * x * gate * (1 - gate);
  return {grad * gate + through_gate * beta, (through_gate * x).sum()};
}

// The first way: a Function gives some operators a gradient of your own.
struct SwishFunction : tenon::autograd::Function<SwishFunction> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& beta) {
    context->save_for_backward({x, beta});
    return x * (beta * x).sigmoid();
  }
  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const auto [dx, dbeta] = swish_gradients(grads[0], saved[0], saved[1]);
    return {dx, dbeta};
  }
};

// The second way: an operator also has kernels, a name and a shape rule, and runs on kMeta.
const tenon::Op<Tensor(const Tensor&, const Tensor&)> swish_op({
    .name = "example::swish",
    .arguments = {"x", "beta"},
    .shape =
        [](const Tensor& x, const Tensor& beta) {
          TENON_CHECK(x.is_floating_point() && beta.dtype() == x.dtype(),
                      "needs one floating-point dtype, got {} and {}", x.dtype(), beta.dtype());
          TENON_CHECK(beta.dim() == 0, "beta must have no dimensions, got shape {}", beta.sizes());
          return tenon::TensorSpec{.sizes = x.sizes(), .dtype = x.dtype()};
        },
    .reference = [](const Tensor& x, const Tensor& beta) { return x * (beta * x).sigmoid(); },
    .gradient =
        [](tenon::Recorder& recorder, const Tensor& x, const Tensor& beta) {
          return [x = recorder.save(x), beta = recorder.save(beta)](tenon::BackwardPass& pass) {
            const auto [dx, dbeta] = swish_gradients(pass.grad(), pass[x], pass[beta]);
            pass.set(0, dx);
            pass.set(1, dbeta);
          };
        },
});

// One pass in place of the reference's three. Wherever there is no kernel, the reference still runs.
void swish_kernel(Tensor& out, const Tensor& x, const Tensor& beta) {
  const Tensor dense = x.contiguous();
  const auto* in = dense.data_ptr<float>();
  const auto slope = beta.item<float>();
  auto* result = out.data_ptr<float>();
  tenon::parallel_for(0, out.numel(), /*grain*/ 8192, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) result[i] = in[i] / (1 + std::exp(-slope * in[i]));
  });
}

using Activation = Tensor (*)(const Tensor& x, const Tensor& beta);
Tensor by_function(const Tensor& x, const Tensor& beta) { return SwishFunction::apply(x, beta); }
Tensor by_operator(const Tensor& x, const Tensor& beta) { return swish_op(x, beta); }

struct Swish : nn::Module {
  nn::Parameter beta{tenon::ones({})};
  TENON_FIELDS(beta)
  Activation activation;

  explicit Swish(Activation activation) : activation(activation) {}
  Tensor operator()(const Tensor& x) const { return activation(x, beta); }
};

Tensor variable(tenon::IntArrayRef sizes) { return tenon::randn(sizes, tenon::kFloat64).requires_grad_(); }

void check_both() {
  const auto function = [](const variable_list& v) { return by_function(v[0], v[1]); };
  for (const auto check : {tenon::gradcheck, tenon::gradgradcheck}) {
    const tenon::GradcheckResult result = check(function, {variable({3, 4}), variable({})}, {});
    TENON_CHECK(result, "the Function {}", result);
  }
  std::cout << "The Function's first and second derivatives match finite differences.\n";

  const tenon::CheckOpResult result =
      tenon::check_op(swish_op, {{variable({3, 7}), variable({})}, {variable({0}), variable({})}});
  TENON_CHECK(result, "{}", result);
  std::cout << "check_op: " << result << ".\n";

  const Tensor huge = tenon::empty({1 << 20, 1 << 20}, tenon::kMeta);
  const Tensor shape = tenon::find_operator("example::swish").call({huge, huge.new_ones({})})[0];
  TENON_CHECK(shape.is_meta() && shape.sizes() == huge.sizes(), "on kMeta it gave {}", shape);
  std::cout << "Called by name on kMeta, it gives " << shape.sizes() << " without memory.\n";
}

// The last GPU, which is not the current one if there are several.
[[maybe_unused]] void check_on_gpu() {
  if (!tenon::cuda::is_available()) {
    std::cout << "There is no GPU, so the CUDA kernel does not run.\n";
    return;
  }
  const tenon::Device gpu(tenon::kCUDA, tenon::cuda::device_count() - 1);
  const tenon::CheckOpResult result =
      tenon::check_op(swish_op, {{variable({3, 301}).t(), variable({})}, {variable({0}), variable({})}},
                      {.device = gpu, .only = tenon::OpCheck::OtherDevice});
  TENON_CHECK(result, "{}", result);
  std::cout << "The CUDA kernel on " << gpu << " matches the CPU.\n";
}

// Fits a sine, and returns the beta that it learnt.
double train(const char* name, Activation activation) {
  tenon::manual_seed(0);
  nn::Sequential model{nn::Linear(1, 32), Swish(activation), nn::Linear(32, 1)};
  tenon::optim::Adam optimizer(model.parameters(), {.lr = 0.02});
  tenon::optim::CosineAnnealingLR schedule(optimizer, /*t_max*/ 400);
  const Tensor x = tenon::linspace(-3, 3, 256).unsqueeze(1);
  for (int step = 0; step < 400; ++step) {
    optimizer.zero_grad();
    tenon::mse_loss(model(x), x.sin()).backward();
    optimizer.step();
    schedule.step();
  }
  const auto loss = tenon::mse_loss(model(x), x.sin()).item<double>();
  const auto beta = model.at<Swish>(1).beta.item<double>();
  std::cout << "Trained with the " << name << ": loss " << loss << ", beta from 1 to " << beta << ".\n";
  TENON_CHECK(loss < 1e-3 && std::abs(beta - 1) > 0.05, "the network with the {} did not learn", name);
  return beta;
}

}  // namespace

int main() try {
  swish_op.add_kernel(tenon::kCPU, tenon::kFloat32, swish_kernel);
  check_both();
#ifdef WITH_CUDA
  swish_op.add_kernel(tenon::kCUDA, tenon::kFloat32, swish_on_gpu);
  check_on_gpu();
#endif
  const double first = train("Function", by_function);
  const double second = train("operator", by_operator);
  TENON_CHECK(std::abs(first - second) < 1e-3, "the two learnt different betas, {} and {}", first, second);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "custom_op: " << error.what() << '\n';
  return 1;
}
