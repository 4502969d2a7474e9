#include "core/src/dispatch/interceptor.h"

#include <algorithm>
#include <map>

#include "checks.h"

namespace tenon::test {
namespace {

using detail::Call;
using detail::Outputs;
using Names = std::vector<std::string>;

class Logging final : public detail::Interceptor {
 public:
  Logging(std::string tag, Names& log) : tag_(std::move(tag)), log_(log) {}

  bool intercept(const Operator& op, const Call& call, Outputs* outputs) override {
    log_.push_back(tag_ + " " + std::string(op.record().label));
    return next(op, call, outputs);
  }

 private:
  std::string tag_;
  Names& log_;
};

// Forward mode in miniature. It has rules for three primitives, and reaches other operators through their
// references. Its own arithmetic goes to the older interceptors alone, so two of them nest.
class Tangents final : public detail::Interceptor {
 public:
  void set(const Tensor& value, const Tensor& tangent) { known_[&value.impl()] = {value, tangent}; }
  Tensor of(const Tensor& value) const {
    const auto found = known_.find(&value.impl());
    return found != known_.end() ? found->second.second : zeros_like(value);
  }

  bool intercept(const Operator& op, const Call& call, Outputs* outputs) override {
    const auto inputs = call.tensors();
    const auto has_tangent = [&](const Tensor* x) { return x->defined() && known_.contains(&x->impl()); };
    if (is_in_rule_ || std::ranges::none_of(inputs, has_tangent)) return next(op, call, outputs);
    if (outputs == nullptr) return false;
    if (op.has_reference()) {
      call.apply_reference(op.record().reference, *outputs);
      return true;
    }
    // The newer interceptors are hidden while the rule runs.
    Interceptor* const newest = std::exchange(detail::innermost_interceptor, this);
    is_in_rule_ = true;
    next(op, call, outputs);
    const Tensor& y = (*outputs)[0];
    const Tensor& a = *inputs[0];
    const Tensor& b = *inputs.back();
    if (op.name() == "tenon::exp") set(y, y * of(a));
    if (op.name() == "tenon::add") set(y, of(a) + of(b));
    if (op.name() == "tenon::mul") set(y, of(a) * b + a * of(b));
    is_in_rule_ = false;
    detail::innermost_interceptor = newest;
    return true;
  }

 private:
  std::map<const void*, std::pair<Tensor, Tensor>> known_;
  bool is_in_rule_ = false;
};

}  // namespace

TEST_SUITE_BEGIN("autograd");

TEST_CASE("interceptors get each call from the newest to the oldest, and may end in any order") {
  const Tensor x = ones({2});
  Names log;
  std::optional<Logging> older(std::in_place, "older", log);
  {
    const Logging newer("newer", log);
    x.exp();
    older.reset();
    x.sin_();
  }
  x.cos();
  CHECK(log == Names{"newer exp", "older exp", "newer sin"});
}

TEST_CASE("a profiler may outlive the autocast scope in which it began, and counts a converted call once") {
  const Tensor x = ones({2, 2});
  std::optional<Profiler> profiler;
  {
    const AutocastGuard autocast(kBFloat16);
    profiler.emplace();
    CHECK(x.mm(x).dtype() == kBFloat16);
  }
  CHECK(x.mm(x).dtype() == kFloat32);
  const std::vector<Profiler::Row> rows = profiler->rows();
  CHECK(std::ranges::find(rows, "mm", &Profiler::Row::name)->calls == 2);
}

TEST_CASE("interceptors can answer calls through references, and nest as function transforms do") {
  const Tensor x = tensor({0.5, -1.0}, kFloat64);
  const Tensor one = ones_like(x);
  Tensor first;
  Tensor second;
  {
    Tangents outer;
    outer.set(x, one);
    {
      Tangents inner;
      inner.set(x, one);
      first = inner.of(addcmul(x, x.exp(), x));
    }
    second = outer.of(first);
  }
  CHECK_CLOSE(first, 1 + x.exp() * (x + 1), 1e-12);
  CHECK_CLOSE(second, x.exp() * (x + 2), 1e-12);
}

TEST_SUITE_END();

}  // namespace tenon::test
