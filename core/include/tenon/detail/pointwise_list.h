#pragma once

// These lists expand into the functions, the methods, the operators and each back end's kernels.
// An entry is (operator, formula); the formulas are in ops/pointwise/formulas.

// One tensor in, one out, with an in-place form and a fused backward.
#define TENON_FOR_EACH_UNARY_OP(X) \
  X(neg, Neg)                      \
  X(abs, Abs)                      \
  X(sign, Sign)                    \
  X(exp, Exp)                      \
  X(exp2, Exp2)                    \
  X(expm1, Expm1)                  \
  X(log, Log)                      \
  X(log1p, Log1p)                  \
  X(log2, Log2)                    \
  X(log10, Log10)                  \
  X(sqrt, Sqrt)                    \
  X(rsqrt, Rsqrt)                  \
  X(reciprocal, Reciprocal)        \
  X(sin, Sin)                      \
  X(cos, Cos)                      \
  X(tan, Tan)                      \
  X(asin, Asin)                    \
  X(acos, Acos)                    \
  X(atan, Atan)                    \
  X(sinh, Sinh)                    \
  X(cosh, Cosh)                    \
  X(tanh, Tanh)                    \
  X(asinh, Asinh)                  \
  X(acosh, Acosh)                  \
  X(atanh, Atanh)                  \
  X(erf, Erf)                      \
  X(erfinv, Erfinv)                \
  X(erfc, Erfc)                    \
  X(lgamma, Lgamma)                \
  X(digamma, Digamma)              \
  X(floor, Floor)                  \
  X(ceil, Ceil)                    \
  X(round, Round)                  \
  X(trunc, Trunc)                  \
  X(frac, Frac)                    \
  X(sigmoid, Sigmoid)              \
  X(relu, Relu)

// A tensor and a tensor or number in, bools out.
#define TENON_FOR_EACH_COMPARISON(X) \
  X(eq, Equal)                       \
  X(ne, NotEqual)                    \
  X(lt, Less)                        \
  X(le, LessEqual)                   \
  X(gt, Greater)                     \
  X(ge, GreaterEqual)

// A tensor and a tensor or number in, and integers must stay exact.
#define TENON_FOR_EACH_EXACT_OP(X) \
  X(floor_divide, FloorDivide)     \
  X(remainder, Remainder)          \
  X(fmod, Fmod)                    \
  X(bitwise_and, BitwiseAnd)       \
  X(bitwise_or, BitwiseOr)         \
  X(bitwise_xor, BitwiseXor)
