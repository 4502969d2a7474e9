// What an entry of the tables of cases says: its inputs, and one call in C++ and in PyTorch.
#pragma once

#include <tenon/tensor.h>

#include <array>
#include <functional>
#include <span>
#include <tuple>

namespace tenon::bench {

/// The sizes end at the first 0.
using Shape = std::array<int64_t, 4>;

/// What an input holds. Each kind is drawn uniformly.
enum class Values : uint8_t {
  Signed,    ///< from -2 to 2, or integers from -100 to 100
  Positive,  ///< from 0.5 to 2, or integers from 1 to 100
  Unit,      ///< between 0 and 1
  AboveOne,  ///< from 1.5 to 3
  NearOne,   ///< so that a long product stays finite; integers are all 1
  Weights,   ///< scaled by the fan-in, as a layer's are
  Sorted,    ///< signed, and ascending along the last dimension
  Definite,  ///< symmetric matrices with eigenvalues between 0 and 2
  Mask,      ///< bools
  Indices,   ///< int64 below a bound
  Distinct,  ///< the same, with no index twice along the last dimension
};

/// How an input lies in memory in the strided layout.
enum class Strides : uint8_t {
  /// Images are channels-last. Otherwise only the first input changes: its last two dimensions are
  /// transposed, or it is Spaced if that would leave it contiguous.
  Usual,
  Spaced,  ///< every second element of rows that are twice as long
  Heads,   ///< [B,H,T,D] as a view of [B,T,H,D]
};

struct Input {
  Shape small = {};
  Shape large = {};
  Values values = Values::Signed;
  Strides strides = Strides::Usual;
  bool differentiable = true;
  int64_t small_bound = 0;
  int64_t large_bound = 0;

  constexpr Input of(Values kind) const {
    Input changed = *this;
    changed.values = kind;
    return changed;
  }
  constexpr Input laid(Strides kind) const {
    Input changed = *this;
    changed.strides = kind;
    return changed;
  }
  /// An input that gets no gradient.
  constexpr Input constant() const {
    Input changed = *this;
    changed.differentiable = false;
    return changed;
  }
  /// Indices below one bound in the small size, and below another in the large size.
  constexpr Input below(int64_t if_small, int64_t if_large, Values kind = Values::Indices) const {
    Input changed = of(kind);
    changed.small_bound = if_small;
    changed.large_bound = if_large;
    return changed;
  }
};

inline constexpr Input kVector{{64}, {1 << 20}};
inline constexpr Input kMatrix{{8, 16}, {1024, 1024}};
inline constexpr Input kPositive = kMatrix.of(Values::Positive);
inline constexpr Input kUnit = kMatrix.of(Values::Unit);
inline constexpr Input kMask = kMatrix.of(Values::Mask);
/// These two broadcast to kMatrix.
inline constexpr Input kRow{{16}, {1024}};
inline constexpr Input kColumn{{8, 1}, {1024, 1}};
inline constexpr Input kCube{{4, 8, 4}, {128, 128, 64}};
inline constexpr Input kShortRows{{16, 3}, {350'000, 3}};
inline constexpr Input kVocabulary{{1, 256}, {20, 50'257}};
inline constexpr Input kImages{{2, 8, 8, 8}, {16, 64, 32, 32}};
/// One number for each channel of kImages.
inline constexpr Input kChannels{{8}, {64}};
inline constexpr Input kStatistics = kChannels.of(Values::Positive).constant();

inline constexpr size_t kMostInputs = 6;
using Inputs = std::array<Tensor, kMostInputs>;

/// The results of a call. Only the first is differentiated.
struct Outputs {
  std::array<Tensor, 3> tensors;

  Outputs(Tensor only) : tensors{std::move(only)} {}
  Outputs(const std::tuple<Tensor, Tensor>& pair) : tensors{std::get<0>(pair), std::get<1>(pair)} {}
  Outputs(const std::tuple<Tensor, Tensor, Tensor>& triple)
      : tensors{std::get<0>(triple), std::get<1>(triple), std::get<2>(triple)} {}
};

using Call = std::function<Outputs(const Inputs&)>;

/// Tenon's side of a case, which sets one of the two.
struct Code {
  Outputs (*call)(const Inputs&) = nullptr;
  /// Builds state that is not timed, such as an optimizer. It may replace inputs by a module's parameters.
  Call (*prepare)(Inputs&) = nullptr;
};

/// The kinds of dtype that a case runs in, and what else is special about it.
enum Traits : uint16_t {
  kFloats = 1 << 0,
  kIntegers = 1 << 1,
  kNumbers = kFloats | kIntegers,
  kBools = 1 << 2,
  /// Neither side accepts the 16-bit floats.
  kNoHalves = 1 << 3,
  kForwardOnly = 1 << 4,
  /// Its time does not depend on the size, so a large case would only flatter the means.
  kSmallOnly = 1 << 5,
  kContiguousOnly = 1 << 6,
  /// The two sides may put the same values in different places, as when they break ties differently.
  kAnyOrder = 1 << 7,
  /// The two sides draw different numbers, so only the distributions can be compared.
  kRandom = 1 << 8,
  /// Its speed is also given in GFLOP/s, from the count that its operators declare.
  kComputeBound = 1 << 9,
  /// Its forward speed is also given in GB/s of its second input.
  kReadsWeights = 1 << 10,
};

struct Case {
  const char* name;
  unsigned traits;
  std::array<Input, kMostInputs> inputs;
  Code tenon;
  /// An expression in the inputs `a` to `f`, with the names that pytorch_server.py provides. Braces stand for
  /// a tuple. If the case has `prepare`, the expression gives the function to time.
  const char* pytorch;
  /// If the sides disagree, PyTorch's result in float64 decides. This replaces `pytorch` for that, where
  /// PyTorch's own function is inexact even in float64.
  const char* exact_pytorch = pytorch;
};

/// Tenon's side of a case, as an expression in the inputs `a` to `f`.
#define CPP(...)                                                \
  Code {                                                        \
    .call = [](const Inputs& inputs) -> Outputs {               \
      [[maybe_unused]] const auto& [a, b, c, d, e, f] = inputs; \
      return __VA_ARGS__;                                       \
    }                                                           \
  }
/// Both sides of a case, where one text is valid in both languages.
#define BOTH(...) CPP(__VA_ARGS__), #__VA_ARGS__

std::span<const Case> composed_cases();
std::span<const Case> pointwise_cases();
std::span<const Case> reduction_cases();
std::span<const Case> copy_cases();
std::span<const Case> index_cases();
std::span<const Case> product_cases();
std::span<const Case> layer_cases();
std::span<const Case> spatial_cases();
std::span<const Case> module_cases();
std::span<const Case> linalg_cases();

}  // namespace tenon::bench
