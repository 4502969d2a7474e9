#include "anomaly.h"

#include <algorithm>
#include <cmath>

#include "autograd/src/graph/graph.h"
#include "core/src/dispatch/dispatch.h"
#include "core/src/dispatch/interceptor.h"
#include "core/src/tensor/raw_tensor.h"
#include "tenon/backend.h"
#include "tenon/debugging.h"

namespace tenon {
namespace {

class NanCheck final : detail::Interceptor {
  bool intercept(const Operator& op, const detail::Call& call, detail::Outputs* outputs) override {
    if (!detail::looking_for_nan) return next(op, call, outputs);
    const detail::InsideOperator inside;
    if (op.traits().view) return next(op, call, outputs);
    std::string source;
    detail::Outputs written;
    for (const detail::Call::Input& input : call.inputs) {
      if (is_target(op, call, input, outputs == nullptr)) written.push_back(*input.tensor);
      if (detail::has_nan(*input.tensor)) source = detail::message("'{}'", {op.arguments()[input.argument]});
    }
    if (!next(op, call, outputs)) return false;
    if (outputs != nullptr) written.append(*outputs);
    detail::check_results(written, source);
    return true;
  }
};

thread_local std::optional<NanCheck> nan_check;

template <class T>
bool has_nan_as(const Tensor& tensor) {
  const Tensor values = detail::contiguous_on_host(tensor, dtype_of<T>);
  const T* first = values.data_ptr<T>();
  return std::any_of(first, first + values.numel(), [](T value) { return std::isnan(value); });
}

}  // namespace

bool autograd::AnomalyMode::is_enabled() { return nan_check.has_value(); }
void autograd::AnomalyMode::set_enabled(bool enabled) {
  detail::looking_for_nan = enabled;
  if (!enabled) nan_check.reset();
  if (enabled && !nan_check) nan_check.emplace();
}

constinit thread_local bool detail::looking_for_nan = false;

bool detail::has_nan(const Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_floating_point()) return false;
  if (!tensor.impl().storage->backend().holds_data() || is_placeholder(tensor)) return false;
  return tensor.dtype() == kFloat64 ? has_nan_as<double>(tensor) : has_nan_as<float>(tensor);
}

void detail::check_results(TensorList results, std::string_view source) {
  for (const Tensor& result : results) {
    if (!has_nan(result)) continue;
    TENON_CHECK(source.empty(),
                "the result ({}) holds a NaN, but so did {} before this call, and no operator in anomaly "
                "mode made that NaN; look for its cause in earlier code or in the data",
                OutputInfo::of(result), source);
    TENON_FAIL("it made a NaN in its result ({})", OutputInfo::of(result));
  }
}

}  // namespace tenon
