// A traced function, as plain data for a back end to interpret or compile.
//
// A program reads and writes numbered tensors, its slots: first its inputs, then those that it makes. It has
// a pass for each shape that it computes on. So there is just one, unless an operator works on nothing but
// broadcast values, as in `x * bias.exp()`: those are computed once, in a small pass of their own.
#pragma once

#include "terms.h"

namespace tenon::fusion {

/// Computes one value for each element of its pass. Operands are positions of earlier instructions.
struct Instruction {
  enum class Kind : uint8_t { Load, Constant, Formula, Convert };

  Kind kind;
  Dtype dtype;
  std::array<int32_t, 3> operands = {kNone, kNone, kNone};
  FormulaId formula = FormulaId::Copy;
  FormulaParameters parameters = {};
  /// A constant's bytes.
  int64_t bits = 0;
  /// What a Load reads, broadcasts and converts. For a Formula or Convert, where it is stored, if anywhere.
  int32_t slot = kNone;
  /// Where the value lies in working memory, in bytes for each element at hand. Values that are never needed
  /// together share a place. A Load has room for twice the elements.
  int32_t place = 0;
};

/// An instruction's values, summed down to the shape of a slot.
struct Summation {
  int32_t instruction;
  int32_t slot;
};

struct Pass {
  std::vector<int64_t> sizes = {};
  std::vector<Instruction> instructions = {};
  std::vector<Summation> sums = {};
  /// The end of the last place.
  int32_t working_bytes = 0;
};

/// A tensor that a program makes.
struct Product {
  std::vector<int64_t> sizes;
  Dtype dtype;
  int32_t pass = kNone;
};

struct Program {
  int32_t input_count = 0;
  std::vector<Product> products = {};
  std::vector<Pass> passes = {};
  /// The slot of each result, or kNone for an absent one.
  std::vector<int32_t> results = {};
};

struct WantedResult {
  TermId term = kNone;
  std::vector<int64_t> sizes = {};
};

enum class Sharing : uint8_t {
  None,    ///< result i is product i
  Allowed  ///< a result may be an input, or another result
};

Program compile(Terms& terms, int32_t input_count, ArrayRef<WantedResult> results, Sharing sharing);

/// A service of each Backend that can run programs; on any other, the function itself runs. The inputs are
/// non-empty tensors on `device`, or 0-dimensional ones on the CPU. `products` has an entry for each of the
/// program's, which is either undefined or allocated with its product_strides.
using ProgramDriver = void (*)(Device device, const Program& program, TensorList inputs, Tensor* products);

/// The dimensions of a pass from innermost to outermost, as its inputs lie in memory. Empty if all of those
/// are contiguous. The pass walks its elements, and lays out its products, in this order.
DimVector walking_order(const Pass& pass, TensorList inputs);

/// The strides of a product whose pass has that order.
DimVector product_strides(const Product& product, IntArrayRef order);

/// The strides that read `tensor` in the shape of `pass`.
DimVector strides_in_pass(const Tensor& tensor, const Pass& pass);

}  // namespace tenon::fusion
