// CUDA against the CPU: every operator on its samples, then each kernel on ragged shapes of several blocks.

#include <algorithm>
#include <cmath>

#include "ops/toolkit/cuda/arrays.h"
#include "same_on_gpu.h"

namespace tenon::test {
namespace {

Tensor whole_numbers(IntArrayRef sizes) { return randint(-9, 10, sizes, kFloat32); }
Tensor leaf(IntArrayRef sizes) { return randn(sizes).requires_grad_(); }

}  // namespace

TEST_SUITE_BEGIN("cuda_kernels");

TEST_CASE("every operator gives the CPU's results and gradients, in every floating-point dtype") {
  for (const auto& [name, entry] : builtin_samples()) {
    const CheckOpResult result =
        check_op(find_operator(name), entry.samples, {.device = kCUDA, .only = OpCheck::OtherDevice});
    report(result ? "" : to_string(result), __FILE__, __LINE__);
  }
}

TEST_CASE("an operator with only a CPU kernel goes by way of the host, which the profiler shows") {
  const Tensor a = (randn({3, 4, 4}) + eye(4) * 9).mT();
  const Profiler profiler;
  const Tensor solution = linalg_solve(a.to(kCUDA), ones({4}, kCUDA));
  CHECK(solution.is_cuda());
  const std::vector<Profiler::Row> rows = profiler.rows();
  const auto row = std::ranges::find(rows, "linalg_solve", &Profiler::Row::name);
  REQUIRE(row != rows.end());
  CHECK(row->reference_calls == 1);
  CHECK_SAME(solution, linalg_solve(a, ones({4})));
}

TEST_CASE("the hot operators have kernels, and do not fall back to their references") {
  for (const char* name : {"gelu",
                           "silu_backward",
                           "lerp",
                           "dropout",
                           "prod",
                           "cumsum",
                           "softmax",
                           "log_softmax_backward",
                           "layer_norm",
                           "layer_norm_backward",
                           "rms_norm",
                           "rms_norm_backward",
                           "batch_norm_training",
                           "batch_norm_backward",
                           "batch_norm_inference",
                           "nll_terms",
                           "scatter_max",
                           "mm",
                           "linear",
                           "group_norm",
                           "group_norm_backward",
                           "recurrent_steps",
                           "recurrent_steps_backward",
                           "rotate_pairs",
                           "quantized_linear",
                           "var",
                           "searchsorted",
                           "flip"}) {
    CAPTURE(name);
    for (const Dtype dtype : {kFloat32, kBFloat16, kFloat16})
      CHECK(find_operator(std::string("tenon::") + name).has_kernel(kCUDA, dtype));
  }
}

TEST_CASE("pointwise kernels take any alignment, broadcast, order and pair of dtypes") {
  manual_seed(1);
  const Function fused = [](const Tensors& t) { return where(t[0] > 0, t[0] * t[1] + 2, t[1]); };
  for (const int64_t length : {1, 4, 1028, 4099}) {
    for (const int64_t skipped : {0, 1}) {
      for (const Dtype dtype : {kFloat32, kBFloat16, kInt16, kFloat64}) {
        check_same_on_gpu(fused, {whole_numbers({length + skipped}).to(dtype).slice(0, skipped),
                                  whole_numbers({length}).to(dtype)});
      }
    }
  }
  const Tensor a = whole_numbers({3, 29, 12});
  for (const Tensor& b : {whole_numbers({12}), whole_numbers({29, 1}),
                          whole_numbers({29, 13}).slice(1, 0, 12), with_gaps(a), in_reverse_order(a)}) {
    check_same_on_gpu(fused, {a, b});
    check_same_on_gpu([](const Tensors& t) { return t[1].expand_as(t[0]).clone().mT().mul_(t[0].mT()); },
                      {a, b});
  }
  for (int from = 0; from < detail::kDtypeCount; ++from) {
    for (int to = 0; to < detail::kDtypeCount; ++to) {
      check_same_on_gpu([=](const Tensors& t) { return t[0].to(static_cast<Dtype>(to)); },
                        {(rand({8}) * 100).to(static_cast<Dtype>(from))});
    }
  }
  CHECK((full({3}, INT64_MAX - 1, kCUDA) + 1).eq(INT64_MAX).all().item<bool>());
}

TEST_CASE("a walk finds its elements on both sides of 2^31, where it changes its way of dividing") {
  for (const int64_t planes :
       {int64_t{1}, int64_t{INT32_MAX / 21}, int64_t{INT32_MAX / 21 + 1}, int64_t{1} << 33}) {
    cuda::Walk walk;
    walk.add_outer_dimension(3, {1, 0, 0, 1});
    walk.add_outer_dimension(7, {0, 1, 0, 3});
    walk.add_outer_dimension(planes, {0, 0, 1, 21});
    for (const int64_t i : {int64_t{0}, walk.count / 2 + 1, walk.count - 1})
      CHECK(walk[i] == cuda::Offsets{i % 3, i / 3 % 7, i / 21, i});
  }
}

TEST_CASE("a transposing copy takes ragged tiles, further dimensions and every size of element") {
  manual_seed(10);
  for (const Dtype dtype : {kInt8, kBFloat16, kFloat32, kInt64}) {
    const Tensor x = randint(-99, 100, {2, 70, 3, 131}).to(dtype);
    check_same_on_gpu([](const Tensors& t) { return t[0].permute({2, 3, 0, 1}).contiguous(); }, {x});
    check_same_on_gpu([](const Tensors& t) { return t[0].transpose(1, 3).contiguous(); },
                      {x.slice(3, 1, 10)});
  }
}

TEST_CASE("softmax skips infinite logits and spreads NaN, along any dimension") {
  manual_seed(11);
  for (const std::vector<int64_t>& sizes : {std::vector<int64_t>{3, 1301}, {200, 11}}) {
    for (const auto& [dtype, tolerance] :
         {std::pair(kFloat64, 1e-13), std::pair(kFloat32, 1e-5), std::pair(kBFloat16, 1.6e-2)}) {
      const Tensor x = (randn(sizes) - 500).masked_fill(rand(sizes) < 0.5, -INFINITY).to(dtype);
      x[0].fill_(-INFINITY);
      x[1][0].fill_(NAN);
      x[2].slice(0, 0, -1).fill_(-INFINITY);
      check_same_on_gpu([](const Tensors& t) { return t[0].softmax(1); }, {x}, tolerance);
      check_same_on_gpu([](const Tensors& t) { return t[0].log_softmax(0); }, {x.t().contiguous()},
                        tolerance);
      check_same_on_gpu([](const Tensors& t) { return t[0].softmax(0); },
                        {randn(sizes).t().contiguous().to(dtype).requires_grad_()}, tolerance);
    }
  }
}

TEST_CASE("reductions cover long, short, strided and split dimensions, with ties and NaN") {
  manual_seed(2);
  for (const std::vector<int64_t>& sizes : {std::vector<int64_t>{1, 20011, 1},
                                            {3, 700, 5},
                                            {300, 3, 2},
                                            {2, 9, 301},
                                            {2, 1100, 8},
                                            {3, 5, 2052},
                                            {1, 1, 20012}}) {
    const Tensor x = whole_numbers(sizes);
    const Tensor with_nan = x.masked_fill(rand(sizes) < 0.002, NAN);
    for (const int64_t dim : {0, 1, 2}) {
      check_same_on_gpu([=](const Tensors& t) { return t[0].sum(dim); }, {x});
      check_same_on_gpu([=](const Tensors& t) { return t[0].sum({dim, (dim + 1) % 3}); }, {with_gaps(x)});
      check_same_on_gpu([=](const Tensors& t) { return t[0].argmax(dim); }, {with_nan});
      check_same_on_gpu([=](const Tensors& t) { return t[0].argmin(dim); }, {in_reverse_order(x)});
      check_same_on_gpu([=](const Tensors& t) { return t[0].amin(dim); }, {with_nan});
      check_same_on_gpu([=](const Tensors& t) { return t[0].sum({dim, (dim + 2) % 3}); }, {x.to(kBFloat16)});
    }
    check_same_on_gpu([](const Tensors& t) { return t[0].prod(1); }, {where(x < 0, -1, 1)});
    check_same_on_gpu([](const Tensors& t) { return t[0].cumsum(1); }, {x});
  }
  // The sum of 16-bit floats is rounded once, though it takes two passes.
  CHECK_VALUES(full({30000}, 1, dtype(kBFloat16).device(kCUDA)).sum(), 29952);
}

TEST_CASE("a scan cuts long lines into pieces, and takes any dimension, alignment and dtype") {
  manual_seed(7);
  for (const std::vector<int64_t>& sizes : {std::vector<int64_t>{2, 9001}, {3, 2056}, {200, 11}, {5, 8}}) {
    for (const Dtype dtype : {kFloat32, kBFloat16, kInt64, kBool}) {
      const Tensor x = whole_numbers(sizes).to(dtype);
      check_same_on_gpu([](const Tensors& t) { return t[0].cumsum(1); }, {x});
      check_same_on_gpu([](const Tensors& t) { return t[0].cumsum(0); }, {x.t().contiguous()});
    }
    check_same_on_gpu([](const Tensors& t) { return t[0].cumprod(1); }, {where(randn(sizes) < 0, -1.0, 1.0)});
  }
  // Stretches of these lines overflow or underflow, though no running product does.
  const Function product = [](const Tensors& t) { return t[0].cumprod(0); };
  check_same_on_gpu(product, {arange(13000, kFloat32)});
  check_same_on_gpu(
      product, {cat({full({8}, 0x1p-125, kFloat64), full({20}, 0x1p100, kFloat64), ones({9}, kFloat64)})});
  check_same_on_gpu(product, {randint(1, 4, {5000})});
  // Floats would lose the ones.
  const Tensor cancelling = cat({full({1}, 1e8), ones({9000}), full({1}, -1e8)});
  CHECK_VALUES(cancelling.cuda().cumsum(0)[-1], 9000);
}

TEST_CASE("long lines of every dtype sort as on the CPU, in both directions") {
  manual_seed(8);
  Tensor x = randn({3, 1100}, kFloat64) * 100;
  for (const float special : {0.0F, -0.0F, 1e-7F, -1e-40F, INFINITY, -INFINITY, NAN})
    x = x.masked_fill(rand(x.sizes()) < 0.02, special);
  const Tensor integers = randint(-200, 200, x.sizes()) * randint(3, x.sizes()).mul(255).add(1).pow(6);
  for (int number = 0; number < detail::kDtypeCount; ++number) {
    const auto dtype = static_cast<Dtype>(number);
    const Tensor lines = (is_floating_point(dtype) ? x : integers).to(dtype);
    for (const bool descending : {false, true})
      check_same_on_gpu([=](const Tensors& t) { return t[0].argsort(1, descending); }, {lines});
  }
}

TEST_CASE("sorting is stable within a block and across blocks") {
  manual_seed(3);
  for (const auto& [rows, length] :
       {std::pair(700, 3), std::pair(3, 1024), std::pair(2, 1025), std::pair(1, 5000)}) {
    const Tensor x = whole_numbers({rows, length}).masked_fill(rand({rows, length}) < 0.01, NAN);
    check_same_on_gpu([](const Tensors& t) { return t[0].argsort(1); }, {x});
    check_same_on_gpu([](const Tensors& t) { return std::get<1>(t[0].t().topk(2, 0)); }, {x});
  }
  check_same_on_gpu([](const Tensors& t) { return t[0].argsort(); },
                    {tensor({INT64_MAX, INT64_MIN, INT64_MAX})});
}

TEST_CASE("nonzero lists its coordinates in order over many pieces") {
  manual_seed(12);
  for (const double share : {0.0, 0.002, 0.5, 1.0}) {
    const Tensor mask = rand({3, 7, 501}) < share;
    for (const Tensor& input : {mask, mask.flatten(), in_reverse_order(mask.to(kFloat32)), mask[0][0][0]})
      check_same_on_gpu([](const Tensors& t) { return t[0].nonzero(); }, {input});
  }
}

TEST_CASE("scatters add and overwrite in the CPU's order, bit for bit") {
  manual_seed(4);
  const Tensors rows = {randn({17, 9}), randint(17, {1100}), randn({1100, 9})};
  check_same_on_gpu([](const Tensors& t) { return t[0].index_add(0, t[1], t[2]); }, rows);
  check_same_on_gpu([](const Tensors& t) { return t[0].clone().index_put_({t[1]}, t[2]); }, rows);
  const Tensors lines = {randn({5, 7}), randint(7, {5, 130}), randn({5, 130})};
  check_same_on_gpu([](const Tensors& t) { return t[0].scatter_add(1, t[1], t[2]); }, lines);
  check_same_on_gpu([](const Tensors& t) { return t[0].scatter_reduce(1, t[1], t[2], "amin", false); },
                    lines);
  check_same_on_gpu([](const Tensors& t) { return embedding(t[0], t[1]); },
                    {leaf({17, 9}), randint(17, {30, 11})});
}

TEST_CASE("softmax, the norms and cross entropy hold for rows of one warp and of several") {
  manual_seed(5);
  for (const auto& [rows, length] : {std::pair(600, 5), std::pair(7, 333), std::pair(2, 2500),
                                     std::pair(41, 8), std::pair(9, 388), std::pair(2, 8452)}) {
    const Tensors affine = {(randn({rows, length}) + 3).requires_grad_(), leaf({length}), leaf({length})};
    check_same_on_gpu([](const Tensors& t) { return (t[0] * 30).softmax(1); }, {affine[0]}, 2e-5);
    check_same_on_gpu([](const Tensors& t) { return t[0].log_softmax(0); }, {affine[0]}, 2e-5);
    check_same_on_gpu([](const Tensors& t) { return layer_norm(t[0], t[1].sizes(), t[1], t[2]); }, affine,
                      2e-5);
    check_same_on_gpu([](const Tensors& t) { return rms_norm(t[0], t[1].sizes(), t[1]); },
                      {affine[0], affine[1]}, 2e-5);
    check_same_on_gpu([](const Tensors& t) { return cross_entropy(t[0], t[1], {.ignore_index = 2}); },
                      {affine[0], randint(5, {rows})}, 2e-5);
  }
}

TEST_CASE("batch norm and group norm take both layouts, in packs or not, around a large mean") {
  manual_seed(10);
  for (const MemoryFormat format : {MemoryFormat::Contiguous, MemoryFormat::ChannelsLast}) {
    for (const auto& [sizes, groups] : {std::pair(DimVector{5, 35, 11, 13}, 7),
                                        {{3, 24, 18, 16}, 2},
                                        {{2, 2, 132, 128}, 1},
                                        {{2, 600, 1, 2}, 2}}) {
      const Tensors images = {(randn(sizes) + 1e5).contiguous(format).requires_grad_(), leaf({sizes[1]}),
                              leaf({sizes[1]})};
      check_same_on_gpu([](const Tensors& t) { return batch_norm(t[0], {}, {}, {t[1], t[2], true}); }, images,
                        2e-5);
      check_same_on_gpu([groups = groups](const Tensors& t) { return group_norm(t[0], groups, t[1], t[2]); },
                        images, 2e-5);
    }
    const Tensors halves = {randn({3, 16, 4, 6}).to(kFloat16).contiguous(format).requires_grad_()};
    check_same_on_gpu([](const Tensors& t) { return batch_norm(t[0], {}, {}, {.training = true}); }, halves,
                      2e-3);
    check_same_on_gpu([](const Tensors& t) { return group_norm(t[0], 4); }, halves, 2e-3);
  }
}

TEST_CASE("the norms take values whose squares overflow or underflow") {
  const auto check_in_units_of = [](double unit, const Function& f, IntArrayRef sizes) {
    check_same_on_gpu([&](const Tensors& t) { return f({t[0] * unit}); }, {leaf(sizes)}, 2e-5);
  };
  for (const int64_t length : {8, 333, 388}) {
    for (const double unit : {0x1p90, 0x1p-90}) {
      check_in_units_of(unit, [=](const Tensors& t) { return t[0].norm(2, 1) / unit; }, {4, length});
      check_in_units_of(unit, [=](const Tensors& t) { return t[0].std(0) / unit; }, {4, length});
      check_in_units_of(unit, [=](const Tensors& t) { return t[0].norm() / unit; }, {4, length});
    }
    check_in_units_of(0x1p90, [=](const Tensors& t) { return layer_norm(t[0], {length}); }, {4, length});
    check_in_units_of(0x1p90, [=](const Tensors& t) { return rms_norm(t[0], {length}); }, {4, length});
  }
  const Function batch = [](const Tensors& t) {
    return batch_norm(t[0].detach(), {}, {}, {.training = true});
  };
  check_in_units_of(0x1p63, batch, {300, 4});
  // A variance that float32 cannot hold does not pass for a constant channel.
  CHECK(batch({randn({300, 4}).cuda() * 0x1p90}).isnan().all().item<bool>());
}

TEST_CASE(
    "the norms keep a small spread around a large mean, and survive a first element far from the rest") {
  manual_seed(9);
  const Tensors rows = {(randn({6, 400}) + 1e5).requires_grad_(), leaf({400}), leaf({400})};
  const Function normalised = [](const Tensors& t) { return layer_norm(t[0], t[1].sizes(), t[1], t[2]); };
  check_same_on_gpu(normalised, rows, 2e-5);
  for (const auto& [dtype, tolerance] : {std::pair(kFloat16, 2e-3), std::pair(kBFloat16, 1.6e-2)}) {
    check_same_on_gpu(normalised, {randn({6, 400}).to(dtype).requires_grad_(), rows[1], rows[2]}, tolerance);
  }

  const Tensor samples = randn({20000, 4});
  samples[0].fill_(1e4);
  const auto variance_in = [&](const TensorOptions& options) {
    Tensor variance = ones({4}, options);
    batch_norm(samples.to(options), zeros({4}, options), variance, {.training = true, .momentum = 1});
    return variance;
  };
  CHECK_CLOSE(variance_in(kCUDA), variance_in(kFloat64), 1e-6);
}

TEST_CASE("a variance is taken in one pass, over pieces too, and keeps a small spread around a large mean") {
  manual_seed(11);
  const Tensor x = randn({1100, 12}) + 1e5;
  for (const Tensor& input : {x, in_reverse_order(x), x.slice(1, 1)}) {
    check_same_on_gpu([](const Tensors& t) { return cat({t[0].var(0), t[0].std(1), t[0].var().view(1)}); },
                      {input}, 1e-6);
  }
  const Tensor there = x.cuda();
  CHECK(launches_of([&] { there.var(1); }) == 2);
}

TEST_CASE("flip and searchsorted take several blocks and any strides") {
  manual_seed(12);
  const Tensor x = whole_numbers({5, 12, 28});
  for (const Tensor& input : {x, in_reverse_order(x), with_gaps(x).to(kInt16)}) {
    for (const DimVector& dims : {DimVector{0}, {2}, {1, 2}, {0, 1, 2}})
      check_same_on_gpu([&](const Tensors& t) { return t[0].flip(dims); }, {input});
    for (const bool right : {false, true}) {
      const Function search = [=](const Tensors& t) { return searchsorted(t[0], t[1], false, right); };
      const Tensor sorted = std::get<0>(input.sort());
      check_same_on_gpu(search, {in_reverse_order(sorted), input});
      check_same_on_gpu(search, {sorted[1][2], input});
    }
  }
}

TEST_CASE("recurrent layers take two launches a step, and have the CPU's gradients") {
  const auto check_layer = [](auto layer) {
    const Tensor x = randn({6, 9, 5});
    const auto results_on = [&](Device device) {
      layer.to(device);
      layer.zero_grad();
      Tensors results = results_of([&](const Tensors& t) { return std::get<0>(layer(t[0])); },
                                   {x.to(device).detach().requires_grad_()});
      for (const Tensor& parameter : layer.parameters()) results.push_back(parameter.grad().clone());
      return results;
    };
    const Tensors expected = results_on(kCPU);
    const Tensors actual = results_on(kCUDA);
    for (size_t i = 0; i < expected.size(); ++i) CHECK_CLOSE(actual[i], expected[i], 2e-5);
    const auto launches_for = [&](int64_t steps) {
      return launches_of([&] { layer(ones({steps, 2, 5}, kCUDA)); });
    };
    CHECK(launches_for(4) - launches_for(3) == 4);
  };
  manual_seed(13);
  check_layer(nn::LSTM(5, 36, {.bidirectional = true}));
  check_layer(nn::GRU(5, 36, {.bidirectional = true}));
}

TEST_CASE("products take every orientation, and round to TF32 only on request") {
  manual_seed(6);
  const auto layouts = [](const Tensor& x) {
    return Tensors{x, x.mT().contiguous().mT(), with_gaps(x), x.narrow(0, 0, 1).expand_as(x)};
  };
  for (const auto& [m, k, n] : {std::array<int64_t, 3>{5, 7, 3}, {1, 7, 3}, {5, 1, 3}, {5, 7, 1}}) {
    for (const Tensor& a : layouts(whole_numbers({2, m, k}))) {
      for (const Tensor& b : layouts(whole_numbers({2, k, n})))
        check_same_on_gpu([](const Tensors& t) { return bmm(t[0], t[1]); }, {a, b});
    }
  }
  const Tensor a = randn({128, 128});
  const auto error = [&] { return (mm(a.cuda(), a.cuda()).cpu() - mm(a, a)).abs().max().item<double>(); };
  CHECK(error() < 1e-4);
  cuda::set_allow_tf32(true);
  const double rounded = error();
  cuda::set_allow_tf32(false);
  CHECK(rounded > 1e-3);
  CHECK(rounded < 0.1);
}

TEST_CASE("a Mixture of Experts routes, drops and learns as on the CPU") {
  const auto results_on = [](Device device) {
    manual_seed(0);
    nn::MoE layer(
        6, 4, 4, {.scoring = nn::Scoring::Sigmoid, .groups = 2, .capacity_factor = 0.8, .shared_experts = 1});
    const Tensor x = randn({11, 6}).to(device);
    layer.to(device);
    const Tensor output = layer(x);
    (output.square().sum() + layer.aux_loss() + layer.z_loss()).backward();
    layer.update_bias();
    std::vector<Tensor> results = {output, layer.counts(), layer.gate.e_score_correction_bias};
    for (const Tensor& parameter : layer.parameters()) results.push_back(parameter.grad());
    return results;
  };
  const std::vector<Tensor> expected = results_on(kCPU);
  const std::vector<Tensor> actual = results_on(kCUDA);
  for (size_t i = 0; i < expected.size(); ++i) CHECK_CLOSE(actual[i].cpu(), expected[i], 1e-5);
}

TEST_CASE("random numbers are the CPU's, element for element") {
  for (const Dtype dtype : {kFloat32, kFloat64}) {
    check_same_on_gpu(
        [](const Tensors& t) { return cat({rand_like(t[0], Generator(1)), randn_like(t[0], Generator(2))}); },
        {empty({3, 1111}, dtype).t()}, 1e-6);
  }
  CHECK_SAME(randint(-5, 1000, {777}, Generator(3), kCUDA), randint(-5, 1000, {777}, Generator(3)));
  CHECK_SAME(arange(-1, 1, 0.1, kCUDA), arange(-1, 1, 0.1));
  CHECK_SAME(randperm(99, Generator(4), kCUDA), randperm(99, Generator(4)));
}

TEST_SUITE_END();

}  // namespace tenon::test
