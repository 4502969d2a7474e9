// Each call first makes sure that all ranks are in the same one. That costs an exchange of two numbers, and
// turns what would be a hang or a wrong result into an error.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <sstream>

#include "core/src/device/capture.h"
#include "core/src/tensor/layout.h"
#include "core/src/tensor/visit_dtype.h"
#include "group_state.h"
#include "tenon/backend.h"
#include "tenon/function.h"
#include "tenon/ops.h"

namespace tenon {
namespace {

using detail::Combine;
using detail::GroupState;
using detail::message;

std::atomic<bool> uses_nccl = false;

detail::ConnectCollectives connector_of(const Tensor& tensor) {
  return detail::backend_of(tensor.device().type()).service<detail::ConnectCollectives>();
}

bool goes_by_nccl(const Tensor& tensor) { return uses_nccl && connector_of(tensor) != nullptr; }

// These texts are joined by hand, since formatting one takes as long as a small collective.
std::string describe(const Tensor& tensor, IntArrayRef sizes) {
  return std::string(to_string(tensor.dtype())) + " " + to_string(sizes) +
         (goes_by_nccl(tensor) ? " through NCCL" : "");
}

std::vector<std::string> gather_texts(detail::Communicator& host, std::string own) {
  int64_t longest = std::ssize(own) + 1;
  host.all_reduce(from_blob(&longest, {}, kInt64), Combine::Max);
  own.resize(longest);
  const Tensor all = empty({host.size(), longest}, kUInt8);
  host.all_gather(all, from_blob(own.data(), {longest}, kUInt8));
  std::vector<std::string> texts;
  for (const Tensor& text : all.unbind(0)) texts.emplace_back(static_cast<const char*>(text.data_ptr()));
  return texts;
}

[[noreturn]] void fail_with_first_difference(const std::vector<std::string>& texts) {
  const auto other = std::ranges::find_if(texts, [&](const std::string& text) { return text != texts[0]; });
  TENON_CHECK(other != texts.end(), "the ranks disagree");
  std::istringstream ours(texts[0]);
  std::istringstream theirs(*other);
  std::string our_line;
  std::string their_line;
  while (our_line == their_line && (ours || theirs)) {
    if (!std::getline(ours, our_line)) our_line = "nothing more";
    if (!std::getline(theirs, their_line)) their_line = "nothing more";
  }
  TENON_FAIL("the ranks disagree: rank 0 has '{}', but rank {} has '{}'", our_line, other - texts.begin(),
             their_line);
}

void write_back(const Tensor& values, const Tensor& staged) {
  staged.is_alias_of(values) ? values.impl().storage->bump_version()
                             : static_cast<void>(values.detach().copy_(staged));
}

void refuse_gradient(const Tensor& tensor) {
  TENON_CHECK(!tensor.requires_grad() || !GradMode::is_enabled(),
              "the tensor requires grad, but this collective has no gradient; detach() the tensor, or use a "
              "NoGradGuard");
}

Tensor exchange(const distributed::Group& group, const Tensor& rows, IntArrayRef sent, IntArrayRef received) {
  GroupState& state = *group.state();
  const Tensor outgoing = state.staged(rows, rows.dtype());
  DimVector sizes = rows.sizes();
  sizes[0] = std::accumulate(received.begin(), received.end(), int64_t{0});
  const Tensor incoming = empty(sizes, outgoing.options());
  const int64_t row_bytes = detail::checked_numel(rows.sizes().slice(1)) * rows.element_size();
  if (row_bytes > 0) state.carrier_of(outgoing).all_to_all({incoming, received}, {outgoing, sent}, row_bytes);
  return incoming.to(rows.device());
}

struct AllToAll : autograd::Function<AllToAll> {
  using Counts = std::vector<int64_t>;

  static Tensor forward(autograd::AutogradContext* context, const Tensor& rows,
                        const distributed::Group& group, const Counts& sent, const Counts& received) {
    context->saved_data = {{"group", group}, {"sent", sent}, {"received", received}};
    return exchange(group, rows, sent, received);
  }

