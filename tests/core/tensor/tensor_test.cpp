#include <cmath>
#include <sstream>

#include "checks.h"
#include "core/src/random/philox.h"

namespace tenon::test {

TEST_SUITE_BEGIN("core");

TEST_CASE("a tensor describes itself") {
  const Tensor x = zeros({2, 3, 4}, kInt16).slice(1, 1);
  CHECK(x.sizes() == IntArrayRef{2, 2, 4});
  CHECK(x.strides() == IntArrayRef{12, 4, 1});
  CHECK(x.storage_offset() == 4);
  CHECK(x.numel() == 16);
  CHECK(x.element_size() == 2);
  CHECK(x.device() == kCPU);
  CHECK(!x.is_contiguous());
  x.accessor<int16_t, 3>()[1][0][2] = 7;
  CHECK(x[1][0][2].item<int>() == 7);
  CHECK(ones({1, 2, 1, 2, 1, 2, 1, 2, 3}).permute({8, 7, 6, 5, 4, 3, 2, 1, 0}).sum({1, 3}).numel() == 12);
}

TEST_CASE("every 16-bit float survives a round trip, and halfway values go to the even neighbour") {
  const auto check = []<class T>(T /*type*/, int infinity) {
    int wrong = 0;
    for (int bits = 0; bits < infinity; ++bits) {
      const float value = std::bit_cast<T>(static_cast<uint16_t>(bits));
      const float next = std::bit_cast<T>(static_cast<uint16_t>(bits + 1));
      wrong += T(value).bits != bits || T(-value).bits != (bits | 0x8000);
      if (bits + 1 < infinity) wrong += T(value + (next - value) / 2).bits != bits + bits % 2;
    }
    CHECK(wrong == 0);
    CHECK(T(INFINITY).bits == infinity);
    CHECK(std::isnan(static_cast<float>(T(NAN))));
  };
  check(Half(), 0x7C00);
  check(BFloat16(), 0x7F80);
  CHECK(Half(1.0F).bits == 0x3C00);
  CHECK(Half(0x1p-24F).bits == 1);
  CHECK(Half(65519.0F) == 65504.0F);
  CHECK(std::isinf(static_cast<float>(Half(65520.0F))));
}

TEST_CASE("every dtype converts to every other") {
  const std::vector<Dtype> all = {kBool,  kUInt8,   kInt8,     kInt16,   kInt32,
                                  kInt64, kFloat16, kBFloat16, kFloat32, kFloat64};
  for (const Dtype from : all) {
    for (const Dtype to : all) {
      const int high = from == kBool || to == kBool ? 1 : 100;
      CHECK_VALUES(tensor({0, 1, 100}, from).to(to), {0, 1, high});
      CHECK(promote_types(from, to) == promote_types(to, from));
    }
  }
  CHECK_VALUES(tensor({-1.9, 2.9}).to(kInt32), {-1, 2});
  CHECK_ERROR(tensor(1e10).item<int>(), "does not fit in int32");
  CHECK_ERROR(tensor(1e10).item<unsigned>(), "does not fit");
  CHECK_ERROR(tensor(-2).item<size_t>(), "does not fit");
  CHECK_ERROR(ones({}) * (size_t{1} << 63), "does not fit in int64");
}

TEST_CASE("printing") {
  CHECK((std::ostringstream() << ones({2, 3}).sizes() << ' ' << kBFloat16 << ' ' << Device("cuda:1")).str() ==
        "[2, 3] bfloat16 cuda:1");
  CHECK(to_string(tensor({{1.5, -20.0}, {0.0, 3.0}})) ==
        "[[  1.5000, -20.0000],\n [  0.0000,   3.0000]]\n(float32 [2, 2] on cpu)");
  CHECK(to_string(tensor({1.0F, NAN, -INFINITY})) == "[  1.,  nan, -inf] (float32 [3] on cpu)");
  CHECK(to_string(tensor(1e-6)) == "1.0000e-06 (float32 [] on cpu)");
  CHECK(to_string(tensor({true, false})) == "[ true, false] (bool [2] on cpu)");
  CHECK(to_string(arange(2000)) == "[   0,    1,    2, ..., 1997, 1998, 1999] (int64 [2000] on cpu)");
  CHECK(to_string(ones({3}, kMeta)) == "[...] (float32 [3] on meta)");
  CHECK(to_string(Tensor()) == "undefined tensor");
}

TEST_CASE("Philox gives its published answer for a zero key and counter") {
  CHECK(detail::philox({}, 0) == std::array<uint32_t, 4>{0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8});
}

TEST_CASE("random numbers depend on the seed, the position and the index alone") {
  manual_seed(9);
  const Tensor state = get_rng_state();
  const Tensor first = randn({30, 100});
  CHECK(!equal(randn({30, 100}), first));
  set_rng_state(state);
  randn({5}, kMeta);
  {
    const GeneratorGuard own(Generator(9));
    CHECK_SAME(randn({7}), first[0].slice(0, 0, 7));
  }
  CHECK_SAME(empty({100, 30}).t().normal_(), first);
  CHECK(!equal(randn({30, 100}, Generator(10)), first));
  CHECK_ERROR(set_rng_state(zeros({3})), "set_rng_state:", "[3]");
}

TEST_CASE("a generator that runs out says so, and keeps a state that it can restore") {
  Generator generator(1);
  generator.reserve(INT64_MAX);
  const Tensor state = generator.get_state();
  CHECK_ERROR(generator.reserve(INT64_MAX), "random numbers left");
  CHECK_SAME(generator.get_state(), state);
  CHECK_NOTHROW(generator.set_state(state));
}

TEST_CASE("a tensor is printed with the stream's precision, once that is changed") {
  std::ostringstream out;
  const Tensor x = tensor(1.00000123, kFloat64);
  out << x << '\n';
  out.precision(8);
  out << x;
  CHECK(out.str() == "1.0000 (float64 [] on cpu)\n1.00000123 (float64 [] on cpu)");
}

TEST_CASE("a list in an index's braces, which would pass for several integers, does not compile") {
  const auto takes_list = [](const auto& t) { return requires { t.index({{0, 1}}); }; };
  const auto takes_integers = [](const auto& t) { return requires { t.index({0, 1}); }; };
  CHECK(!takes_list(Tensor()));
  CHECK(takes_integers(Tensor()));
}

TEST_SUITE_END();

}  // namespace tenon::test
