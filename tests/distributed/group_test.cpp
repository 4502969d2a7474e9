#include "core/src/cpu/usable_cpus.h"
#include "nn/src/distributed/group_state.h"
#include "ranks.h"

namespace tenon::test {

TEST_SUITE_BEGIN("ranks");

TEST_CASE("the world has the ranks that were started") {
  const char* started = std::getenv("TENON_TEST_RANKS");
  CHECK(world().size() == (started ? std::stoi(started) : 1));
  CHECK(world().local_rank() == world().rank());
  CHECK_SAME(world().all_gather(tensor(world().rank())), arange(world().size()));
  if (world().size() > 1) CHECK(get_num_threads() == std::max(detail::usable_cpus() / world().size(), 1));
}

TEST_CASE("all_reduce, broadcast and all_gather take every dtype and any strides") {
  const int ranks = world().size();
  for (const Dtype dtype : {kBool, kUInt8, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64}) {
    const auto of_rank = [&](int rank) {
      return ((arange(6).view({2, 3}) + rank) % 4).to(rank_device(), dtype);
    };
    std::vector<Tensor> each(ranks);
    for (int rank = 0; rank < ranks; ++rank) each[rank] = of_rank(rank);
    const Tensor all = stack(each);
    CHECK_SAME(world().all_gather(of_rank(world().rank()).t()), all.mT());
    std::vector<std::pair<ReduceOp, Tensor>> cases = {
        {ReduceOp::Sum, all.sum(0).to(dtype)}, {ReduceOp::Min, all.amin(0)}, {ReduceOp::Max, all.amax(0)}};
    if (is_floating_point(dtype)) cases.emplace_back(ReduceOp::Mean, all.mean(0));
    for (const auto& [op, expected] : cases) {
      const Tensor own = of_rank(world().rank());
      world().all_reduce(own.t(), op);
      CHECK_CLOSE(own, expected, 1e-6);
    }
    const Tensor own = of_rank(world().rank());
    world().broadcast(own.select(1, 1), ranks - 1);
    CHECK_SAME(own.select(1, 1), all[-1].select(1, 1));
    CHECK_SAME(own.select(1, 0), all[world().rank()].select(1, 0));
  }
  const Tensor with_nans = ones({ranks + 1}, rank_device());
  with_nans[world().rank()] = NAN;
  world().all_reduce(with_nans, ReduceOp::Max);
  CHECK(with_nans.isnan().sum().item<int>() == ranks);
  CHECK(world().all_gather(empty({0}, rank_device())).sizes() == IntArrayRef{ranks, 0});
}

TEST_CASE("large tensors travel in blocks, and in pieces that MPI can count") {
  const int64_t ranks = world().size();
  const int64_t rank = world().rank();
  for (const int64_t piece_bytes : {int64_t{4096}, detail::mpi_piece_bytes}) {
    detail::mpi_piece_bytes = piece_bytes;
    // The ranks do not divide this length.
    const Tensor all = (arange(ranks * 5003, kFloat64) * 7919 % 1009).view({ranks, -1}).to(rank_device());
    CHECK_SAME(world().all_gather(all[rank]), all);
    for (const auto& [op, expected] : {std::pair(ReduceOp::Sum, all.sum(0)), {ReduceOp::Min, all.amin(0)}}) {
      const Tensor own = all[rank].clone();
      world().all_reduce(own, op);
      CHECK_SAME(own, expected);
    }
    const Tensor own = all[rank].clone();
    world().broadcast(own, static_cast<int>(ranks - 1));
    CHECK_SAME(own, all[-1]);
    CHECK_SAME(world().all_to_all(all + rank, std::vector<int64_t>(ranks, 1)).rows,
               all[rank] + arange(ranks, rank_device()).unsqueeze(1));
  }
}

TEST_CASE("a sum that rounds has the same bits on every rank") {
  for (const int64_t length : {7, 10'001}) {
    const Tensor values = randn({length}, Generator(world().rank())).to(rank_device());
    world().all_reduce(values);
    CHECK_SAME(world().all_gather(values), values.expand({world().size(), length}));
  }
}

TEST_CASE("the timeout is half an hour, and must be positive") {
  CHECK_ERROR(distributed::set_timeout_seconds(0), "must be positive");
  CHECK_ERROR(distributed::set_timeout_seconds(NAN), "must be positive");
  CHECK(distributed::timeout_seconds() == 1800);
}

TEST_CASE("all_to_all takes uneven counts, and its gradient goes back the same way") {
  // Rank s sends s * (d + 1) rows to rank d, so rank 0 sends none. A row holds 10 s + d.
  const int64_t own = world().rank();
  std::vector<int64_t> counts;
  std::vector<Tensor> outgoing;
  std::vector<Tensor> expected;
  for (int64_t other = 0; other < world().size(); ++other) {
    counts.push_back(own * (other + 1));
    outgoing.push_back(full({counts.back(), 2}, 10 * own + other, kFloat64));
    expected.push_back(full({other * (own + 1), 2}, 10 * other + own, kFloat64));
  }
  const Tensor rows = cat(outgoing).to(rank_device()).requires_grad_();
  const distributed::Exchanged received = world().all_to_all(rows, counts);
  CHECK_SAME(received.rows, cat(expected));
  CHECK(received.counts.back() == expected.back().size(0));
  const Tensor slope = autograd::grad({(received.rows.pow(3) * (own + 1)).sum()}, {rows}, {}, true, true)[0];
  const Tensor factor = rows.detach() % 10 + 1;
  CHECK_CLOSE(slope, 3 * rows.square() * factor, 1e-12);
  CHECK_CLOSE(autograd::grad({slope.sum()}, {rows})[0], 6 * rows * factor, 1e-12);
}

TEST_CASE("split makes groups that work apart") {
  const Group same_parity = world().split(world().rank() % 2);
  CHECK_SAME(same_parity.all_gather(tensor(world().rank(), rank_device())),
             arange(world().rank() % 2, world().size(), 2));
  CHECK(same_parity.rank() == world().rank() / 2);
  const Tensor part = world().part_of(arange(5));
  std::vector<int64_t> all_to_first(world().size());
  all_to_first[0] = part.numel();
  CHECK_SAME(world().all_to_all(part, all_to_first).rows, arange(world().rank() == 0 ? 5 : 0));
}

TEST_CASE("ranks in different calls get an error that shows both, and can go on") {
  CHECK_ERROR(world().all_reduce(ones({1}, requires_grad())), "no gradient");
  CHECK_ERROR(world().all_to_all(ones({2}), std::vector<int64_t>(world().size(), 3)), "do not divide 2 rows");
  CHECK_ERROR(world().broadcast(ones({1}), world().size()), "out of range");
  if (world().size() == 1) return;
  const bool last = world().rank() == world().size() - 1;
  CHECK_ERROR(world().all_reduce(ones({last ? 3 : 2})), "rank 0 has 'all_reduce to the sum of float32 [2]'",
              "float32 [3]");
  CHECK_ERROR(last ? world().barrier() : world().broadcast(ones({1})), "'broadcast from", "'barrier'");
  world().barrier();
}

TEST_SUITE_END();

}  // namespace tenon::test
