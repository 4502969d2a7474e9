// A separate program that declares an operator with the public API alone.

#include <tenon/tenon.h>

#include <cmath>

using tenon::Tensor;

namespace {

// Made before anything in the library, and so destroyed last of all, with its graph and its memory.
Tensor survivor;

// The length of (a, b). It is declared before main, and so before anything has touched the library.
const tenon::Op<Tensor(const Tensor&, const Tensor&)> hypot_op({
    .name = "outside::hypot",
    .arguments = {"a", "b"},
    .shape =
        [](const Tensor& a, const Tensor& b) {
          TENON_CHECK(a.sizes() == b.sizes(), "the shapes differ: {} and {}", a.sizes(), b.sizes());
          return tenon::TensorSpec{.sizes = a.sizes(), .dtype = a.dtype()};
        },
    .gradient =
        [](tenon::Recorder& recorder, const Tensor& a, const Tensor& b) {
          return [a = recorder.save(a), b = recorder.save(b),
                  length = recorder.save_output()](tenon::BackwardPass& pass) {
            if (pass.needs(0)) pass.set(0, pass.grad() * pass[a] / pass[length]);
            if (pass.needs(1)) pass.set(1, pass.grad() * pass[b] / pass[length]);
          };
        },
});

void hypot_kernel(Tensor& out, const Tensor& a, const Tensor& b) {
  const Tensor dense_a = a.contiguous();
  const Tensor dense_b = b.contiguous();
  const auto* x = dense_a.data_ptr<double>();
  const auto* y = dense_b.data_ptr<double>();
  auto* length = out.data_ptr<double>();
  tenon::parallel_for(0, out.numel(), 4096, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) length[i] = std::hypot(x[i], y[i]);
  });
}

}  // namespace

int main() try {
  hypot_op.add_kernel(tenon::kCPU, tenon::kFloat64, hypot_kernel);
  const auto options = tenon::dtype(tenon::kFloat64).requires_grad(true);
  const Tensor a = tenon::tensor({3.0, 5.0}, options);
  const Tensor b = tenon::tensor({4.0, 12.0}, options);
  survivor = hypot_op(a, b);
  survivor.sum().backward({}, /*retain_graph*/ true);
  TENON_CHECK(a.grad().allclose(tenon::tensor({3.0 / 5, 5.0 / 13}, tenon::kFloat64)), "wrong gradient: {}",
              a.grad());

  const auto by_name = [](const std::vector<Tensor>& v) {
    return tenon::find_operator("outside::hypot").call({v[0], v[1]})[0];
  };
  const tenon::GradcheckResult second = tenon::gradgradcheck(by_name, {a, b});
  TENON_CHECK(second, "second derivatives {}", second);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
