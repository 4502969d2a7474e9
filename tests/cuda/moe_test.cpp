// Routing, permutation, grouped products and the whole layer, against the CPU.

#include <cmath>

#include "ops/cuda_backend/runtime.h"
#include "ops/moe/ops.h"
#include "ops/product/ops.h"
#include "same_on_gpu.h"

namespace tenon::test {
namespace {

// Sums of these are exact, in any order.
Tensor whole_numbers(IntArrayRef sizes, Dtype dtype = kFloat32) { return randint(-3, 4, sizes, dtype); }

// A matrix whose rows begin `skipped` elements into those of a wider one.
Tensor shifted(int64_t rows, int64_t width, int64_t skipped, Dtype dtype) {
  return whole_numbers({rows, width + skipped}, dtype)
      .slice(1, skipped)
      .requires_grad_(is_floating_point(dtype));
}

Tensor all_of(const moe::Routing& routing) {
  return cat({routing.row_slots(), routing.slot_rows().flatten(), routing.counts(), routing.offsets()});
}

}  // namespace

TEST_SUITE_BEGIN("cuda_moe");

TEST_CASE("the operators of a Mixture of Experts and of a transformer have kernels") {
  CHECK(op::moe_sort.entry().has_kernel(kCUDA, kInt64));
  for (const char* name :
       {"moe_permute", "moe_unpermute", "moe_unpermute_backward", "grouped_linear", "grouped_outer", "swiglu",
        "swiglu_backward", "scaled_dot_product_attention", "scaled_dot_product_attention_backward",
        "rotary_embedding", "cross_entropy", "cross_entropy_backward", "embedding_backward"}) {
    CAPTURE(name);
    for (const Dtype dtype : {kFloat32, kBFloat16, kFloat16})
      CHECK(find_operator(std::string("tenon::") + name).has_kernel(kCUDA, dtype));
  }
}

TEST_CASE("routing is the CPU's, over many pieces and many experts") {
  manual_seed(1);
  for (const auto& [tokens, k, experts] :
       {std::array<int64_t, 3>{1, 1, 1}, {701, 3, 5}, {9001, 1, 2}, {333, 4, 300}}) {
    check_same_on_gpu([=](const Tensors& t) { return all_of(moe::Routing::from_indices(t[0], experts)); },
                      {with_gaps(randint(-1, experts, {tokens, k}))});
  }
  const Tensor priorities = whole_numbers({130, 5});
  for (const bool pad : {false, true}) {
    for (const bool by_priority : {false, true}) {
      const auto options = [=](const Tensor& given) -> moe::RoutingOptions {
        return {.capacity = 66, .priorities = by_priority ? given : Tensor(), .pad = pad};
      };
      check_same_on_gpu(
          [&](const Tensors& t) { return all_of(moe::Routing::from_indices(t[0], 8, options(t[1]))); },
          {randint(-1, 8, {130, 5}), priorities});
      check_same_on_gpu([&](const Tensors& t) { return all_of(moe::Routing::from_map(t[0], options(t[1]))); },
                        {rand({130, 5}) < 0.5, priorities});
    }
  }
}

TEST_CASE("a bad expert id or a broken routing is an error at the next wait, and the GPU carries on") {
  const Tensor x = ones({2, 4}, kCUDA);
  CHECK_ERROR(moe::Routing::from_indices(tensor({0, 3}, kCUDA), 3),
              "expert id 3 is out of range for 3 experts");
  const auto padded =
      moe::Routing::from_indices(tensor({INT64_MIN, int64_t{1}}, kCUDA), 3, {.capacity = 1, .pad = true});
  CHECK_ERROR(moe::permute(x, padded).cpu(), "expert id -9223372036854775808");
  const Tensor slots = tensor({0, 1}, kCUDA);
  CHECK_ERROR(op::moe_permute(x, slots, tensor({{0}, {1 << 30}}, kCUDA)).cpu(), "do not name each other");
  CHECK_ERROR(op::moe_unpermute(x, slots, tensor({{0}, {-1}}, kCUDA), {}).cpu(), "row 1 and slot 1");
  CHECK_VALUES(x.sum(), 8);
}

TEST_CASE("permute and unpermute take any width and alignment, with padding and dropped choices") {
  manual_seed(2);
  for (const auto& [tokens, k, width, skipped] :
       {std::array<int64_t, 4>{37, 3, 1, 0}, {9, 2, 64, 0}, {9, 11, 45, 2}, {3, 2, 1101, 1}}) {
    const Tensor ids = randint(-1, 4, {tokens, k});
    const moe::RoutingOptions options{.capacity = tokens * k / 4 + 1, .pad = width < 64};
    const auto routing = [&](const Tensor& given) { return moe::Routing::from_indices(given, 4, options); };
    const moe::Routing routings[] = {routing(ids), routing(ids.cuda())};
    const auto permute = [&](const Tensors& t) { return moe::permute(t[0], routings[t[0].is_cuda()]); };
    check_same_on_gpu(permute, {shifted(tokens, width, skipped, kInt8)});
    for (const Dtype dtype : {kFloat32, kBFloat16, kFloat16, kFloat64}) {
      check_same_on_gpu(permute, {shifted(tokens, width, skipped, dtype)});
      check_same_on_gpu(
          [&](const Tensors& t) { return moe::unpermute(t[0], routings[t[0].is_cuda()], t[1]); },
          {shifted(routings[0].num_rows(), width, skipped, dtype),
           whole_numbers({tokens, k}).requires_grad_()});
    }
  }
}

TEST_CASE("a dropped choice's probability is never read") {
  const auto routing = moe::Routing::from_indices(tensor({{0, -1}, {-1, -1}}, kCUDA), 1);
  const Tensor probs = where(routing.slot_rows() < 0, NAN, 2).requires_grad_();
  const Tensor output = moe::unpermute(ones({1, 2}, kCUDA), routing, probs);
  output.sum().backward();
  CHECK_VALUES(output, {{2, 2}, {0, 0}});
  CHECK_VALUES(probs.grad(), {{2, 0}, {0, 0}});
}

TEST_CASE("grouped products leave out idle experts, and take any layout and alignment") {
  manual_seed(3);
  for (const std::vector<int64_t>& offsets :
       {std::vector<int64_t>{0, 0, 8, 8, 11, 12, 12}, {0, 3, 6, 9}, {0, 0, 5}, {0, 1, 1, 66}, {0, 33, 66}}) {
    const auto linear = [&](const Tensors& t) { return op::grouped_linear(t[0], t[1], offsets, t[2]); };
    const int64_t experts = std::ssize(offsets) - 1;
    for (const Dtype dtype : {kFloat32, kBFloat16, kFloat64}) {
      for (const auto& [in, out, skipped] :
           {std::array<int64_t, 3>{8, 16, 0}, {8, 16, 1}, {5, 3, 0}, {1, 1, 0}}) {
        const Tensor rows = shifted(offsets.back(), in, skipped, dtype);
        const Tensor weights = whole_numbers({experts, out, in}, dtype).requires_grad_();
        const Tensor bias = whole_numbers({experts, out}, dtype).requires_grad_();
        check_same_on_gpu(linear, {rows, weights, bias});
        check_same_on_gpu(linear, {in_reverse_order(rows.detach()).requires_grad_(),
                                   with_gaps(weights.detach()).requires_grad_(), bias});
      }
    }
  }
  const Tensor rows = ones({12, 8}, dtype(kBFloat16).device(kCUDA));
  const Tensor weights = rows.new_ones({4, 8, 8});
  CHECK(launches_of([&] { op::grouped_linear(rows, weights, {0, 1, 1, 5, 12}, {}); }) == 1);
  CHECK(launches_of([&] { op::grouped_outer(rows, rows, {0, 1, 1, 5, 12}); }) == 1);
}

TEST_CASE(
    "the weight gradients of small experts hold over several tiles, and one long expert goes to cuBLAS") {
  manual_seed(6);
  const auto check_outer = [](const std::vector<int64_t>& offsets, int64_t left, int64_t right, Dtype dtype) {
    const auto rows = [&](int64_t width) {
      return whole_numbers({offsets.back(), width + 8}, dtype).slice(1, 8);
    };
    check_same_on_gpu([&](const Tensors& t) { return op::grouped_outer(t[0], t[1], offsets); },
                      {rows(left), rows(right)});
  };
  check_outer({0, 1, 1, 71}, 136, 24, kBFloat16);
  check_outer({0, 0, 3}, 8, 200, kFloat16);
  check_outer({0, 1, 1, 2501}, 8, 16, kFloat16);
}

TEST_CASE("a few long rows are multiplied in one launch, with a bias") {
  manual_seed(8);
  for (const Dtype dtype : {kFloat32, kBFloat16, kFloat16}) {
    const Tensors operands = {whole_numbers({3, 1208}, dtype).slice(1, 8),
                              whole_numbers({4, 11, 1200}, dtype), whole_numbers({4, 11}, dtype)};
    const Function grouped = [](const Tensors& t) {
      return op::grouped_linear(t[0], t[1], {0, 0, 2, 2, 3}, t[2]);
    };
    check_same_on_gpu(grouped, operands);
    check_same_on_gpu([](const Tensors& t) { return linear(t[0][1], t[1][2], t[2][3]); }, operands);
    const Tensors there = {operands[0].cuda(), operands[1].cuda(), operands[2].cuda()};
    CHECK(launches_of([&] { grouped(there); }) == 1);
  }
}

TEST_CASE("a large expert gets a call of its own") {
  manual_seed(7);
  const Tensor rows = whole_numbers({5, 2048});
  const Tensor weights = whole_numbers({2, 2048, 2048});
  const Tensors there = {rows.cuda(), weights.cuda()};
  Tensor product;
  CHECK(launches_of([&] { product = op::grouped_linear(there[0], there[1], {0, 1, 5}, {}); }) == 2);
  CHECK_SAME(product, op::grouped_linear(rows, weights, {0, 1, 5}, {}));
}

TEST_CASE("top-k of a short row picks the CPU's entries, with ties, NaN and the extreme integers") {
  manual_seed(4);
  for (const auto& [length, k] : {std::pair(16, 8), std::pair(77, 5), std::pair(512, 16)}) {
    const Tensor x = whole_numbers({5, length}).masked_fill(rand({5, length}) < 0.03, NAN);
    const Tensor extremes = where(x < 0, INT64_MIN, INT64_MAX);
    for (const bool largest : {false, true}) {
      for (const Tensor& input : {x, in_reverse_order(x), extremes})
        check_same_on_gpu([=](const Tensors& t) { return std::get<1>(t[0].topk(k, 1, largest)); }, {input});
    }
  }
}

TEST_CASE("a layer's forward and backward wait once, or with padding never") {
  const std::pair<nn::MoEOptions, int> cases[] = {{{.top_k = 3}, 1},
                                                  {{.scoring = nn::Scoring::Sigmoid,
                                                    .groups = 4,
                                                    .top_groups = 2,
                                                    .capacity_factor = 0.8,
                                                    .shared_experts = 1},
                                                   1},
                                                  {{.capacity_factor = 1.25, .pad_to_capacity = true}, 0}};
  for (const auto& [options, waits] : cases) {
    const auto results_on = [&](Device device) {
      manual_seed(5);
      nn::MoE layer(8, 4, 16, options);
      layer.to(device);
      const Tensor x = randn({19, 8}).to(device).requires_grad_();
      const Tensor output = layer(x);
      (output.square().sum() + layer.aux_loss() + layer.z_loss()).backward();
      Tensors results = {output, layer.counts(), x.grad()};
      for (const Tensor& parameter : layer.parameters()) results.push_back(parameter.grad());
      return results;
    };
    const int64_t before = cuda::counters.waits;
    const Tensors actual = results_on(kCUDA);
    CHECK(cuda::counters.waits - before == waits);
    const Tensors expected = results_on(kCPU);
    for (size_t i = 0; i < expected.size(); ++i) CHECK_CLOSE(actual[i], expected[i], 1e-5);
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
