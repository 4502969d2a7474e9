// The kernels that move data, at the edges of cache lines, blocks and tasks.

#include <algorithm>
#include <vector>

#include "checks.h"
#include "core/src/cpu/strided_copy.h"
#include "ops/moe/cpu/weighted_rows.h"
#include "ops/toolkit/cpu/gemm/lookahead.h"

namespace tenon::test {
namespace {

// Room for `count` elements, `shift` past the start of a cache line, between guards of -1.
class Guarded {
 public:
  Guarded(int64_t count, int64_t shift, Dtype dtype)
      : all_(full({kGuard + shift + count + kGuard}, -1, dtype)),
        inside_(all_.narrow(0, kGuard + shift, count)) {
    REQUIRE(detail::covers_whole_lines(all_.data_ptr(), 0));
  }

  const Tensor& inside() const { return inside_; }
  bool holds_only(const Tensor& expected) const {
    return equal(inside_, expected.flatten()) &&
           (all_.slice(0, 0, inside_.storage_offset()) == -1).all().item<bool>() &&
           (all_.slice(0, -kGuard) == -1).all().item<bool>();
  }

 private:
  static constexpr int64_t kGuard = 128;

  Tensor all_;
  Tensor inside_;
};

// Small whole numbers, so that every order of the additions is exact.
template <class T>
void check_streamed_row_loops(int64_t width, int64_t shift) {
  const Tensor rows = randint(9, {2, width}, dtype_of<T>);
  const T* const terms[] = {rows.data_ptr<T>(), rows.data_ptr<T>() + width};
  const T weights[] = {2, 3};
  const Guarded sum(width, shift, rows.dtype());
  const Guarded scaled(width, shift, rows.dtype());
  const cpu::RowLoops<T> loops = cpu::row_loops<T>();
  loops.weighted_sum(sum.inside().data_ptr<T>(), terms, weights, 2, width, true);
  const T dot = loops.scale_and_dot(scaled.inside().data_ptr<T>(), terms[0], terms[1], 5, width, true);
  detail::finish_streaming();
  CHECK(sum.holds_only(rows[0] * 2 + rows[1] * 3));
  CHECK(scaled.holds_only(rows[0] * 5));
  CHECK(dot == (rows[0] * rows[1]).sum().item<T>());
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE("copies transpose blocks of any shape and dtype") {
  for (const Dtype dtype : {kFloat32, kInt16}) {
    for (const auto& [rows, columns] : {std::pair(3, 2), std::pair(67, 130), std::pair(128, 5)}) {
      const Tensor flipped = arange(2 * rows * columns, dtype).view({2, rows, columns}).mT().contiguous();
      const Tensor expected =
          arange(2).view({2, 1, 1}) * rows * columns + arange(columns).unsqueeze(1) + arange(rows) * columns;
      CHECK_SAME(flipped, expected);
    }
  }
}

TEST_CASE("streamed writes fill every length and alignment exactly, and nothing beside") {
  const Tensor source = randint(100, {400}, kInt8);
  on_each_simd_target([&] {
    for (const int64_t shift : {0, 1, 4, 8, 16, 32, 63}) {
      for (const int64_t length : {1, 8, 16, 48, 63, 64, 65, 128, 192, 200}) {
        INFO(length, " elements, shifted by ", shift);
        const Guarded bytes(length, shift, kInt8);
        detail::copy_bytes(bytes.inside().data_ptr(), source.data_ptr<int8_t>() + 3, length, true);
        detail::finish_streaming();
        CHECK(bytes.holds_only(source.narrow(0, 3, length)));
        check_streamed_row_loops<float>(length, shift);
        check_streamed_row_loops<double>(length, shift);
      }
    }
  });
}

TEST_CASE("copies are exact on both sides of the size from which they bypass the cache") {
  // Short of it, at it, and past it with rows that are not whole cache lines.
  for (const auto& [rows, columns] : {std::pair(2047, 1024), std::pair(2048, 1024), std::pair(2049, 1027)}) {
    const Tensor source = arange(2 * rows * columns, kFloat32).view({2, rows, columns});
    CHECK(detail::outgrows_cache(source) == (rows >= 2048));
    for (const Tensor& view : {source, source.mT(), source.transpose(0, 1)}) {
      // Each element is its own position in the source.
      const auto along = [&](int64_t d) { return arange(view.size(d), kFloat32) * view.stride(d); };
      const Tensor expected = along(0).view({-1, 1, 1}) + along(1).view({-1, 1}) + along(2);
      for (const int64_t shift : {0, 1, 8}) {
        INFO(to_string(view.sizes()), " shifted by ", shift);
        const Guarded copy(source.numel(), shift, kFloat32);
        copy.inside().view(view.sizes()).copy_(view);
        CHECK(copy.holds_only(expected));
      }
    }
  }
}

TEST_CASE("tokens are permuted exactly on both sides of the size from which they bypass the cache") {
  constexpr int64_t kTokens = 4096;
  const auto routing = moe::Routing::from_indices(arange(kTokens) % 3, 3);
  for (const int64_t width : {1008, 1024, 1027, 1040}) {
    CAPTURE(width);
    const Tensor tokens = (arange(kTokens * width, kInt32) & 127).to(kFloat32).view({kTokens, width}) +
                          (arange(kTokens) % 5).unsqueeze(1);
    CHECK(detail::outgrows_cache(tokens) == (width >= 1024));
    const Tensor rows = moe::permute(tokens, routing).requires_grad_();
    CHECK(equal(rows, tokens.index_select(0, routing.row_tokens())));
    const Tensor probs = full({kTokens, 1}, 0.5).requires_grad_();
    const Tensor halved = moe::unpermute(rows, routing, probs);
    CHECK(equal(halved * 2, tokens));
    const std::vector<Tensor> grads = autograd::grad({halved}, {rows, probs}, {tokens});
    CHECK(equal(grads[0] * 2, rows));
    CHECK(equal(grads[1], tokens.square().sum(1, true)));
  }
}

TEST_CASE("a lookahead fetches each line of its two arrays once, in order, spread over its steps") {
  constexpr int64_t kLine = 16;
  const std::vector<float> memory(1200);
  const auto check = [&](ArrayRef<float> first, ArrayRef<float> second, int64_t steps, int64_t at_once) {
    INFO(first.size(), " and ", second.size(), " floats in ", steps, " steps, ", at_once, " at once");
    std::vector<const float*> expected;
    for (const ArrayRef<float> array : {first, second}) {
      for (size_t i = 0; i < array.size(); i += kLine) expected.push_back(array.data() + i);
    }
    cpu::Lookahead ahead(first, second, steps);
    std::vector<const float*> fetched;
    const auto note = [&](const float* line) { fetched.push_back(line); };
    int64_t most_at_once = 0;
    for (int64_t done = 0; done < steps; done += at_once) {
      const int64_t before = std::ssize(fetched);
      ahead.advance(at_once, note);
      most_at_once = std::max(most_at_once, std::ssize(fetched) - before);
    }
    CHECK(fetched == expected);
    // A fair share, and a part of a line from each array.
    CHECK(most_at_once <= at_once * (std::ssize(expected) * kLine / steps + 1) / kLine + 2);
    ahead.advance(steps, note);
    CHECK(fetched.size() == expected.size());
  };
  for (const size_t first : {0, 1, 16, 17, 500}) {
    for (const size_t second : {0, 15, 32, 333}) {
      for (const auto& [steps, at_once] : {std::pair(1, 1), {7, 1}, {96, 12}, {5000, 100}}) {
        for (const int64_t shift : {0, 5})
          check({&memory[shift], first}, {&memory[600 + shift], second}, steps, at_once);
      }
    }
  }
}

TEST_CASE("the 16-bit floats convert in SIMD as they do one by one") {
  const Tensor every_pattern = arange(1 << 16).to(kInt16);
  const Tensor floats = randint(INT32_MIN, INT32_MAX, {100003}, kInt32).view(kFloat32);
  on_each_simd_target([&] {
    for (const Dtype dtype : {kFloat16, kBFloat16}) {
      const Tensor exact = every_pattern.view(dtype).to(kFloat32);
      const Tensor halfway = (exact.slice(0, 1) + exact.slice(0, 0, -1)) / 2;
      // Gaps make a copy go one by one.
      CHECK(allclose(exact, with_gaps(every_pattern.view(dtype)).to(kFloat32), 0, 0, true));
      for (const Tensor& x : {floats, halfway})
        CHECK(allclose(x.to(dtype), with_gaps(x).to(dtype), 0, 0, true));
    }
  });
}

TEST_CASE("a gather is right where tasks cut the gathered dimension") {
  // An element of `places` is its own offset, so the right result follows from the index.
  for (const int64_t width : {1, 3, 64, 131}) {
    const Tensor places = arange(50 * width).view({50, width});
    const int64_t rows = 200'003 / width;
    for (const Tensor& index : {randint(50, {rows, width}), randint(50, {rows, 1}).expand({rows, width})}) {
      const Tensor expected = index * width + arange(width);
      CHECK_SAME(places.gather(0, index), expected);
      CHECK_SAME(places.t().gather(1, index.t()), expected.t());
    }
  }
}

TEST_CASE("a few additions to a narrow table are summed wide, and leave its other rows alone") {
  const Tensor index = cat({full({300}, 7, kInt64), tensor({0, 4999})});
  for (const Dtype dtype : {kBool, kInt8, kInt32, kBFloat16}) {
    const Tensor table = randint(2, {5000, 3}, dtype);
    const Tensor rows = ones({302, 3}, dtype);
    const Tensor expected = table.index_add(0, index, rows);
    CHECK_SAME(table.index_add_(0, index, rows), expected);
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
