// check-printer runs this under gdb, and prints the local variables of main.

#include <tenon/tenon.h>

#include <cmath>

using tenon::Tensor;

namespace {

constexpr uintptr_t kWildAddress = 8;

void stop_here() {}

Tensor pair_of(tenon::Dtype dtype, double first, double second) {
  return tenon::tensor({first, second}, tenon::kFloat64).to(dtype);
}

}  // namespace

int main() {
  const Tensor undefined;
  const Tensor matrix = tenon::arange(12, tenon::kFloat32).view({3, 4});
  [[maybe_unused]] const Tensor& reference = matrix;
  const Tensor strided = matrix.t().slice(0, 1, 3);
  const Tensor scalar = matrix[2][1];
  const Tensor empty = tenon::zeros({0, 3});
  const Tensor huge = scalar.expand({1000000, 1000000});
  const Tensor rank_six = matrix.view({1, 1, 2, 1, 3, 2});
  const Tensor on_meta = tenon::empty({2, 5}, tenon::kMeta);
  const Tensor bools = pair_of(tenon::kBool, 1, 0);
  const Tensor uint8s = pair_of(tenon::kUInt8, 200, 1);
  const Tensor int8s = pair_of(tenon::kInt8, -100, 1);
  const Tensor int16s = pair_of(tenon::kInt16, -30000, 1);
  const Tensor int32s = pair_of(tenon::kInt32, -70000, 1);
  const Tensor int64s = pair_of(tenon::kInt64, -5e10, 1);
  const Tensor float16s = pair_of(tenon::kFloat16, -1.5, INFINITY);
  const Tensor bfloat16s = pair_of(tenon::kBFloat16, -1.5, 131072);
  const Tensor float64s = pair_of(tenon::kFloat64, 1e300, NAN);
  const tenon::nn::Parameter parameter(tenon::ones({2}));
  const tenon::nn::Parameter absent;
  const tenon::nn::Buffer buffer(tenon::zeros({1}));
  // A variable that has not been initialised yet holds a wild pointer, as this one seems to.
  [[maybe_unused]] const Tensor& wild = *reinterpret_cast<const Tensor*>(&kWildAddress);
  stop_here();
}
