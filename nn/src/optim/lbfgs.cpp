#include "tenon/optim/lbfgs.h"

#include <algorithm>
#include <cmath>

#include "float32_copies.h"
#include "line_search.h"
#include "nn/src/distributed/sharding.h"
#include "nn/src/training/saved_state.h"
#include "ops/support/rules.h"
#include "tenon/grad_mode.h"
#include "tenon/ops.h"

namespace tenon::optim {
// Inline, since OptimizerWith finds the first two through the options' namespace.
inline namespace {

void visit_options(LBFGSOptions& options, const auto& member) {
  member("lr", options.lr);
  member("max_iter", options.max_iter);
  member("max_eval", options.max_eval);
  member("tolerance_grad", options.tolerance_grad);
  member("tolerance_change", options.tolerance_change);
  member("history_size", options.history_size);
  member("line_search_fn", options.line_search_fn);
}

void validate(const LBFGSOptions& o, TensorList params) {
  TENON_CHECK(o.max_iter >= 0 && o.max_iter <= INT32_MAX && o.max_eval >= 0 && o.history_size > 0,
              "max_iter must be from 0 to 2^31 - 1, max_eval at least 0 and history_size at least 1, got {}, "
              "{} and {}",
              o.max_iter, o.max_eval, o.history_size);
  TENON_CHECK(o.line_search_fn.empty() || o.line_search_fn == "strong_wolfe",
              "line_search_fn must be empty or 'strong_wolfe', got '{}'", o.line_search_fn);
  for (const Tensor& param : params) {
    TENON_CHECK(param.dtype() == params[0].dtype() && param.device() == params[0].device(),
                "the parameters must share a dtype and a device, got {} on {} and {} on {}",
                params[0].dtype(), params[0].device(), param.dtype(), param.device());
    TENON_CHECK(!detail::sharding_of(param), "parameters that are sharded across ranks are not supported");
  }
}

// The probes that a line search needs at most, in practice.
constexpr int64_t kWholeSearch = 25;

double dot_of(const Tensor& a, const Tensor& b) { return (a * b).sum().item<double>(); }
double largest(const Tensor& vector) { return vector.abs().max().item<double>(); }

// All the parameters as one vector, and the loss as a function of it.
class Problem {
 public:
  // `precise` has the float32 copy of each 16-bit parameter, and each other parameter itself.
  Problem(const std::vector<Tensor>& params, std::vector<Tensor> precise,
          const std::function<Tensor()>& closure)
      : params_(params), precise_(std::move(precise)), closure_(closure) {}

  // At the parameters as they are. The slope is left to the caller.
  Probe evaluate() {
    const Tensor loss = [&] {
      const AutoGradMode recording(true);
      return closure_();
    }();
    TENON_CHECK(loss.defined() && loss.numel() == 1, "the closure must return a loss of one element");
    if (calls++ == 0) first_loss = loss;
    std::vector<Tensor> grads;
    bool has_gradient = false;
    for (const Tensor& param : params_) {
      const bool counts = param.requires_grad() && param.grad().defined();
      grads.push_back(counts ? param.grad().reshape({-1}) : param.new_zeros({param.numel()}));
      has_gradient = has_gradient || counts;
    }
    TENON_CHECK(has_gradient, "the closure gave no parameter a gradient; it must call backward");
    return {0, loss.item<double>(), 0, widen(cat(grads))};
  }

  void move(const Tensor& direction, double distance) const {
    int64_t offset = 0;
    for (size_t i = 0; i < params_.size(); ++i) {
      const Tensor part = direction.narrow(0, offset, params_[i].numel()).view(params_[i].sizes());
      if (params_[i].requires_grad()) set(i, precise_[i].add_(part, distance));
      offset += params_[i].numel();
    }
  }

  // The parameters get their old bits back, also if the closure throws.
  Probe probe(const Tensor& direction, double distance) {
    std::vector<Tensor> before;
    before.reserve(params_.size());
    for (const Tensor& values : precise_) before.push_back(values.clone());
    const auto restore = [&] {
      for (size_t i = 0; i < params_.size(); ++i) set(i, precise_[i].copy_(before[i]));
    };
    try {
      move(direction, distance);
      const Probe there = evaluate();
      restore();
      return {distance, there.loss, dot_of(there.grad, direction), there.grad};
    } catch (...) {
      restore();
      throw;
    }
  }

  int64_t calls = 0;
  Tensor first_loss;

 private:
  void set(size_t index, const Tensor& values) const {
    if (!values.is_same(params_[index])) params_[index].copy_(values);
  }

  const std::vector<Tensor>& params_;
  std::vector<Tensor> precise_;
  const std::function<Tensor()>& closure_;
};

std::string pair_key(size_t index, const char* name) {
  return detail::message("history.{}.{}", {index, name});
}

}  // namespace

template class OptimizerWith<LBFGSOptions>;

LBFGS::LBFGS(Params params, const LBFGSOptions& options)
    : OptimizerWith("LBFGS", {{}, 0}, {{std::move(params), options}}) {}

void LBFGS::step() { TENON_FAIL("LBFGS: step needs a closure that computes the loss and its gradients"); }

// A pair without positive curvature would let the direction point uphill, so it is dropped.
void LBFGS::remember(const Tensor& grad, int64_t history_size) {
  // The history follows the parameters through Module::to.
  std::vector<Pair>& pairs = history_.pairs;
  for (Pair& pair : pairs) pair = {pair.move.to(grad), pair.change.to(grad), pair.curvature};
  const Tensor move = history_.last_move.to(grad);
  const Tensor change = grad - history_.last_grad.to(grad);
  if (const double curvature = dot_of(move, change); curvature > 1e-10)
    pairs.push_back({move, change, curvature});
  if (std::ssize(pairs) > history_size) pairs.erase(pairs.begin(), pairs.end() - history_size);
}

// The two-loop recursion (Nocedal and Wright, algorithm 7.4).
Tensor LBFGS::direction_at(const Tensor& grad) const {
  const std::vector<Pair>& pairs = history_.pairs;
  Tensor direction = -grad;
  std::vector<double> shares(pairs.size());
  for (size_t i = pairs.size(); i-- > 0;) {
    shares[i] = dot_of(pairs[i].move, direction) / pairs[i].curvature;
    direction.sub_(pairs[i].change, shares[i]);
  }
  if (!pairs.empty())
    direction.mul_(pairs.back().curvature / dot_of(pairs.back().change, pairs.back().change));
  for (size_t i = 0; i < pairs.size(); ++i) {
    direction.add_(pairs[i].move, shares[i] - dot_of(pairs[i].change, direction) / pairs[i].curvature);
  }
  return direction;
}

Tensor LBFGS::step(const std::function<Tensor()>& closure) try {
  TENON_CHECK(closure,
              "the closure is an empty function; pass one that computes the loss and calls backward");
  TENON_CHECK(group_count() == 1, "only one parameter group is supported, got {}", group_count());
  check_groups();
  const NoGradGuard no_grad;
  const auto [params, o] = param_groups()[0];
  const int64_t max_eval = o.max_eval > 0 ? o.max_eval : o.max_iter * 5 / 4;
  std::vector<Tensor> precise = params;
  for (Tensor& values : precise) {
    if (detail::needs_float32_copy(values)) values = float32_copy_of(values);
  }
  Problem problem(params, std::move(precise), closure);
  Probe here = problem.evaluate();
  prepare_step();
  for (int64_t iteration = 1; iteration <= o.max_iter && !(largest(here.grad) <= o.tolerance_grad);
       ++iteration) {
    const bool is_first = !history_.last_move.defined();
    if (!is_first) remember(here.grad, o.history_size);
    const Tensor direction = direction_at(here.grad);
    const Probe origin{0, here.loss, dot_of(here.grad, direction), here.grad};
    // Nothing is known of the scale at first, so that move is short.
    double distance = is_first ? o.lr * std::min(1.0, 1 / here.grad.abs().sum().item<double>()) : o.lr;
    const bool is_level = origin.slope > -o.tolerance_change;
    if (!is_level && !o.line_search_fn.empty()) {
      const auto search = [&](int64_t more_probes) {
        return search_line([&](double at) { return problem.probe(direction, at); }, origin, distance,
                           more_probes, o.tolerance_change / largest(direction));
      };
      // If a step's first search runs out of calls before it finds a lower loss, every later step repeats it.
      const int64_t left = max_eval - problem.calls;
      here = search(iteration == 1 && o.max_eval == 0 ? std::max(left, kWholeSearch) : left);
      if (iteration == 1 && here.distance == 0 && o.max_eval > 0 && left < kWholeSearch)
        here = search(kWholeSearch);
      distance = here.distance;
    }
    history_.last_move = direction * distance;
    history_.last_grad = origin.grad;
    if (is_level) break;

    problem.move(direction, distance);
    if (o.line_search_fn.empty() && iteration < o.max_iter) here = problem.evaluate();
    if (problem.calls >= max_eval || largest(history_.last_move) <= o.tolerance_change ||
        std::abs(here.loss - origin.loss) < o.tolerance_change) {
      break;
    }
  }
  return problem.first_loss;
} catch (...) {
  detail::rethrow_in("LBFGS");
}

StateDict LBFGS::state_dict() const {
  StateDict state = Optimizer::state_dict();
  if (!history_.last_move.defined()) return state;
  state["last_move"] = history_.last_move;
  state["last_grad"] = history_.last_grad;
  for (size_t i = 0; i < history_.pairs.size(); ++i) {
    state[pair_key(i, "move")] = history_.pairs[i].move;
    state[pair_key(i, "change")] = history_.pairs[i].change;
  }
  return state;
}

void LBFGS::load_state_dict(const StateDict& state) {
  const NoGradGuard no_grad;
  StateDict unread = state;
  History history;
  try {
    const std::vector<Tensor> params = parameters();
    int64_t count = 0;
    for (const Tensor& param : params) count += param.numel();
    const auto take = [&](const std::string& key) {
      return params.at(0)
          .new_empty({count}, detail::widened(params[0].dtype()))
          .copy_(detail::take_tensor(unread, key, count));
    };
    if (unread.contains("last_move")) {
      history = {{}, take("last_move"), take("last_grad")};
      for (size_t i = 0; unread.contains(pair_key(i, "move")); ++i) {
        const Tensor move = take(pair_key(i, "move"));
        const Tensor change = take(pair_key(i, "change"));
        history.pairs.push_back({move, change, dot_of(move, change)});
      }
    }
  } catch (...) {
    detail::rethrow_in("LBFGS::load_state_dict");
  }
  Optimizer::load_state_dict(unread);
  history_ = std::move(history);
}

}  // namespace tenon::optim
