#include "anomaly.h"

#include <algorithm>
#include <cmath>

#include "autograd/src/graph/graph.h"
#include "core/src/tensor/raw_tensor.h"
#include "tenon/backend.h"
#include "tenon/debugging.h"

namespace tenon {
namespace {

constinit thread_local bool anomaly_mode = false;

template <class T>
bool has_nan_as(const Tensor& tensor) {
  const Tensor values = detail::contiguous_on_host(tensor, dtype_of<T>);
  const T* first = values.data_ptr<T>();
  return std::any_of(first, first + values.numel(), [](T value) { return std::isnan(value); });
}

}  // namespace

bool autograd::AnomalyMode::is_enabled() { return anomaly_mode; }
void autograd::AnomalyMode::set_enabled(bool enabled) { anomaly_mode = detail::looking_for_nan = enabled; }

constinit thread_local bool detail::looking_for_nan = false;

bool detail::has_nan(const Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_floating_point()) return false;
  if (!tensor.impl().storage->backend().holds_data()) return false;
  return tensor.dtype() == kFloat64 ? has_nan_as<double>(tensor) : has_nan_as<float>(tensor);
}

void detail::check_results(TensorList results, std::string_view source) {
  for (const Tensor& result : results) {
    if (!has_nan(result)) continue;
    TENON_CHECK(source.empty(),
                "its result ({}) holds a NaN, but so did {}, which no operator in anomaly mode made",
                OutputInfo::of(result), source);
    TENON_FAIL("it made a NaN in its result ({})", OutputInfo::of(result));
  }
}

}  // namespace tenon
