// The border between the two compilers. The .cpp files turn tensors into these plain structs, and the .cu
// files, which know nothing of tensors, launch kernels on them. No size is 0.
#pragma once

#include "arrays.h"
#include "ops/cuda_backend/runtime.h"
#include "ops/optimizer/step_options.h"
#include "ops/ordering/cuda/radix_sort.h"
#include "ops/pointwise/formula_ids.h"
#include "tenon/generator.h"

namespace tenon::cuda {

/// Operand 0 of the walk is the output.
struct Pointwise {
  /// An input without data is a constant.
  struct Input {
    /// A constant has a dtype too.
    Array array = {};
    double real = 0;
    int64_t integer = 0;
  };

  FormulaId formula;
  FormulaParameters parameters = {};
  Walk walk = {};
  Array out = {};
  Input inputs[3] = {};
  int input_count = 0;
  Fault* fault = nullptr;
};
void launch_pointwise(const Pointwise& job, Dtype computed_in);

/// Element i of a contiguous output, as a function of i.
struct Generation {
  enum Kind : uint8_t { Range, Uniform, Normal, Integers, Dropout };
  Kind kind;
  Array out = {};
  int64_t count = 0;
  RandomStream stream = {};
  /// Start and step, the two bounds, mean and deviation, or the probability and the scale.
  double reals[2] = {};
  int64_t integers[2] = {};
  Array input = {};
};
void launch_generation(const Generation& job);

/// Operand 0 of both walks is the input, and operand 1 of `kept` the output.
struct Reduction {
  /// A sum of squares takes float32 or a 16-bit float, and is summed in doubles.
  enum Kind : uint8_t { Sum, Product, Maximum, Minimum, SumOfSquares };
  Kind kind;
  Walk kept = {};
  Walk reduced = {};
  Array input = {};
  /// Each of this many pieces of the reduced elements gives a result, side by side in the output.
  int64_t pieces = 1;
  /// A multiple of 4.
  int64_t piece_length = 0;
  /// Either may be absent.
  Array values = {};
  int64_t* positions = nullptr;
  /// The position that each input element stands for, if not its own.
  const int64_t* input_positions = nullptr;
};
void launch_reduction(const Reduction& job);

/// The operands of `lines` are the output, the input and, in the backward, the forward's output.
struct Softmax {
  Lines lines;
  Array out;
  Array input;
  Array output;
  bool logarithmic;
};
void launch_softmax(const Softmax& job);

/// The operands of `lines` are the output and the input.
struct Scan {
  Lines lines;
  Array out;
  Array input;
  bool multiplies;
  /// A line that is longer is cut into pieces, and needs 16 bytes of working memory for each.
  int64_t piece_length;
  void* piece_totals;
};
void launch_scan(const Scan& job);

/// The operands of `lines` are the output, which takes `kept` indices from each line, and the input.
struct Sort {
  static constexpr int kLongestInBlock = 1024;

  Lines lines;
  int64_t* out;
  Array input;
  int64_t kept;
  bool descending;
};
/// For lines of at most kLongestInBlock.
void launch_short_sort(const Sort& job);

/// Longer lines lie end to end in one radix sort. Each pair starts with its position as its value. Its key
/// has the element in the low `value_bits`, and above those the line's number if there is room.
void launch_radix_keys(const Sort& job, const RadixPairs& pairs, int value_bits);
/// Replaces each key by the number of the line that its pair came from.
void launch_line_keys(const Sort& job, const RadixPairs& pairs);
/// Writes the output from the sorted pairs.
void launch_sorted_indices(const Sort& job, const RadixPairs& pairs);

/// The operands of `walk` are the output, the source without its indexed dimension, and the index.
struct Gather {
  Walk walk;
  Array out;
  Array source;
  Array index;
  int64_t limit;
  int64_t step;
  Fault* fault;
};
void launch_gather(const Gather& job);

/// Without `out`, it writes the number of true elements in each piece of the contiguous mask to `counts`.
/// With it, `counts` holds the running sums of those, and the coordinates go to `out` as contiguous [true
/// elements, rank].
struct Nonzero {
  static constexpr int kPiece = 1024;

