// Buckets are filled in the reverse order of the parameters, which is about the order in which backward
// finishes them, and are sent strictly in that order, so that the ranks agree whatever their graphs. They
// travel in groups of their own, apart from the calls that the graph itself makes.

#include "tenon/distributed/data_parallel.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "autograd/src/graph/graph.h"
#include "core/src/tensor/layout.h"
#include "core/src/tensor/visit_dtype.h"
#include "group_state.h"
#include "nn/src/module/module_tree.h"
#include "rank_generators.h"
#include "sharding.h"
#include "tenon/grad_mode.h"
#include "tenon/nn/moe.h"
#include "tenon/ops.h"

namespace tenon::distributed {
namespace {

using detail::message;

constexpr int64_t kFirstBucketBytes = 1 << 20;
constexpr int64_t kAlignment = 16;  // elements; the optimizers' kernels get the gradients as views

// Tells whether a gradient has changed since it was copied, as it may when a pass runs inside another.
struct Seen {
  static Seen of(const Tensor& grad) {
    return grad.defined() ? Seen{grad.impl().storage->serial(), grad.impl().storage->version()} : Seen{};
  }
  bool operator==(const Seen&) const = default;

  uint64_t storage = 0;
  uint64_t version = 0;
};

struct Slot {
  Tensor parameter;
  int64_t offset;
  Seen seen = {};
};

// Of one dtype and device, and for the ranks that hold copies of its parameters.
struct Bucket {
  Tensor view(const Slot& slot) const {
    return flat.as_strided(slot.parameter.sizes(), detail::dense_strides_like(slot.parameter), slot.offset)
        .detach();
  }

  detail::Collectives& carrier() const {
    replicas.state()->host->begin_call("the sum of the gradients");
    return replicas.state()->carrier_of(slots[0].parameter);
  }

  void send() {
    const Tensor& first = slots[0].parameter;
    flat = empty({detail::round_up(std::max<int64_t>(length, 1), replicas.size())},
                 first.options().dtype(detail::widened(first.dtype())));
    for (Slot& slot : slots) {
      const Tensor& grad = slot.parameter.grad();
      slot.seen = Seen::of(grad);
      grad.defined() ? view(slot).copy_(grad) : view(slot).zero_();
    }
    flat = replicas.state()->staged(flat, flat.dtype());
    pending = carrier().start_sum(flat);
  }

  bool is_stale() const {
    return std::ranges::any_of(slots,
                               [](const Slot& slot) { return slot.seen != Seen::of(slot.parameter.grad()); });
  }

  void receive() {
    std::exchange(pending, nullptr)->wait();
    flat = flat.div_(replicas.size()).to(slots[0].parameter.options());
  }

  Group replicas;
  std::vector<Slot> slots = {};
  int64_t length = 0;
  size_t awaited = 0;  // gradients that this pass has yet to finish
  Tensor flat = {};
  std::unique_ptr<detail::Pending> pending = {};
};

// Leaves out parameters that share memory, whose updates must all happen on each rank, one after another.
std::vector<Tensor> with_memory_of_their_own(const std::vector<Tensor>& parameters) {
  std::map<const void*, std::vector<Tensor>> by_storage;
  for (const Tensor& parameter : parameters) by_storage[parameter.impl().storage.get()].push_back(parameter);
  std::vector<Tensor> apart;
  for (const Tensor& parameter : parameters) {
    const auto overlaps = [&](const Tensor& other) {
      return !other.is_same(parameter) && detail::ranges_intersect(other, parameter);
    };
    if (std::ranges::none_of(by_storage[parameter.impl().storage.get()], overlaps))
      apart.push_back(parameter);
  }
  return apart;
}

}  // namespace

struct DataParallel::State {
  const std::shared_ptr<const Group>& replicas_of(const Tensor& tensor) const {
    const Group* shards = detail::sharding_of(tensor);
    return replicas.at(shards != nullptr ? shards->state() : nullptr);
  }

