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

// The gradient to descend along: turned around to maximize, and with the weight decay in it.
struct Downhill {
  Pack direction;
  Pack decay;
  bool decays;

  HWY_INLINE Downhill(bool maximize, double weight_decay)
      : direction(maximize ? -1 : 1), decay(weight_decay), decays(weight_decay != 0) {}
  HWY_INLINE Pack operator()(Pack grad, Pack weight) const {
    return decays ? fma(weight, decay, grad * direction) : grad * direction;
  }
};

void sgd_update(float* param, const float* grad, float* momenta, int64_t count, SgdStep step) {
  const Downhill downhill(step.maximize, step.weight_decay);
  const Pack momentum(step.momentum);
  const Pack intake(1 - step.dampening);
  const Pack descent(-step.lr);
  for_each_pack(count, [=](auto at) HWY_ATTR {
    const Pack weight = at.load(param);
    Pack update = downhill(at.load(grad), weight);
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
  const Downhill downhill(step.maximize, step.decoupled ? 0 : step.weight_decay);
  const Pack keep(step.decoupled ? 1 - step.lr * step.weight_decay : 1);
  const Pack mean_intake(1 - step.beta1);
  const Pack beta2(step.beta2);
  const Pack square_intake(1 - step.beta2);
  const Pack correction(step.deviation_correction());
  const Pack eps(step.eps);
  const Pack descent(-step.step_size());
  for_each_pack(count, [=](auto at) HWY_ATTR {
    const Pack weight = at.load(param);
    const Pack g = downhill(at.load(grad), weight);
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

void rmsprop_update(float* param, const float* grad, float* squares, float* momenta, float* means,
                    int64_t count, const RmspropStep& step) {
  const Downhill downhill(step.maximize, step.weight_decay);
  const Pack alpha(step.alpha);
  const Pack intake(1 - step.alpha);
  const Pack eps(step.eps);
  const Pack momentum(step.momentum);
  const Pack descent(-step.lr);
  for_each_pack(count, [=](auto at) HWY_ATTR {
    const Pack weight = at.load(param);
    const Pack g = downhill(at.load(grad), weight);
    Pack variance = fma(g * intake, g, at.load(squares) * alpha);
    at.store(squares, variance);
    if (means) {
      const Pack mean = fma(g - at.load(means), intake, at.load(means));
      at.store(means, without_subnormals(mean));
      variance = fma(-mean, mean, variance);
    }
    Pack update = g / (sqrt(variance) + eps);
    if (momenta) {
      update = fma(at.load(momenta), momentum, update);
      at.store(momenta, without_subnormals(update));
    }
    at.store(param, fma(update, descent, weight));
  });
}

void adagrad_update(float* param, const float* grad, float* sums, int64_t count, const AdagradStep& step) {
  const Downhill downhill(step.maximize, step.weight_decay);
  const Pack eps(step.eps);
  const Pack descent(-step.lr);
  for_each_pack(count, [=](auto at) HWY_ATTR {
    const Pack weight = at.load(param);
    const Pack g = downhill(at.load(grad), weight);
    const Pack sum = fma(g, g, at.load(sums));
    at.store(sums, sum);
    at.store(param, fma(g / (sqrt(sum) + eps), descent, weight));
  });
}

void adadelta_update(float* param, const float* grad, float* squares, float* deltas, int64_t count,
                     const AdadeltaStep& step) {
  const Downhill downhill(step.maximize, step.weight_decay);
  const Pack rho(step.rho);
  const Pack intake(1 - step.rho);
  const Pack eps(step.eps);
  const Pack descent(-step.lr);
  for_each_pack(count, [=](auto at) HWY_ATTR {
    const Pack weight = at.load(param);
    const Pack g = downhill(at.load(grad), weight);
    const Pack square = fma(g * intake, g, at.load(squares) * rho);
    const Pack delta = sqrt(at.load(deltas) + eps) / sqrt(square + eps) * g;
    at.store(squares, without_subnormals(square));
    at.store(deltas, without_subnormals(fma(delta * intake, delta, at.load(deltas) * rho)));
    at.store(param, fma(delta, descent, weight));
  });
}

void average_update(float* averages, const float* source, int64_t count, double weight) {
  const Pack intake(weight);
  for_each_pack(count, [=](auto at) HWY_ATTR {
    const Pack average = at.load(averages);
    at.store(averages, without_subnormals(fma(at.load(source) - average, intake, average)));
  });
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(sgd_update);
HWY_EXPORT(adam_update);
HWY_EXPORT(rmsprop_update);
HWY_EXPORT(adagrad_update);
HWY_EXPORT(adadelta_update);
HWY_EXPORT(average_update);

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
void update_all(TensorList params, std::initializer_list<TensorList> companions,
                const std::function<void(const Piece&)>& fast, const std::function<void(size_t)>& slow) {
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

void rmsprop_kernel(TensorList params, TensorList grads, TensorList squares, TensorList momenta,
                    TensorList means, const RmspropStep& step) {
  update_all(
      params, {grads, squares, momenta, means},
      [&](const Piece& p) {
        HWY_DYNAMIC_DISPATCH(rmsprop_update)(p.in(params), p.in(grads), p.in(squares), p.in(momenta),
                                             p.in(means), p.count, step);
      },
      [&](size_t i) {
        rmsprop_reference(params[i], grads[i], squares[i], only(momenta, i), only(means, i), step);
      });
}

void adagrad_kernel(TensorList params, TensorList grads, TensorList sums, const AdagradStep& step) {
  update_all(
      params, {grads, sums},
      [&](const Piece& p) {
        HWY_DYNAMIC_DISPATCH(adagrad_update)(p.in(params), p.in(grads), p.in(sums), p.count, step);
      },
      [&](size_t i) { adagrad_reference(params[i], grads[i], sums[i], step); });
}

void adadelta_kernel(TensorList params, TensorList grads, TensorList squares, TensorList deltas,
                     const AdadeltaStep& step) {
  update_all(
      params, {grads, squares, deltas},
      [&](const Piece& p) {
        HWY_DYNAMIC_DISPATCH(adadelta_update)(p.in(params), p.in(grads), p.in(squares), p.in(deltas), p.count,
                                              step);
      },
      [&](size_t i) { adadelta_reference(params[i], grads[i], squares[i], deltas[i], step); });
}

void average_kernel(TensorList averages, TensorList sources, double weight) {
  update_all(
      averages, {sources},
      [&](const Piece& p) {
        HWY_DYNAMIC_DISPATCH(average_update)(p.in(averages), p.in(sources), p.count, weight);
      },
      [&](size_t i) { average_reference(averages[i], sources[i], weight); });
}

}  // namespace

void add_optimizer_kernels() {
  op::sgd_step.add_kernel(kCPU, kFloat32, sgd_kernel);
  op::adam_step.add_kernel(kCPU, kFloat32, adam_kernel);
  op::rmsprop_step.add_kernel(kCPU, kFloat32, rmsprop_kernel);
  op::adagrad_step.add_kernel(kCPU, kFloat32, adagrad_kernel);
  op::adadelta_step.add_kernel(kCPU, kFloat32, adadelta_kernel);
  op::average_step.add_kernel(kCPU, kFloat32, average_kernel);
}

}  // namespace tenon::cpu
#endif