  const bool* mask;
  int64_t count;
  int64_t* counts;
  int64_t* out = nullptr;
  int rank = 0;
  int64_t sizes[Walk::kMaxRank] = {};
};
void launch_nonzero(const Nonzero& job);

/// The operands of `lines` are the source, the target, the index and the order that sorts each line's index.
struct Scatter {
  enum Kind : uint8_t { Overwrite, Add, Maximum, Minimum };
  Kind kind;
  Lines lines;
  Array source;
  Array target;
  Array index;
  /// Null for lines of one element, and for sums of int64.
  const int64_t* order;
  int64_t limit;
  Fault* fault;
};
void launch_scatter(const Scatter& job);

/// All but `log_probs` is contiguous.
struct ClassTerms {
  Array losses;
  Array weights;
  Array log_probs;
  int64_t row_step;
  int64_t class_step;
  const int64_t* target;
  Array class_weights;
  int64_t rows;
  int64_t classes;
  int64_t ignore_index;
  Fault* fault;
};
void launch_class_terms(const ClassTerms& job);

/// Contiguous [rows, length]. The weight, the bias and the statistics have the widened dtype.
struct RowNorm {
  Array out = {};
  Array input = {};
  /// Present in the backward.
  Array grad = {};
  Array weight = {};
  Array bias = {};
  /// If present, takes three numbers for each row: its mean in two parts, and its inverse deviation.
  Array statistics = {};
  /// For a backward pass in registers: if present, takes the gradients of the weight and of the bias over
  /// each of `pieces` sets of rows, as [pieces, 2, length].
  Array partial_gradients = {};
  int64_t pieces = 0;
  int64_t rows = 0;
  int64_t length = 0;
  double eps = 0;
  bool centred = false;
};
void launch_row_norm(const RowNorm& job);
/// The faster kernel, which keeps a row in registers and writes no statistics.
bool fits_in_registers(const RowNorm& job);
void launch_row_norm_in_registers(const RowNorm& job);

/// Contiguous [outer, channels, inner].
struct Channels {
  int64_t outer = 0;
  int64_t channels = 0;
  int64_t inner = 0;
};

/// Batch norm's parameters, in the widened dtype, and the layers that follow it.
struct Normalisation {
  /// Written in training, and else read.
  Array mean = {};
  Array variance = {};
  Array weight = {};
  Array bias = {};
  double eps = 0;
  bool rectified = false;
  /// Above 1, the side of a max pooling after the ReLU, over channels-last images of this height and width.
  int pool = 1;
  int64_t height = 0;
  int64_t width = 0;
};

/// For each channel and each piece of its elements, the sums of g, g * d and d, as [pieces, 3, channels].
/// With a gradient, g is what reaches the norm's output, and d is the input less its mean or, given RowNorm's
/// statistics, the normalised input. Without one, both are the input less the channel's first element.
struct ChannelSums {
  Channels shape = {};
  Array input = {};
  Array grad = {};
  Normalisation norm = {};
  Array row_statistics = {};
  int64_t pieces = 0;
  double* sums = nullptr;
};
void launch_channel_sums(const ChannelSums& job);

/// Batch norm after its sums. Per-channel arrays have the widened dtype.
struct BatchNorm {
  enum Kind : uint8_t { Inference, Training, Backward };
  Kind kind;
  ChannelSums sums = {};
  Array out = {};
  Array weight_grad = {};
  Array bias_grad = {};
  /// Working memory of [4, channels].
  Array factors = {};
};
void launch_batch_norm(const BatchNorm& job);

/// `out` is contiguous [batch, m, n]. Steps go by batch, row and column.
struct IntegerProduct {
  Array out;
  Array a;
  Array b;
  std::array<int64_t, 3> a_steps;
  std::array<int64_t, 3> b_steps;
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
};
void launch_integer_product(const IntegerProduct& job);

/// No two parameters overlap.
void launch_step(const AnyStep& any_step, const StepRows* rows, size_t count);

}  // namespace tenon::cuda
