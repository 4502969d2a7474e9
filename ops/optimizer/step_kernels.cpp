// The part of the optimizers' kernels that every back end shares: which parameters take the fused pass.

#include <algorithm>

#include "core/src/device/capture.h"
#include "core/src/tensor/layout.h"
#include "live_step.h"
#include "ops.h"
#include "tenon/backend.h"

namespace tenon {
namespace {

template <class T>
bool any_overlap(std::vector<StepRowsOf<T>> rows) {
  std::ranges::sort(rows, {}, &StepRowsOf<T>::param);
  return std::ranges::adjacent_find(rows, [](const StepRowsOf<T>& a, const StepRowsOf<T>& b) {
           return b.param < a.param + a.count;
         }) != rows.end();
}

// `lists` holds the parameters, the gradients and the state.
template <class T>
void update_all(const AnyStep& step, std::initializer_list<TensorList> all,
                const std::function<void(size_t)>& by_reference) {
  const ArrayRef<TensorList> lists = all;
  std::vector<StepRowsOf<T>> rows;
  for (size_t i = 0; i < lists[0].size(); ++i) {
    const Tensor& param = lists[0][i];
    const auto in_step = [&](TensorList list) {
      return list.empty() || detail::same_strides(param.sizes(), param.strides(), list[i].strides());
    };
    const auto row = [&](size_t list) {
      return list < lists.size() && !lists[list].empty() ? lists[list][i].data_ptr<T>() : nullptr;
    };
    if (!detail::is_dense(param) || !std::ranges::all_of(lists, in_step)) {
      if (LiveStep::options())
        detail::refuse_in_capture(
            "a parameter must be dense and have the same strides as its gradient and optimizer state");
      by_reference(i);
    } else if (param.numel() > 0) {
      rows.push_back({row(0), row(1), {row(2), row(3), row(4)}, param.numel()});
    }
  }
  if (rows.empty()) return;
  const Device device = lists[0][0].device();
  const auto kernel = detail::backend_of(device.type()).service<StepKernelOf<T>>();
  if (!any_overlap(rows)) return kernel(device, step, rows);
  for (const StepRowsOf<T>& one : rows) kernel(device, step, one);
}

TensorList only(TensorList list, size_t index) { return list.empty() ? list : list.slice(index, 1); }

}  // namespace

template <class T>
void add_step_kernels(DeviceType type, std::type_identity_t<StepKernelOf<T>> kernel) {
  detail::backend_of(type).offer<StepKernelOf<T>>(kernel);
  using List = TensorList;
  op::sgd_step.add_kernel(type, dtype_of<T>, [](List params, List grads, List momenta, const SgdStep& step) {
    update_all<T>(step, {params, grads, momenta},
                  [&](size_t i) { sgd_reference(params[i], grads[i], only(momenta, i), step); });
  });
  op::adam_step.add_kernel(
      type, dtype_of<T>,
      [](List params, List grads, List means, List squares, List maxima, const AdamStep& step) {
        update_all<T>(step, {params, grads, means, squares, maxima}, [&](size_t i) {
          adam_reference(params[i], grads[i], means[i], squares[i], only(maxima, i), step);
        });
      });
  op::rmsprop_step.add_kernel(
      type, dtype_of<T>,
      [](List params, List grads, List squares, List momenta, List means, const RmspropStep& step) {
        update_all<T>(step, {params, grads, squares, momenta, means}, [&](size_t i) {
          rmsprop_reference(params[i], grads[i], squares[i], only(momenta, i), only(means, i), step);
        });
      });
  op::adagrad_step.add_kernel(
      type, dtype_of<T>, [](List params, List grads, List sums, const AdagradStep& step) {
        update_all<T>(step, {params, grads, sums},
                      [&](size_t i) { adagrad_reference(params[i], grads[i], sums[i], step); });
      });
  op::adadelta_step.add_kernel(
      type, dtype_of<T>, [](List params, List grads, List squares, List deltas, const AdadeltaStep& step) {
        update_all<T>(step, {params, grads, squares, deltas}, [&](size_t i) {
          adadelta_reference(params[i], grads[i], squares[i], deltas[i], step);
        });
      });
  op::average_step.add_kernel(type, dtype_of<T>, [](List averages, List sources, double weight) {
    update_all<T>(AverageStep{weight}, {averages, sources},
                  [&](size_t i) { average_reference(averages[i], sources[i], weight); });
  });
}

template void add_step_kernels<float>(DeviceType, StepKernelOf<float>);
template void add_step_kernels<double>(DeviceType, StepKernelOf<double>);

}  // namespace tenon
