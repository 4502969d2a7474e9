#include "expert_parallel.h"

#include "tenon/ops.h"

namespace tenon {

Tensor detail::apply_remote_experts(const Tensor& rows, const moe::Routing& routing,
                                    const distributed::Group& group, const Experts& own_experts) {
  // Rows that are sorted by expert are already sorted by rank.
  const int64_t own = routing.num_experts() / group.size();
  const IntArrayRef offsets = routing.host_offsets();
  std::vector<int64_t> for_expert(routing.num_experts());
  std::vector<int64_t> for_rank(group.size());
  for (int64_t e = 0; e < routing.num_experts(); ++e) {
    for_expert[e] = offsets[e + 1] - offsets[e];
    for_rank[e / own] += for_expert[e];
  }
  const Tensor arriving = group.all_to_all(tensor(for_expert), std::vector<int64_t>(group.size(), own)).rows;
  const distributed::Exchanged arrived = group.all_to_all(rows, for_rank);

  // They come by rank and then by expert, and the experts want them by expert and then by rank.
  const Tensor ids = (arange(arriving.numel()) % own).repeat_interleave(arriving);
  const auto here = moe::Routing::from_indices(ids.to(rows.device()), own);
  const Tensor results = own == 1 ? own_experts(arrived.rows, here)
                                  : moe::unpermute(own_experts(moe::permute(arrived.rows, here), here), here);
  return group.all_to_all(results, arrived.counts).rows;
}

}  // namespace tenon
