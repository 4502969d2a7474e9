// Short functions for what single operators cannot show: writes, views, promotion and the batch size.

#include <cmath>

#include "cases.h"

namespace tenon::test {
namespace {

using indexing::Slice;

// `x` is [n,4,6], and `ids` is [n,4] with values from 0 to 3.
void add(const std::string& name, Tensors (*function)(const Tensor& x, const Tensor& ids)) {
  write_dynamic_case(
      "function." + name, [&](const Tensors& in) { return function(in[0], in[1]); },
      [](int64_t n) { return Tensors{randn({n, 4, 6}), randint(4, {n, 4})}; });
}

void write_batch_sizes() {
  add("sizes", [](const Tensor& x, const Tensor&) {
    const int64_t n = x.size(0);
    const Tensor rows = x.view({n, -1});
    return Tensors{rows,
                   x.transpose(0, 1).reshape({4 * n, 6}),
                   rows.mm(rows.t()).flatten(),
                   x.repeat({2, 1, 1}),
                   x.slice(0, 1) - x.slice(0, 0, n - 1),
                   x[n - 1],
                   x.slice(0, n / 2).exp(),
                   x.flip(0).roll(1, 2),
                   x.unsqueeze(1) - x};
  });
  add("constants", [](const Tensor& x, const Tensor&) {
    const int64_t n = x.size(0);
    const auto real = static_cast<double>(n);
    return Tensors{arange(n) * 2,
                   zeros({n, 3}) + ones({n, 1}),
                   full({n}, real),
                   eye(n),
                   x.sum(0) / n,
                   x * (1 / real),
                   x / std::sqrt(real),
                   x * (real / (real + 1)),
                   tensor({n, 3 * n + 1}),
                   x.mean(0),
                   x.var(0, false),
                   ones({n, n}).tril(),
                   x + arange(n)[-1].item<double>(),
                   x.cumsum(0)};
  });
  add("squeezed", [](const Tensor& x, const Tensor&) {
    return Tensors{x.sum(1, true).squeeze().softmax(-1).view({-1, 6})};
  });
}

void write_writes() {
  add("writes_through_views", [](const Tensor& x, const Tensor&) {
    const Tensor y = x * 2;
    const Tensor column = y.select(2, -1);
    const Tensor before = column.clone();
    y.transpose(1, 2).slice(1, 3).mul_(3);
    y.slice(2, 1, 6, 2).fill_(7);
    y.diagonal(1, 1, 2).add_(x.select(2, 0));
    y.view({-1, 3}).chunk(3, 1)[1].relu_();
    y.detach()[0].neg_();
    y.unfold(2, 3, 1).select(2, 1).zero_();
    y.unsqueeze(0).expand({2, -1, -1, -1})[1].select(1, 2).add_(1);
    x.select(1, 0).sigmoid_();
    return Tensors{y, column, before, x, y.unfold(1, 2, 1), y.as_strided({x.size(0), 5}, {24, 4}, 1)};
  });
  add("writes_to_empty", [](const Tensor& x, const Tensor& ids) {
    const Tensor out = empty({x.size(0), 4, 6});
    Tensor h = zeros({x.size(0), 6});
    for (int64_t t = 0; t < 4; ++t) out.select(1, t) = h = (h + x.select(1, t)).tanh();
    const Tensor turned = x.clone();
    turned.transpose_(1, 2).unsqueeze_(1).lt_(0.5);
    return Tensors{out, turned, ids.to(kInt32).add_(ids), zeros_like(x).scatter_add_(2, ids.unsqueeze(2), x)};
  });
  add("indexing", [](const Tensor& x, const Tensor& ids) {
    const Tensor rows = arange(x.size(0));
    const Tensor y = x.clone();
    y.index_put_({x > 1}, 0);
    y.index_put_({rows, ids.select(1, 0)}, x.select(1, 1));
    return Tensors{y,
                   x.index({rows.unsqueeze(1), ids - 2}),
                   x.index({Slice(), tensor({true, false, true, true})}),
                   one_hot(ids, 4),
                   std::get<1>(x.topk(2)),
                   ids.argsort(1, true),
                   std::get<0>(x.max(1)),
                   cross_entropy(x.transpose(1, 2), ids),
                   pad(x, {2, 1}, "circular"),
                   pad(x, {2, -1})};
  });
}

void write_values() {
  add("dtypes", [](const Tensor& x, const Tensor& ids) {
    const Tensor bytes = (ids * 80).to(kUInt8);
    const Tensor odd = ids % 2 == 1;
    return Tensors{bytes + bytes,
                   bytes / 255,
                   (ids - 2).floor_divide(3),
                   (ids - 2).fmod(2),
                   (ids - 2) % 3,
                   odd + odd,
                   where(odd, odd, ids > 1),
                   ~odd | (ids == 0),
                   odd.any(1),
                   odd.sum(),
                   ids.pow(2),
                   ids.clamp(1, 2),
                   x.to(kInt64),
                   x.to(kBool),
                   x.to(kBFloat16).to(kFloat32),
                   x.to(kFloat16),
                   x.to(kFloat64).exp(),
                   ids.matmul(ids.t()),
                   (ids * 4) ^ ids,
                   bytes.amax(1),
                   -ids.abs()};
  });
  add("special_values", [](const Tensor& x, const Tensor&) {
    const Tensor v =
        tensor({0.0, -0.0, 1e-20, -1.0, 2.5, HUGE_VAL, -HUGE_VAL}).to(kFloat32) * x.new_ones({x.size(0), 1});
    const Tensor nan = v * 0;
    return Tensors{v.expm1() * 1e20,
                   v.log1p() * 1e20,
                   v.unsqueeze(2).atan2(v.unsqueeze(1)),
                   v.sigmoid(),
                   v.tanh(),
                   v.round(),
                   v.sign(),
                   v.clamp_min(0),
                   nan.isnan(),
                   nan.nan_to_num(),
                   nan.relu(),
                   nan.maximum(v),
                   v.slice(1, 0, 5).logsumexp(1),
                   softplus(v)};
  });
  write_case("function.gradient",
             [](const Tensors& in) {
               const AutoGradMode recording(true);
               const Tensor x = in[0].detach().requires_grad_();
               const Tensor energy =
                   (x.mm(in[1]).tanh() * x.select(1, 0).unsqueeze(1) + x.slice(1, 0, 1)).relu().sum();
               return autograd::grad({energy}, {x});
             },
             {{randn({2, 4}), randn({4, 3})}, {randn({2, 4}), randn({4, 3})}}, {});
  add("attention", [](const Tensor& x, const Tensor& ids) {
    const Tensor heads = x.view({-1, 4, 3, 2}).transpose(1, 2);
    const Tensor shared = heads.slice(1, 0, 1);
    // Some queries see no key.
    const Tensor mask = (ids.unsqueeze(2) > ids.unsqueeze(1)).unsqueeze(1);
    return Tensors{
        scaled_dot_product_attention(heads, heads, heads, mask),
        scaled_dot_product_attention(rotary_embedding(heads), shared, shared, {}, 0, true, {}, true),
        scaled_dot_product_attention(x, x, x, x.slice(2, 0, 4)),
        einsum("nij,nkj,nkl->nil", {x, x, x}),
        einsum("...j,...j", {x, x}),
        cdist(x, x * 2),
        normalize(x)};
  });
  add("resampling", [](const Tensor& x, const Tensor&) {
    const Tensor images = x.repeat({1, 2, 3}).view({-1, 2, 8, 9});
    Tensors results = {adaptive_avg_pool2d(images, {3, 4}), adaptive_avg_pool2d(images, {4, 3}),
                       interpolate(images, {.size = {{11, 5}}, .mode = "bilinear", .align_corners = true})};
    for (const char* mode : {"nearest", "nearest-exact", "bilinear", "bicubic", "area"}) {
      for (const double scale : {0.5, 1.0, 1.3, 2.0, 3.0})
        results.push_back(interpolate(images, {.scale_factor = scale, .mode = mode}));
    }
    for (const int64_t size : {2, 3, 5}) {
      for (const int64_t stride : {1, 2, 3}) {
        for (const int option : {0, 1, 2, 3, 4, 5, 6, 7}) {
          const int64_t padding = option % 2 * (size / 2);
          const bool ceil_mode = option / 2 % 2 == 1;
          results.push_back(avg_pool2d(images, size, stride, padding, ceil_mode, option < 4));
          results.push_back(
              max_pool2d(images, size, stride, padding, option < 4 || size == 5 ? 1 : 2, ceil_mode));
        }
      }
    }
    return results;
  });
}

}  // namespace

void write_function_cases() {
  write_batch_sizes();
  write_writes();
  write_values();
}

}  // namespace tenon::test
