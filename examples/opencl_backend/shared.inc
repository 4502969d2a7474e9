// What the host and the kernels both know. It is C++ and OpenCL C at once; a long has 64 bits in each.

// NOLINTBEGIN(performance-enum-size): OpenCL C cannot say it
enum { kMaxRank = 12 };

// In the order of tenon::Dtype.
enum { kBool, kUInt8, kInt8, kInt16, kInt32, kInt64, kFloat32 = 8, kFloat64 };

// clang-format off
enum {
  kCopy, kExp, kExpm1, kLog, kLog1p, kSqrt, kSin, kCos, kTanh, kErf, kFloor,
  kAdd, kMul, kDiv, kTruncDivide, kFmod, kPow, kAtan2, kBitwiseAnd, kEq, kLt, kLe, kWhere,
  kArange, kUniform, kNormal, kRandomIntegers,
  kSum, kMax, kMin, kArgmax, kArgmin,
  kGather, kScatter, kScatterAdd, kAscending, kDescending
};
// clang-format on
// NOLINTEND(performance-enum-size)

// The sizes that a kernel's work items run through, innermost first.
struct Shape {
  long sizes[kMaxRank];
  long rank;
  long count;
};

// One operand along such a shape. Without memory, it is the number `real` or `whole`.
struct View {
  long strides[kMaxRank];
  long offset;
  long step;  // along the line that one work item handles
  long length;
  long dtype;
  long has_memory;
  long whole;
  double real;
};
