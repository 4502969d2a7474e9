// The layout of the images that convolution modules give.

#include "checks.h"

namespace tenon::test {
namespace {

constexpr MemoryFormat kLast = MemoryFormat::ChannelsLast;

struct ViewsAsRows : nn::Module {
  Tensor operator()(const Tensor& x) const { return x.view({x.size(0), -1}); }
};

template <class Model>
void check_follows_input(Model model, int64_t channels = 3) {
  const Tensor x = randn({2, channels, 8, 6});
  const Tensor y = model(x);
  CHECK(y.is_contiguous());
  CHECK(model(x.to(kLast)).is_contiguous(kLast));
  CHECK_CLOSE(model(x.to(kLast)), y, 1e-6);
  model.to(kLast);
  CHECK(model(x).is_contiguous(kLast));
  CHECK_CLOSE(model(x), y, 1e-6);
  model.to(MemoryFormat::Contiguous);
  CHECK(model(x).is_contiguous());
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("a convolution's output is laid out as its input is, unless the model asks for channels-last") {
  check_follows_input(nn::Conv2d(3, 4, 3));
  check_follows_input(nn::Conv2d(1, 4, 3), 1);
  check_follows_input(nn::Conv2d(3, 4, 1));
  check_follows_input(nn::Conv2d(3, 6, 2, {.padding = "same", .groups = 3}));
  check_follows_input(nn::Conv2d(3, 4, 3, {.padding = 1, .padding_mode = "circular"}));
  check_follows_input(nn::ConvTranspose2d(3, 4, 2, {.stride = 2}));

  nn::Conv2d conv(3, 4, 3);
  CHECK(conv.weight.is_contiguous(kLast));
  CHECK(conv(randn({3, 8, 6})).is_contiguous());
  conv.to(kLast);
  CHECK(conv(randn({3, 8, 6})).stride(0) == 1);
  // One channel fits either layout, and must not turn the next layer's output around.
  CHECK(nn::Conv2d(1, 4, 1)(nn::Conv2d(3, 1, 3)(randn({2, 3, 8, 6}))).is_contiguous());
}

TEST_CASE("a Sequential's output follows its input too, fused or not") {
  check_follows_input(nn::Sequential{nn::Conv2d(3, 4, 3), nn::ReLU()});
  check_follows_input(nn::Sequential{nn::Conv2d(3, 4, 3), nn::BatchNorm2d(4), nn::ReLU(), nn::MaxPool2d(2)});
  check_follows_input(nn::Sequential{nn::Conv2d(1, 4, 3), nn::Tanh(), nn::ConvTranspose2d(4, 2, 2)}, 1);
  check_follows_input(nn::Sequential{nn::Conv2d(3, 4, 1), nn::Sequential{nn::ELU(), nn::Conv2d(4, 4, 3)}});
}

TEST_CASE("a user's stage of a Sequential can view what a convolution gave") {
  const Tensor x = randn({2, 3, 8, 6});
  const nn::Conv2d conv(3, 4, 3);
  const Tensor expected = conv(x).relu().flatten(1);
  CHECK_CLOSE(nn::chain(x, conv, nn::ReLU(), ViewsAsRows()), expected, 1e-6);
  CHECK_CLOSE(nn::chain(x, conv, nn::Sequential{nn::ReLU(), ViewsAsRows()}), expected, 1e-6);
}

TEST_CASE("fused layers give channels-last on request, also after a 1x1 convolution of one channel") {
  check_follows_input(nn::Sequential{nn::Conv2d(1, 4, 1), nn::ReLU()}, 1);
  check_follows_input(nn::Sequential{nn::Conv2d(1, 4, 1), nn::BatchNorm2d(4), nn::ReLU()}, 1);
}

TEST_SUITE_END();

}  // namespace tenon::test
