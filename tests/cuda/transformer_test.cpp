// Attention and the other kernels of a language model, against the CPU.

#include <cmath>

#include "../../bench/models.h"
#include "core/src/tensor/raw_tensor.h"
#include "ops/cuda_backend/runtime.h"
#include "same_on_gpu.h"

namespace tenon::test {
namespace {

constexpr Dtype kFloats[] = {kFloat32, kBFloat16, kFloat16};

// For the 16-bit floats, two units in the last place.
double tolerance_for(Dtype dtype) {
  if (dtype == kFloat32) return 1e-5;
  return dtype == kFloat16 ? 2e-3 : 1.6e-2;
}

Tensor leaf(IntArrayRef sizes, Dtype dtype) { return randn(sizes).to(dtype).requires_grad_(); }

struct Attending {
  double dropout_p = 0;
  bool causal = false;

  // A query, a key, a value and perhaps a mask.
  Tensor operator()(const Tensors& t) const {
    manual_seed(7);
    return scaled_dot_product_attention(t[0], t[1], t[2], t.size() > 3 ? t[3] : Tensor(), dropout_p, causal,
                                        {},
                                        /*enable_gqa*/ t[0].dim() > 2);
  }
};

Tensors one_head(int64_t queries, int64_t keys, int64_t width, int64_t value_width, Dtype dtype) {
  return {leaf({queries, width}, dtype), leaf({keys, width}, dtype), leaf({keys, value_width}, dtype)};
}

}  // namespace

TEST_SUITE_BEGIN("cuda_transformer");

TEST_CASE("attention holds over several tiles at every width, causal or not") {
  manual_seed(1);
  for (const Dtype dtype : kFloats) {
    CAPTURE(dtype);
    const double tolerance = tolerance_for(dtype);
    check_same_on_gpu(Attending{.causal = true}, one_head(133, 70, 32, 32, dtype), tolerance);
    check_same_on_gpu(Attending{.causal = true}, one_head(67, 131, 64, 40, dtype), tolerance);
    check_same_on_gpu(Attending{}, one_head(17, 135, 13, 7, dtype), tolerance);
    check_same_on_gpu(Attending{.dropout_p = 0.25}, one_head(35, 41, 72, 128, dtype), tolerance);
    check_same_on_gpu(Attending{}, one_head(3, 4, 129, 8, dtype), tolerance);  // by the reference
  }
}

TEST_CASE("a few queries against a long cache share the keys between blocks") {
  manual_seed(10);
  const Tensor allowed = rand({3, 700}) < 0.6;
  allowed[1].fill_(false);
  allowed[2].slice(0, 0, 600).fill_(false);
  for (const Dtype dtype : {kFloat32, kBFloat16}) {
    const double tolerance = tolerance_for(dtype);
    Tensors inputs = one_head(3, 700, 8, 13, dtype);
    check_same_on_gpu(Attending{.dropout_p = 0.25}, inputs, tolerance);
    // The scores of the last query are all far below 0, the shift of a piece that it cannot see.
    inputs.push_back(where(allowed, -200.0, -INFINITY));
    check_same_on_gpu(Attending{}, inputs, tolerance);
    const auto cache = [&] { return randn({2, 2, 300, 72}).to(dtype); };
    check_same_on_gpu(Attending{}, {randn({2, 1, 4, 72}).to(dtype).transpose(1, 2), cache(), cache()},
                      tolerance);
  }
  check_same_on_gpu(Attending{.causal = true}, {randn({270, 4}), randn({600, 4}), randn({600, 4})}, 1e-5);
  const Tensor keys = randn({700, 8}, kCUDA);
  CHECK(launches_of([&] { Attending{}({keys.narrow(0, 0, 1), keys, keys}); }) == 2);
}

TEST_CASE("attention drops the CPU's weights, in grouped heads too") {
  manual_seed(2);
  for (const Dtype dtype : {kFloat32, kFloat16}) {
    const double tolerance = tolerance_for(dtype);
    check_same_on_gpu(Attending{0.4, true}, one_head(75, 70, 8, 8, dtype), tolerance);
    const Tensors grouped = {leaf({2, 9, 4, 8}, dtype).detach().transpose(1, 2).requires_grad_(),
                             leaf({2, 2, 11, 8}, dtype), leaf({2, 2, 11, 8}, dtype)};
    check_same_on_gpu(Attending{0.4}, grouped, tolerance);
    check_same_on_gpu(Attending{1}, one_head(5, 6, 8, 8, dtype));
  }
}

TEST_CASE("attention takes every kind of mask, and a query that sees nothing gives zeros") {
  manual_seed(3);
  const Tensor allowed = rand({21, 70}) < 0.6;
  allowed[2].fill_(false);
  allowed[3].slice(0, 0, 66).fill_(false);
  for (const Dtype dtype : {kFloat32, kBFloat16}) {
    // The lowest finite mask hides nothing if it is on every key.
    for (const Tensor& mask : {in_reverse_order(allowed), allowed[3], where(allowed, 0, -3e38),
                               randn({21, 70}).masked_fill(~allowed, -INFINITY).to(dtype).requires_grad_(),
                               leaf({1, 70}, kFloat32)}) {
      Tensors inputs = one_head(21, 70, 8, 8, dtype);
      inputs.push_back(mask);
      check_same_on_gpu(Attending{}, inputs, tolerance_for(dtype));
    }
    const Tensor x = randn({21, 8}).to(dtype).cuda();
    const Tensor keys = randn({70, 8}).to(dtype).cuda();
    CHECK_SAME(Attending{}({x, keys, keys, allowed.cuda()})[2], zeros({8}));
    check_same_on_gpu(Attending{.causal = true},
                      {leaf({2, 2, 9, 8}, dtype), leaf({2, 2, 9, 8}, dtype), leaf({2, 2, 9, 8}, dtype),
                       rand({2, 1, 1, 9}) < 0.6},
                      tolerance_for(dtype));
  }
}

TEST_CASE("attention survives huge scores, and a causal mask hides a NaN key") {
  manual_seed(9);
  for (const Dtype dtype : {kFloat32, kBFloat16}) {
    // Every query's best key has all the weight.
    const Tensor query = (randn({20, 12}) * 1e5).to(dtype);
    const Tensor key = (randn({70, 12}) * 1e5).to(dtype);
    check_same_on_gpu(Attending{}, {query, key, leaf({70, 8}, dtype)}, tolerance_for(dtype));
    key[19].fill_(NAN);
    check_same_on_gpu(Attending{.causal = true}, {query, key, randn({70, 8}).to(dtype)},
                      tolerance_for(dtype));
  }
}

TEST_CASE("attention's backward pass finds the forward pass's weights again, however large the scores") {
  manual_seed(2);
  for (const Dtype dtype : {kFloat32, kBFloat16}) {
    for (const auto& [queries, keys] : {std::pair<int64_t, int64_t>{1, 1}, {3, 600}, {66, 7}}) {
      const Tensor query = (randn({2, queries, 64}) * 3000).to(kCUDA, dtype);
      const Tensor key = (randn({2, keys, 64}) * 3000).to(kCUDA, dtype);
      const Tensor value = randn({2, keys, 64}).to(kCUDA, dtype).requires_grad_();
      scaled_dot_product_attention(query, key, value).sum().backward();
      // Each query's weights add up to 1, whichever key rounding favours.
      CHECK_CLOSE(value.grad().sum(1), full({2, 64}, queries), 1e-6);
    }
  }
}

TEST_CASE("attention reads permuted heads in place, and never holds the scores") {
  manual_seed(4);
  const auto heads_of = [](const Tensor& qkv) { return qkv.permute({2, 0, 3, 1, 4}).unbind(0); };
  const Attending causal{.causal = true};
  check_same_on_gpu([&](const Tensors& t) { return causal(heads_of(t[0])); },
                    {leaf({2, 19, 3, 3, 8}, kBFloat16)}, tolerance_for(kBFloat16));

  constexpr int64_t kLength = 200;
  const Tensors heads = heads_of(randn({1, kLength, 3, 2, 4}).cuda().requires_grad_());
  const int64_t bytes = detail::bytes_allocated_by_thread();
  const int64_t launches = cuda::counters.launches;
  const Tensor output = causal(heads);
  CHECK(cuda::counters.launches - launches == 1);
  CHECK(output.transpose(1, 2).is_contiguous());
  autograd::grad({output}, heads, {output.detach()});
  CHECK(cuda::counters.launches - launches == 4);
  CHECK(detail::bytes_allocated_by_thread() - bytes < kLength * kLength * 2);
  cuda::synchronize();
}

TEST_CASE("cross entropy takes rows of any alignment, weights, smoothing and infinite logits") {
  manual_seed(5);
  for (const auto& [rows, classes] : {std::pair(150, 3), std::pair(5, 2501)}) {
    const Tensor target = randint(1, classes, {rows});
    target[0] = 2;
    for (const Dtype dtype : kFloats) {
      const Tensor logits = (randn({rows, classes + 1}) * 4).to(dtype).slice(1, 1);
      const Tensor weight = (rand({classes}) + 0.5).to(dtype);
      check_same_on_gpu(
          [](const Tensors& t) {
            return cross_entropy(t[0], t[1], {.weight = t[2], .ignore_index = 2, .label_smoothing = 0.1});
          },
          {logits.requires_grad_(), target, weight}, tolerance_for(dtype));
      logits.detach().select(1, 0).fill_(-INFINITY);
      check_same_on_gpu(
          [](const Tensors& t) { return cross_entropy(t[0], t[1], {.reduction = Reduction::None}); },
          {logits, target}, tolerance_for(dtype));
    }
  }
}

TEST_CASE("SwiGLU and the rotary embedding take any width and layout") {
  manual_seed(6);
  for (const Dtype dtype : kFloats) {
    for (const int64_t width : {32, 54}) {
      const Tensor x = (randn({2, 13, 3, width}) * 3).to(dtype).transpose(1, 2).requires_grad_();
      const double tolerance = tolerance_for(dtype);
      check_same_on_gpu([](const Tensors& t) { return swiglu(t[0]); }, {x}, tolerance);
      check_same_on_gpu([](const Tensors& t) { return swiglu(t[0] * 20, t[1]); }, {x, leaf(x.sizes(), dtype)},
                        tolerance);
      for (const bool interleaved : {false, true}) {
        check_same_on_gpu(
            [=](const Tensors& t) {
              return rotary_embedding(t[0], {.offset = 100'000'000, .interleaved = interleaved});
            },
            {x}, tolerance);
        check_same_on_gpu([=](const Tensors& t) { return rotate_pairs(t[0], t[1], interleaved); },
                          {x, rand({2, 1, 13, width}, kFloat64)}, tolerance);
      }
    }
  }
}

TEST_CASE("an embedding's gradient sums long runs, and leaves out the padding") {
  manual_seed(7);
  const Tensor ids = where(rand({300}) < 0.6, 5, randint(20, {300}));
  for (const auto& [width, dtype] :
       {std::pair(3, kFloat64), std::pair(137, kFloat32), std::pair(45, kBFloat16)}) {
    const Tensor table = leaf({23, width}, dtype);
    check_same_on_gpu([](const Tensors& t) { return embedding(t[0], t[1], 7); }, {table, ids});
    check_same_on_gpu([](const Tensors& t) { return embedding(t[0], t[1], -1, true); },
                      {table, ids.to(kInt32)});
  }
  CHECK_ERROR(embedding(ones({3, 40}, kCUDA), tensor({1, 3}, kCUDA)).cpu(), "index 3 is out of range");
}

TEST_CASE("a GPT follows the CPU's loss curve, and never waits for the GPU") {
  const auto train = [](Device device) {
    manual_seed(8);
    Gpt model(/*symbols*/ 11, /*length*/ 6, /*width*/ 8, /*heads*/ 2);
    model.to(device);
    optim::AdamW optimizer(model.parameters(), {.lr = 0.01});
    const Tensor text = randint(11, {2, 7}).to(device);
    Tensors losses;
    for (int step = 0; step < 3; ++step) {
      optimizer.zero_grad();
      const Tensor loss = cross_entropy(model(text.slice(1, 0, 6)).flatten(0, 1), text.slice(1, 1).flatten());
      loss.backward();
      nn::clip_grad_norm_(model.parameters(), 1);
      optimizer.step();
      losses.push_back(loss.detach());
    }
    return stack(losses);
  };
  const int64_t waits = cuda::counters.waits;
  const Tensor losses = train(kCUDA);
  CHECK(cuda::counters.waits == waits);
  CHECK_CLOSE(losses, train(kCPU), 1e-4);
}

TEST_SUITE_END();

}  // namespace tenon::test
