#pragma once

// These lists expand into the functions, the methods, the operators and each back end's kernels.
// An entry is (operator, formula); the formulas are in ops/src/formulas.inc.

// One tensor in, one out, with an in-place form and a fused backward.
#define TENON_FOR_EACH_UNARY_OP(X) \
  X(neg, Neg)                      \
  X(abs, Abs)                      \
  X(sign, Sign)                    \
  X(exp, Exp)                      \
  X(log, Log)                      \
  X(sqrt, Sqrt)                    \
  X(rsqrt, Rsqrt)                  \
  X(reciprocal, Reciprocal)        \
  X(sin, Sin)                      \
  X(cos, Cos)                      \
  X(tanh, Tanh)                    \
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
