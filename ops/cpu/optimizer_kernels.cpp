// An optimizer's step in one pass over each parameter, and one parallel loop over all of them.

#include "kernel_support.h"
#include "optimizer_steps.h"
#include "simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimizer_kernels.cpp"
#include <hwy/foreach_target.h>

#include "pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

// A moment whose gradient stays 0, as behind a dead ReLU, decays into the subnormals and sticks there. Many
// CPUs are slow on those, and no weight could feel one.
HWY_INLINE Pack without_subnormals(Pack moment) {
  return select(abs(moment) < Pack(0x1p-126), Pack(0), moment);
}

void sgd_update(float* param, const float* grad, float* momenta, int64_t count, SgdStep step) {
  const Pack direction(step.maximize ? -1 : 1);
  const Pack decay(step.weight_decay);
  const Pack momentum(step.momentum);
  const Pack intake(1 - step.dampening);
  const Pack descent(-step.lr);
  const bool decays = step.weight_decay != 0;
  for_each_pack(count, [=](auto at) HWY_ATTR {
    const Pack weight = at.load(param);
    Pack update = at.load(grad) * direction;
    if (decays) update = fma(weight, decay, update);
    if (momenta) {
      const Pack velocity = step.first ? update : fma(update, intake, at.load(momenta) * momentum);
      at.store(momenta, without_subnormals(velocity));
      update = step.nesterov ? fma(velocity, momentum, update) : velocity;
    }
    at.store(param, fma(update, descent, weight));
  });
}

void adam_update(float* param, const float* grad, float* means, float* squares, float* maxima, int64_t count,
                 const AdamStep& step) {
  const Pack direction(step.maximize ? -1 : 1);
  const Pack decay(step.weight_decay);
  const Pack keep(step.decoupled ? 1 - step.lr * step.weight_decay : 1);
  const Pack mean_intake(1 - step.beta1);
  const Pack beta2(step.beta2);
  const Pack square_intake(1 - step.beta2);
  const Pack correction(step.deviation_correction());
  const Pack eps(step.eps);
  const Pack descent(-step.step_size());
  const bool decays_gradient = !step.decoupled && step.weight_decay != 0;
  for_each_pack(count, [=](auto at) HWY_ATTR {
    const Pack weight = at.load(param);
    Pack g = at.load(grad) * direction;
    if (decays_gradient) g = fma(weight, decay, g);
    const Pack mean = fma(g - at.load(means), mean_intake, at.load(means));
    Pack square = fma(g * square_intake, g, at.load(squares) * beta2);
    at.store(means, without_subnormals(mean));
    at.store(squares, square);
    if (maxima) {
      square = select(at.load(maxima) > square, at.load(maxima), square);
      at.store(maxima, square);
    }
    at.store(param, fma(mean / fma(sqrt(square), correction, eps), descent, weight * keep));
  });
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(sgd_update);
HWY_EXPORT(adam_update);

// A run of one parameter, and of the tensors that go with it.
struct Piece {
  size_t tensor;
  int64_t begin;
  int64_t count;

  float* in(TensorList list) const { return list.empty() ? nullptr : elements(list[tensor]) + begin; }
};

TensorList only(TensorList list, size_t index) { return list.empty() ? list : list.slice(index, 1); }

bool any_overlap(TensorList tensors) {
  std::vector<std::pair<const char*, const char*>> ranges;
  for (const Tensor& tensor : tensors) {
    if (tensor.numel() > 0) {
      ranges.emplace_back(elements<char>(tensor), elements<char>(tensor) + tensor.nbytes());
    }
  }
  std::ranges::sort(ranges);
  return std::ranges::adjacent_find(
             ranges, [](const auto& a, const auto& b) { return b.first < a.second; }) != ranges.end();
}

// Gives `fast` the pieces of each parameter that lies in memory as its companions do, and `slow` the others.
template <class Fast, class Slow>
void update_all(TensorList params, std::initializer_list<TensorList> companions, const Fast& fast,
                const Slow& slow) {
  std::vector<Piece> pieces;
  for (size_t i = 0; i < params.size(); ++i) {
    const Tensor& param = params[i];
    const auto in_step = [&](TensorList list) {
      return list.empty() || detail::same_strides(param.sizes(), param.strides(), list[i].strides());
    };
    if (!detail::is_dense(param) || !std::ranges::all_of(companions, in_step)) {
      slow(i);
      continue;
    }
    for (int64_t begin = 0; begin < param.numel(); begin += kTaskElements / 2) {
      pieces.push_back({i, begin, std::min(kTaskElements / 2, param.numel() - begin)});
    }
  }
  // Parameters that might overlap are updated in order, on one thread.
  parallel_for(0, std::ssize(pieces), any_overlap(params) ? std::ssize(pieces) : 1,
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; ++i) fast(pieces[i]);
               });
}

void sgd_kernel(TensorList params, TensorList grads, TensorList momenta, const SgdStep& step) {
  update_all(
      params, {grads, momenta},
      [&](const Piece& p) {
        HWY_DYNAMIC_DISPATCH(sgd_update)(p.in(params), p.in(grads), p.in(momenta), p.count, step);
      },
      [&](size_t i) { sgd_reference(params[i], grads[i], only(momenta, i), step); });
}

void adam_kernel(TensorList params, TensorList grads, TensorList means, TensorList squares, TensorList maxima,
                 const AdamStep& step) {
  update_all(
      params, {grads, means, squares, maxima},
      [&](const Piece& p) {
        HWY_DYNAMIC_DISPATCH(adam_update)(p.in(params), p.in(grads), p.in(means), p.in(squares), p.in(maxima),
                                          p.count, step);
      },
      [&](size_t i) { adam_reference(params[i], grads[i], means[i], squares[i], only(maxima, i), step); });
}

}  // namespace

void add_optimizer_kernels() {
  op::sgd_step.add_kernel(kCPU, kFloat32, sgd_kernel);
  op::adam_step.add_kernel(kCPU, kFloat32, adam_kernel);
}

}  // namespace tenon::cpu
#endif
