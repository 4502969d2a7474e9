#include "checks.h"

namespace tenon::test {
namespace {

using moe::IndexLayout;
using moe::Routing;

Tensor example_ids() { return tensor({{2, 0}, {1, 2}, {0, 2}, {2, 1}}); }

}  // namespace

TEST_SUITE_BEGIN("ops");

TEST_CASE("a routing sorts the slots by expert, then token, then choice") {
  const auto routing = Routing::from_indices(example_ids().to(kInt32), 3);
  CHECK_VALUES(routing.counts(), {2, 2, 4});
  CHECK_VALUES(routing.offsets(), {0, 2, 4, 8});
  CHECK_VALUES(routing.row_experts(), {0, 0, 1, 1, 2, 2, 2, 2});
  CHECK_VALUES(routing.row_slots(), {1, 4, 2, 7, 0, 3, 5, 6});
  CHECK_VALUES(routing.row_tokens(), {0, 2, 1, 3, 0, 1, 2, 3});
  CHECK_VALUES(routing.slot_rows(), {{4, 0}, {2, 5}, {1, 6}, {7, 3}});
  CHECK_SAME(routing.slot_experts(), example_ids());
  CHECK(routing.counts().dtype() == kInt64);
  routing.slot_rows().zero_();
  CHECK(routing.slot_rows()[0][0].item<int64_t>() == 4);
}

TEST_CASE("the counting sort agrees with its reference over many pieces") {
  const Tensor ids = randint(-1, 37, {9000, 3});
  const Operator& sort = find_operator("tenon::moe_sort");
  const auto expected = sort.call_reference({ids, 40});
  const auto actual = sort.call({ids, 40});
  for (size_t i = 0; i < 3; ++i) CHECK_SAME(actual[i], expected[i]);
}

TEST_CASE("a routing converts to other libraries' layouts") {
  const auto routing = Routing::from_indices(example_ids(), 3);
  CHECK_VALUES(routing.to_layout(IndexLayout::MegatronIndices), {1, 4, 2, 7, 0, 3, 5, 6});
  CHECK_VALUES(routing.to_layout(IndexLayout::AscendIndices), {4, 0, 2, 5, 1, 6, 7, 3});
  CHECK_VALUES(routing.to_layout(IndexLayout::TransformerEngineIndices), {4, 2, 1, 7, 0, 5, 6, 3});
  CHECK(routing.to_layout(IndexLayout::AscendIndices).dtype() == kInt32);
  for (const Routing& either : {routing, Routing::from_map(routing.to_map())}) {
    CHECK_VALUES(either.to_layout(IndexLayout::MegatronMap), {0, 2, 1, 3, 0, 1, 2, 3});
    CHECK_VALUES(either.to_layout(IndexLayout::AscendMap), {0, 4, 2, 5, 1, 6, 3, 7});
    CHECK_VALUES(
        either.to_layout(IndexLayout::TransformerEngineMap),
        {{0, 4, -1, 0, 2, -1, 2}, {2, 5, -1, 1, 2, -1, 2}, {1, 6, -1, 0, 2, -1, 2}, {3, 7, -1, 1, 2, -1, 2}});
  }
  const auto padded = Routing::from_indices(example_ids(), 3, {.capacity = 3, .pad = true});
  CHECK_VALUES(padded.to_layout(IndexLayout::MegatronIndices), {{0, 2, 1}, {1, 3, 0}, {0, 1, 2}});
  CHECK_VALUES(padded.to_layout(IndexLayout::MegatronMap), {0, 2, 1, 1, 3, 0, 0, 1, 2});
  CHECK_ERROR(Routing::from_map(routing.to_map()).to_layout(IndexLayout::AscendIndices), "a map does not");
  CHECK_ERROR(Routing::from_indices(tensor({{0, 1}, {1, -1}}), 2).to_layout(IndexLayout::AscendMap),
              "same number");
}

TEST_CASE("a full expert keeps its earliest tokens, or those of the highest priority") {
  const auto earliest = Routing::from_indices(example_ids(), 3, {.capacity = 2});
  CHECK_VALUES(earliest.slot_experts(), {{2, 0}, {1, 2}, {0, -1}, {-1, 1}});
  const Tensor probs = tensor({{0.75, 0.25}, {0.5, 0.5}, {0.25, 0.5}, {1.0, 0.25}}).requires_grad_();
  const auto best = Routing::from_indices(example_ids(), 3, {.capacity = 3, .priorities = probs});
  CHECK_VALUES(best.slot_experts(), {{2, 0}, {1, 2}, {0, -1}, {2, 1}});
  CHECK_VALUES(best.row_tokens(), {0, 2, 1, 3, 0, 1, 3});
  CHECK(Routing::from_indices(example_ids(), 3, {.capacity = 0}).num_rows() == 0);
}

TEST_CASE("padding gives every expert the same number of rows, also on meta") {
  const auto routing = Routing::from_indices(example_ids(), 3, {.capacity = 3, .pad = true});
  CHECK_VALUES(routing.offsets(), {0, 3, 6, 9});
  CHECK_VALUES(routing.counts(), {2, 2, 3});
  CHECK_VALUES(routing.row_tokens(), {0, 2, -1, 1, 3, -1, 0, 1, 2});
  CHECK_VALUES(moe::permute(arange(1.0, 5.0).unsqueeze(1), routing).flatten(), {1, 3, 0, 2, 4, 0, 1, 2, 3});
  CHECK(Routing::from_map(ones({4, 3}, kBool).to(kMeta), {.capacity = 3, .pad = true}).num_rows() == 9);
  CHECK(Routing::from_indices(example_ids().to(kMeta), 3).num_rows() == 8);
  CHECK_ERROR(Routing::from_map(ones({4, 3}, kBool).to(kMeta)), "depends on the values");
}

TEST_CASE("an expert taken twice has two rows, and no map") {
  const auto routing = Routing::from_indices(tensor({{0, 1}, {1, 1}}), 2);
  CHECK_VALUES(routing.row_tokens(), {0, 0, 1, 1});
  CHECK_VALUES(moe::unpermute(moe::permute(tensor({{1.0}, {5.0}}), routing), routing).flatten(), {2, 10});
  CHECK_ERROR(routing.to_map(), "token 1", "twice");
  CHECK_ERROR(routing.to_layout(IndexLayout::MegatronMap), "twice");
}

TEST_CASE("only -1 and a declared marker drop a choice") {
  CHECK_VALUES(Routing::from_indices(tensor({1, -1, 0}), 2).row_tokens(), {2, 0});
  CHECK_VALUES(Routing::from_indices(tensor({1, 2, 0}), 2, {.dropped_id = 2}).row_tokens(), {2, 0});
  const Tensor megatron = tensor({int64_t{1}, INT64_MAX, int64_t{0}});
  CHECK_VALUES(Routing::from_indices(megatron, 2, {.dropped_id = INT64_MAX}).row_tokens(), {2, 0});
  CHECK_ERROR(Routing::from_indices(tensor({1, 2, 0}), 2), "expert id 2", "2 experts");
  CHECK_ERROR(Routing::from_indices(tensor({1, -2}), 2, {.capacity = 1}), "expert id -2");
  CHECK_ERROR(Routing::from_indices(tensor({1}), 2, {.dropped_id = 1}), "one of the 2 experts");
}

TEST_CASE("a routing refuses what it cannot mean") {
  CHECK_ERROR(Routing::from_indices(ones({2, 2}), 2), "integers");
  CHECK_ERROR(Routing::from_indices(ones({2, 2, 2}, kInt64), 2), "[T,k]");
  CHECK_ERROR(Routing::from_indices(example_ids(), 0), "at least one expert");
  CHECK_ERROR(Routing::from_indices({}, 2), "undefined");
  CHECK_ERROR(Routing::from_map(example_ids()), "bool");
  CHECK_ERROR(Routing::from_indices(example_ids(), 3, {.pad = true}), "capacity");
  CHECK_ERROR(Routing::from_indices(example_ids(), 3, {.capacity = -1}), "negative");
  CHECK_ERROR(Routing::from_indices(example_ids(), 3, {.capacity = 1, .priorities = ones({4})}),
              "priorities");
  CHECK_ERROR(Routing::from_indices(example_ids(), 3, {.capacity = INT64_MAX, .pad = true}), "from_indices");
}

TEST_SUITE_END();

}  // namespace tenon::test
