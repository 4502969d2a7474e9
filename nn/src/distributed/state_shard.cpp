#include "state_shard.h"

#include <algorithm>

#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "group_state.h"
#include "sharding.h"
#include "tenon/ops.h"

namespace tenon::detail {
namespace {

using distributed::Group;

// From this size on, copying a parameter into a bucket and back takes longer than a collective of its own.
constexpr int64_t kLargeParameterBytes = 256 << 10;
constexpr int64_t kBucketBytes = 4 << 20;

// The length of each run but the last ones, which may be shorter or empty.
int64_t run_length(int64_t elements, const Group& group) { return ceil_div(elements, group.size()); }

Tensor in_memory_order(const Tensor& dense) {
  return alias(dense, {dense.numel()}, {1}, dense.storage_offset());
}

Tensor run_of(const Tensor& dense, const Group& group) {
  const int64_t length = run_length(dense.numel(), group);
  const int64_t first = std::min(group.rank() * length, dense.numel());
  return alias(dense, {std::min(length, dense.numel() - first)}, {1}, dense.storage_offset() + first);
}

// `runs` has a row for each rank.
void copy_runs(const Tensor& dense, const Tensor& runs) {
  const int64_t length = runs.size(1);
  const int64_t full_rows = dense.numel() / length;
  const int64_t rest = dense.numel() % length;
  alias(dense, {full_rows, length}, {length, 1}, dense.storage_offset()).copy_(runs.narrow(0, 0, full_rows));
  if (rest > 0)
    in_memory_order(dense).narrow(0, full_rows * length, rest).copy_(runs[full_rows].narrow(0, 0, rest));
}

// Each tensor is dense and not empty, and holds this rank's run. Afterwards it holds all.
void share_in_bucket(TensorList tensors, const Group& group) {
  int64_t width = 0;
  for (const Tensor& tensor : tensors) width += run_length(tensor.numel(), group);
  const Tensor bucket = allocate({group.size(), width}, tensors[0].dtype(), tensors[0].device());
  int64_t column = 0;
  for (const Tensor& tensor : tensors) {
    const Tensor run = run_of(tensor, group);
    alias(bucket, run.sizes(), {1}, group.rank() * width + column).copy_(run);
    column += run_length(tensor.numel(), group);
  }
  share_rows(bucket, group, "the exchange of an optimizer's shards");
  column = 0;
  for (const Tensor& tensor : tensors) {
    const int64_t length = run_length(tensor.numel(), group);
    copy_runs(tensor, bucket.narrow(1, std::exchange(column, column + length), length));
  }
}

void share_within(TensorList parameters, const Group& group) {
  std::vector<Tensor> bucket;
  int64_t bucket_bytes = 0;
  for (const Tensor& parameter : parameters) {
    if (parameter.nbytes() >= kLargeParameterBytes && parameter.numel() % group.size() == 0) {
      share_rows(in_memory_order(parameter).view({group.size(), -1}), group,
                 "the exchange of an optimizer's shards");
      continue;
    }
    bucket.push_back(parameter);
    bucket_bytes += parameter.nbytes();
    if (bucket_bytes < kBucketBytes) continue;
    share_in_bucket(std::exchange(bucket, {}), group);
    bucket_bytes = 0;
  }
  if (!bucket.empty()) share_in_bucket(bucket, group);
}

}  // namespace

std::shared_ptr<const StateShard> StateShard::for_parameter(
    const Tensor& parameter, const std::shared_ptr<const StateShard>& current) {
  const std::shared_ptr<const Group> holders = state_holders_of(parameter);
  if (!holders || parameter.numel() == 0 || !is_dense(parameter)) return nullptr;
  if (current && current->group.state() == holders->state() && current->strides == parameter.strides())
    return current;
  return std::make_shared<StateShard>(StateShard{*holders, parameter.strides()});
}

Tensor StateShard::own_run(const Tensor& whole) const {
  if (same_strides(whole.sizes(), whole.strides(), strides)) return run_of(whole, group);
  return run_of(allocate_strided(whole.sizes(), strides, whole.dtype(), whole.device()).copy_(whole.detach()),
                group);
}

Tensor StateShard::whole_of(const Tensor& run, IntArrayRef sizes) const {
  Tensor whole = allocate_strided(sizes, strides, run.dtype(), run.device());
  run_of(whole, group).copy_(run);
  share_within({whole}, group);
  return whole;
}

std::string StateShard::label_of(const Group& group) { return part_label(group) + "_flat"; }

Tensor StateShard::description() const { return tensor(IntArrayRef(strides).vec(), kInt64); }

std::shared_ptr<const StateShard> StateShard::described(const Tensor& description, const Tensor& parameter,
                                                        const Group& group) {
  const Tensor values = contiguous_on_host(description, kInt64);
  const IntArrayRef strides(values.data_ptr<int64_t>(), values.numel());
  TENON_CHECK(values.numel() == parameter.dim() &&
                  is_dense(allocate_strided(parameter.sizes(), strides, kUInt8, kMeta)),
              "the saved shard of the optimizer's state has the strides {}, which are not those of a dense "
              "parameter of shape {}",
              strides, parameter.sizes());
  return std::make_shared<StateShard>(StateShard{group, strides});
}

void share_updated_runs(TensorList parameters) {
  std::vector<std::pair<std::shared_ptr<const Group>, std::vector<Tensor>>> by_holders;
  for (const Tensor& parameter : parameters) {
    const std::shared_ptr<const Group> holders = state_holders_of(parameter);
    auto same = std::ranges::find_if(by_holders, [&](const auto& entry) { return entry.first == holders; });
    if (same == by_holders.end()) same = by_holders.insert(same, {holders, {}});
    same->second.push_back(parameter);
  }
  for (const auto& [holders, held] : by_holders) share_within(held, *holders);
}

}  // namespace tenon::detail