  void mark_state_holders() const {
    for (const Tensor& parameter : with_memory_of_their_own(model->parameters())) {
      if (replicas_of(parameter)->size() > 1) detail::mark_state_holders(parameter, replicas_of(parameter));
    }
  }

  void broadcast(const StateDict& tensors) const {
    const NoGradGuard no_grad;
    for (const auto& entry : tensors) replicas_of(entry.second)->broadcast(entry.second);
  }

  // Made anew for each pass, since parameters may have been frozen, freed, replaced or moved.
  std::vector<Bucket> plan(std::string& description) const {
    std::vector<Bucket> buckets;
    const StateDict parameters = model->named_parameters();
    bool has_unmarked = false;
    for (auto entry = parameters.end(); entry != parameters.begin();) {
      const auto& [name, parameter] = *--entry;
      const Group& holders = *replicas_of(parameter);
      if (!parameter.requires_grad() || holders.size() == 1) continue;
      description.append("\na gradient for ").append(name);
      has_unmarked = has_unmarked || (shards_optimizer_state && !detail::state_holders_of(parameter));
      auto bucket = std::ranges::find_if(buckets, [&](const Bucket& b) {
        const Tensor& first = b.slots[0].parameter;
        const int64_t limit = &b == buckets.data() ? std::min(bucket_bytes, kFirstBucketBytes) : bucket_bytes;
        return b.length * first.element_size() < limit && b.replicas.state() == holders.state() &&
               first.dtype() == parameter.dtype() && first.device() == parameter.device();
      });
      if (bucket == buckets.end()) bucket = buckets.insert(bucket, {holders});
      bucket->slots.push_back({parameter, bucket->length});
      bucket->length += detail::round_up(parameter.numel(), kAlignment);
      ++bucket->awaited;
    }
    if (has_unmarked) mark_state_holders();
    return buckets;
  }

