// What autocast does to each built-in operator, after PyTorch's lists for CUDA. The losses and the other
// functions that are composed of operators say so themselves, with an AutocastAs.

#include "autocast_classes.h"

#include "tenon/operator.h"

namespace tenon {
namespace {

void assign(AutocastClass kind, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const_cast<Operator&>(find_operator(std::string("tenon::") + name)).record().traits.autocast = kind;
  }
}

}  // namespace

void assign_autocast_classes() {
  assign(AutocastClass::Lower, {"addmm", "baddbmm", "bmm", "conv2d", "conv2d_relu", "einsum",
                                "grouped_linear", "linear", "linear_activation", "matmul", "mm", "prelu"});
  assign(AutocastClass::Float32, {"acos",       "asin",       "cdist",      "cosine_similarity",
                                  "cumprod",    "cumsum",     "erfinv",     "exp",
                                  "expm1",      "group_norm", "layer_norm", "log",
                                  "log10",      "log1p",      "log2",       "log_softmax",
                                  "logsumexp",  "norm",       "normalize",  "pow",
                                  "pow_scalar", "prod",       "reciprocal", "rms_norm",
                                  "rsqrt",      "softmax",    "softplus",   "sum",
                                  "tan",        "sinh",       "cosh"});
  assign(AutocastClass::Widest,
         {"add_relu", "addcdiv", "addcmul", "atan2", "cross", "scatter_add", "swiglu"});
}

}  // namespace tenon
