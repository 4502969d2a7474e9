// Every operator's samples, with some arguments spoilt at random. Under the sanitizers this also finds reads
// that stray without crashing.

#include <cmath>
#include <cstdlib>
#include <random>

#include "checks.h"

namespace tenon::test {
namespace {

class Spoiler {
 public:
  explicit Spoiler(unsigned seed) : random_(seed) {}

  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  Value spoil(const Value& value) {
    if (const auto* tensor = value.get_if<Tensor>()) return spoil(*tensor);
    if (const auto* tensors = value.get_if<std::vector<Tensor>>()) return spoil(*tensors, ones({2}));
    if (const auto* sizes = value.get_if<std::vector<int64_t>>()) return spoil(*sizes, int64_t{1});
    if (value.get_if<Dtype>()) return any_dtype();
    if (!value.has_value()) return ones({1 + below(3)}, any_dtype());
    const auto* number = value.get_if<Scalar>();
    if (number == nullptr) return value;
    if (number->isBoolean()) return !number->toBool();
    if (!number->isFloatingPoint()) return spoil(number->toLong());
    const double reals[] = {0, -1, 2.5, 1e300, -HUGE_VAL, std::nan("")};
    return reals[below(std::ssize(reals))];
  }

 private:
  Dtype any_dtype() { return static_cast<Dtype>(below(detail::kDtypeCount)); }

  // Large ones are beyond any memory, so that no call takes long.
  int64_t spoil(int64_t number) {
    const int64_t numbers[] = {0, -1, -9, number + 1, number - 1, 9, int64_t{1} << 62, INT64_MAX, INT64_MIN};
    return numbers[below(std::ssize(numbers))];
  }

  template <class T>
  std::vector<T> spoil(std::vector<T> list, const T& extra) {
    if (list.empty() || below(4) == 0) return list.push_back(extra), list;
    if (below(4) == 0) return list.pop_back(), list;
    T& chosen = list[below(std::ssize(list))];
    chosen = spoil(chosen);
    return list;
  }

  Tensor spoil(const Tensor& tensor) {
    if (!tensor.defined()) return ones({1 + below(3)}, any_dtype());
    const Tensor x = tensor.detach();
    if (x.dim() == 0) return below(2) == 0 ? x.to(any_dtype()) : x.expand({below(4)});
    const int64_t d = below(x.dim());
    switch (below(10)) {
      case 0:
        return {};
      case 1:
        return x.to(any_dtype());
      case 2:
        return x.to(kMeta);
      case 3:
        return x.unsqueeze(d);
      case 4:
        return x.sum(d).to(x.dtype());
      case 5:
        return x.slice(d, 0, below(3)).clone();
      case 6:
        return cat({x, x}, d);
      case 7:
        return x.transpose(0, d);
      case 8:
        return x.new_ones({}).expand(x.sizes());
      default:
        if (x.is_floating_point()) return full_like(x, below(2) == 0 ? NAN : INFINITY);
        return full_like(x, spoil(int64_t{100}), kInt64).to(x.dtype());
    }
  }

  std::mt19937 random_;
};

// With tensors of its own, since an operator may write to them.
Value in_dtype(const Value& value, Dtype dtype) {
  const auto convert = [&](const Tensor& x) {
    if (!x.defined()) return x;
    return x.detach()
        .to(x.is_floating_point() ? dtype : x.dtype(), false, true)
        .requires_grad_(x.requires_grad());
  };
  if (value.isTensor()) return convert(value.toTensor());
  if (value.get_if<std::vector<Tensor>>() == nullptr) return value;
  std::vector<Tensor> tensors = value.toTensorVector();
  for (Tensor& tensor : tensors) tensor = convert(tensor);
  return tensors;
}

bool runs(const Operator& op, const Sample& arguments) try {
  for (const Tensor& output : op.call(arguments)) {
    if (output.defined() && output.requires_grad() && output.numel() < 1'000'000)
      output.sum().backward({}, true);
  }
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace

TEST_SUITE_BEGIN("properties");

TEST_CASE("wrong arguments to any operator give a result or an Error") {
  const char* asked = std::getenv("TENON_TEST_ROUNDS");
  const unsigned rounds = asked ? std::stoi(asked) : 200;
  int accepted = 0;
  int refused = 0;
  for (const auto& [name, entry] : builtin_samples()) {
    for (unsigned seed = 0; seed < rounds; ++seed) {
      INFO(name, " with seed ", seed);
      Spoiler spoiler(seed);
      Sample arguments = entry.samples[spoiler.below(std::ssize(entry.samples))];
      for (Value& argument : arguments) argument = in_dtype(argument, seed % 4 == 0 ? kFloat64 : kFloat32);
      const int64_t first = spoiler.below(std::ssize(arguments));
      for (int64_t i = 0; i < std::ssize(arguments); ++i) {
        if (i == first || spoiler.below(8) == 0) arguments[i] = spoiler.spoil(arguments[i]);
      }
      ++(runs(find_operator(name), arguments) ? accepted : refused);
    }
  }
  CHECK(accepted > refused / 10);
  CHECK(refused > accepted / 10);
}

TEST_CASE("an allocation that cannot succeed throws, and the process carries on") {
  const Tensor one = ones({1});
  CHECK_ERROR(empty({int64_t{1} << 50}), "out of memory");
  CHECK_ERROR(one.expand({int64_t{1} << 50}) + 1, "add:", "out of memory");
  CHECK_VALUES(one + 1, {2});
}

TEST_SUITE_END();

}  // namespace tenon::test