  nn::Module* model;
  Group group;
  int64_t bucket_bytes;
  bool shards_optimizer_state;
  /// For each group that shards parameters, and for null, the ranks that hold the same values as this one.
  std::map<const detail::GroupState*, std::shared_ptr<const Group>> replicas = {};
  std::string agreed = {};  // the plan that the ranks last compared
  bool interrupted = false;
};

DataParallel::DataParallel(nn::Module& model, const DataParallelOptions& options) try
    : state_(std::make_unique<State>(
          State{&model, options.group, options.bucket_bytes, options.shard_optimizer_state})) {
  const Group& group = options.group;
  TENON_CHECK(options.bucket_bytes > 0, "bucket_bytes must be positive, got {}", options.bucket_bytes);
  std::string description = message(
      "DataParallel with buckets of {} bytes{}",
      {options.bucket_bytes, options.shard_optimizer_state ? ", sharding the optimizer's state" : ""});
  for (const detail::Field& field : nn::all_tensors(model)) {
    const Tensor& tensor = nn::tensor_of(field);
    const Group* shards = detail::sharding_of(tensor);
    description += message("\n{}: {} {}{}{}", {field.name, tensor.dtype(), tensor.sizes(),
                                               field.parameter && !tensor.requires_grad() ? ", frozen" : "",
                                               shards ? message(", one of {} parts", {shards->size()}) : ""});
    // Gradients and shards travel in the order of their parameter's memory.
    if (field.parameter) description += message("\n{}: strides {}", {field.name, tensor.strides()});
  }
  group.check_same(description);

  state_->replicas[nullptr] = std::make_shared<Group>(group.split(0));
  for (const Group& shards : detail::shardings_of(model.parameters())) {
    const Group holders = group.split(shards.rank());
    state_->replicas[shards.state()] = std::make_shared<Group>(holders);
    TENON_CHECK(holders.size() * shards.size() == group.size(),
                "the group's {} ranks do not divide evenly into expert groups of {} ranks", group.size(),
                shards.size());
  }
  state_->broadcast(model.named_parameters());
  // A checkpoint may just have given each rank its own.
  bool keeps_buffers = std::exchange(detail::ModuleAccess::has_buffers_of_rank(model), false);
  group.all_reduce(from_blob(&keeps_buffers, {}, kBool), ReduceOp::Min);
  if (!keeps_buffers) broadcast_buffers();
  if (options.shard_optimizer_state) state_->mark_state_holders();
  detail::separate_generators(default_generator(), group);
  if (auto* layer = dynamic_cast<nn::MoE*>(&model)) layer->bias_group_ = group;
  model.for_each<nn::MoE>([&](const std::string& /*name*/, nn::MoE& layer) { layer.bias_group_ = group; });
} catch (...) {
  detail::rethrow_in("DataParallel");
}

DataParallel::DataParallel(DataParallel&& other) noexcept = default;
DataParallel& DataParallel::operator=(DataParallel&& other) noexcept = default;
DataParallel::~DataParallel() = default;

void DataParallel::broadcast_buffers() const {
  TENON_CHECK(state_, "DataParallel::broadcast_buffers: this DataParallel has been moved from");
  state_->broadcast(state_->model->named_buffers());
}

void DataParallel::backward(const Tensor& loss, bool retain_graph) try {
  TENON_CHECK(state_, "this DataParallel has been moved from");
  const Group& group = state_->group;
  if (group.size() == 1) return loss.backward({}, retain_graph);
  TENON_CHECK(!state_->interrupted,
              "an earlier backward pass failed half-way, so the ranks are out of step and cannot average "
              "their gradients");
  std::string description = "DataParallel::backward";
  std::vector<Bucket> buckets = state_->plan(description);
  if (description != state_->agreed) group.check_same(description);
  state_->agreed = description;

  std::unordered_map<const detail::Node*, Bucket*> bucket_of_leaf;
  for (Bucket& bucket : buckets) {
    for (const Slot& slot : bucket.slots)
      bucket_of_leaf[detail::edge_of(slot.parameter).node.get()] = &bucket;
  }
  const NoGradGuard no_grad;
  state_->interrupted = true;
  // Asking also connects each carrier, in one order on all ranks.
  bool overlaps = true;
  for (const Bucket& bucket : buckets) overlaps = bucket.carrier().sums_may_overlap() && overlaps;
  size_t sent = 0;
  detail::backward_with_progress(loss, retain_graph, [&](const detail::Node& node) {
    if (const auto found = bucket_of_leaf.find(&node); found != bucket_of_leaf.end())
      --found->second->awaited;
    while (overlaps && sent < buckets.size() && buckets[sent].awaited == 0) buckets[sent++].send();
    // MPI moves nothing unless it is called.
    for (size_t i = 0; i < sent && !node.is_leaf(); ++i) buckets[i].pending->poll();
  });
  while (sent < buckets.size()) buckets[sent++].send();

  // For each bucket, whether any rank must send it again; and for each of its parameters, whether any used
  // it.
  std::vector<int64_t> flags;
  for (const Bucket& bucket : buckets) {
    flags.push_back(bucket.is_stale());
    for (const Slot& slot : bucket.slots) flags.push_back(slot.parameter.grad().defined());
  }
  // The greatest and the least seed ride along, since manual_seed or a load may have made them alike again.
  const auto seed = static_cast<int64_t>(default_generator().current_seed());
  flags.insert(flags.end(), {seed, ~seed});
  group.all_reduce(from_blob(flags.data(), {std::ssize(flags)}, kInt64), ReduceOp::Max);
  const bool seeded_alike = flags[flags.size() - 2] == ~flags.back();
  if (seeded_alike && group.rank() > 0) detail::reseed_for_rank(default_generator(), group.rank());
  for (Bucket& bucket : buckets) bucket.receive();
  auto flag = flags.begin();
  for (Bucket& bucket : buckets) {
    if (*flag++ != 0) {
      bucket.send();
      bucket.receive();
    }
    for (const Slot& slot : bucket.slots) {
      if (*flag++ != 0) slot.parameter.mutable_grad() = bucket.view(slot);
    }
  }
  state_->interrupted = false;
} catch (...) {
  detail::rethrow_in("DataParallel::backward");
}

}  // namespace tenon::distributed