  static autograd::variable_list backward(autograd::AutogradContext* context,
                                          const autograd::variable_list& grads) {
    const auto group = context->saved_data["group"].to<distributed::Group>();
    return {group.all_to_all(grads[0], context->saved_data["received"].toIntVector()).rows, {}, {}, {}};
  }
};

}  // namespace

Tensor GroupState::staged(const Tensor& tensor, Dtype dtype) const {
  const Device device = goes_by_nccl(tensor) ? tensor.device() : Device(kCPU);
  if (tensor.device() == device && tensor.dtype() == dtype && tensor.is_contiguous() &&
      !tensor.requires_grad())
    return tensor;
  return tensor.detach().to(device, dtype).contiguous();
}

detail::Collectives& GroupState::carrier_of(const Tensor& tensor) {
  if (!goes_by_nccl(tensor)) return *host;
  std::unique_ptr<Collectives>& carrier = nccl[tensor.device().index()];
  if (!carrier) {
    carrier = connector_of(tensor)(tensor.device(), host->rank(), host->size(),
                                   [&](const Tensor& id) { host->broadcast(id, 0); });
  }
  carrier->begin_call(host->describe_call());
  return *carrier;
}

void detail::share_rows(const Tensor& rows, const distributed::Group& group, const char* call) {
  group.check_same(call + (", " + describe(rows, rows.sizes())));
  GroupState& state = *group.state();
  const Tensor staged = state.staged(rows, rows.dtype());
  state.carrier_of(staged).all_gather(staged, staged[group.rank()]);
  write_back(rows, staged);
}

namespace distributed {

void set_nccl_enabled(bool enabled) { uses_nccl = enabled; }
bool nccl_enabled() { return uses_nccl; }

void set_timeout_seconds(double seconds) {
  TENON_CHECK(seconds > 0, "set_timeout_seconds: the timeout must be positive, got {}", seconds);
  detail::collective_timeout_seconds = seconds;
}
double timeout_seconds() { return detail::collective_timeout_seconds; }

Group::Group(std::shared_ptr<GroupState> state)
    : state_(state->host->size() > 1 ? std::move(state) : nullptr) {}

int Group::rank() const { return state_ ? state_->host->rank() : 0; }
int Group::size() const { return state_ ? state_->host->size() : 1; }

void Group::check_same(const std::string& text) const {
  if (!state_) return;
  detail::refuse_in_capture(
      "a replay would not communicate with the other ranks; call collectives outside the step");
  state_->host->begin_call(text);
  if (!state_->host->all_give(std::hash<std::string>()(text)))
    fail_with_first_difference(gather_texts(*state_->host, text));
}

Group Group::split(int colour) const {
  TENON_CHECK(colour >= 0, "split: the colour must not be negative, got {}", colour);
  if (!state_) return {};
  check_same("split");
  return Group(std::make_shared<GroupState>(GroupState{state_->host->split(colour)}));
}

void Group::all_reduce(const Tensor& values, ReduceOp op) const try {
  static constexpr const char* kNames[] = {"sum", "mean", "min", "max"};
  refuse_gradient(values);
  TENON_CHECK(op != ReduceOp::Mean || values.is_floating_point(),
              "ReduceOp::Mean needs a floating point tensor, got {}", values.dtype());
  if (!state_) return;
  check_same(std::string("all_reduce to the ") + kNames[static_cast<int>(op)] + " of " +
             describe(values, values.sizes()));
  const bool adds = op == ReduceOp::Sum || op == ReduceOp::Mean;
  const Combine combine = adds ? Combine::Sum : op == ReduceOp::Min ? Combine::Min : Combine::Max;
  const Tensor staged = state_->staged(values, detail::widened(values.dtype()));
  // MPI's comparisons keep or drop a NaN by the order of the ranks.
  const Tensor has_nan = !adds && values.is_floating_point() ? staged.isnan() : Tensor();
  state_->carrier_of(staged).all_reduce(staged, combine);
  if (has_nan.defined()) {
    all_reduce(has_nan, ReduceOp::Max);
    staged.masked_fill_(has_nan, NAN);
  }
  if (op == ReduceOp::Mean) staged.div_(size());
  write_back(values, staged);
} catch (...) {
  detail::rethrow_in("all_reduce");
}

void Group::broadcast(const Tensor& values, int root) const try {
  refuse_gradient(values);
  TENON_CHECK(root >= 0 && root < size(), "the root rank {} is out of range for {} ranks", root, size());
  if (!state_) return;
  check_same("broadcast from rank " + std::to_string(root) + " of " + describe(values, values.sizes()));
  const Tensor staged = state_->staged(values, values.dtype());
  state_->carrier_of(staged).broadcast(staged, root);
  if (rank() != root) write_back(values, staged);
} catch (...) {
  detail::rethrow_in("broadcast");
}

Tensor Group::all_gather(const Tensor& own) const try {
  refuse_gradient(own);
  if (!state_) return own.unsqueeze(0).clone(MemoryFormat::Contiguous);
  check_same("all_gather of " + describe(own, own.sizes()));
  const Tensor staged = state_->staged(own, own.dtype());
  DimVector sizes = {size()};
  sizes.append(own.sizes());
  const Tensor gathered = empty(sizes, staged.options());
  if (own.numel() > 0) state_->carrier_of(staged).all_gather(gathered, staged);
  return gathered.to(own.device());
} catch (...) {
  detail::rethrow_in("all_gather");
}

Exchanged Group::all_to_all(const Tensor& rows, IntArrayRef counts) const try {
  TENON_CHECK(rows.dim() > 0,
              "the tensor must have at least one dimension, since its rows are sent to the ranks");
  const bool in_range = std::ranges::all_of(counts, [&](int64_t n) { return n >= 0 && n <= rows.size(0); });
  TENON_CHECK(std::ssize(counts) == size() && in_range &&
                  std::accumulate(counts.begin(), counts.end(), int64_t{0}) == rows.size(0),
              "the counts {} do not divide {} rows among {} ranks; give one count for each rank, none "
              "negative, that add up to the number of rows",
              counts, rows.size(0), size());
  if (!state_) return {rows.clone(MemoryFormat::Contiguous), counts.vec()};
  const bool records = rows.requires_grad() && GradMode::is_enabled();
  check_same(message("all_to_all of rows of {}{}",
                     {describe(rows, rows.sizes().slice(1)), records ? ", with a gradient" : ""}));
  std::vector<int64_t> sent = counts.vec();
  std::vector<int64_t> received(size());
  const std::vector<int64_t> one_each(size(), 1);
  state_->host->all_to_all({from_blob(received.data(), {size()}, kInt64), one_each},
                           {from_blob(sent.data(), {size()}, kInt64), one_each}, sizeof(int64_t));
  return {AllToAll::apply(rows, *this, sent, received), received};
} catch (...) {
  detail::rethrow_in("all_to_all");
}

Tensor Group::part_of(const Tensor& batch) const {
  TENON_CHECK(
      batch.dim() > 0,
      "part_of: the tensor must have at least one dimension, since its rows are divided among the ranks");
  const int64_t each = batch.size(0) / size();
  const int64_t rest = batch.size(0) % size();
  return batch.narrow(0, rank() * each + std::min<int64_t>(rank(), rest), each + (rank() < rest ? 1 : 0));
}

}  // namespace distributed
}  // namespace tenon
