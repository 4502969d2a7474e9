#include "tenon/primitives.h"

#include "families.h"

namespace tenon::primitives {

// clang-format off
#define TENON_PUBLISH(name) constinit decltype(name) name = op::name;
TENON_PUBLISH(arange) TENON_PUBLISH(uniform) TENON_PUBLISH(normal) TENON_PUBLISH(random_integers)
TENON_PUBLISH(exp) TENON_PUBLISH(expm1) TENON_PUBLISH(log) TENON_PUBLISH(log1p) TENON_PUBLISH(sqrt)
TENON_PUBLISH(sin) TENON_PUBLISH(cos) TENON_PUBLISH(tanh) TENON_PUBLISH(erf) TENON_PUBLISH(floor)
TENON_PUBLISH(add) TENON_PUBLISH(mul) TENON_PUBLISH(div) TENON_PUBLISH(trunc_divide) TENON_PUBLISH(fmod)
TENON_PUBLISH(pow) TENON_PUBLISH(atan2) TENON_PUBLISH(bitwise_and) TENON_PUBLISH(eq) TENON_PUBLISH(lt)
TENON_PUBLISH(le) TENON_PUBLISH(where) TENON_PUBLISH(sum) TENON_PUBLISH(amax) TENON_PUBLISH(amin)
TENON_PUBLISH(argmax) TENON_PUBLISH(argmin) TENON_PUBLISH(sorted_indices) TENON_PUBLISH(gather)
TENON_PUBLISH(scatter) TENON_PUBLISH(scatter_add) TENON_PUBLISH(bmm)
// clang-format on

}  // namespace tenon::primitives
