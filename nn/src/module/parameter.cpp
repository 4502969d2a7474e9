#include "tenon/factories.h"
#include "tenon/nn/load_into.h"

namespace tenon {
namespace {

constinit thread_local bool builds_on_meta = false;

}  // namespace

detail::OnMetaScope::OnMetaScope() : previous_(std::exchange(builds_on_meta, true)) {}
detail::OnMetaScope::~OnMetaScope() { builds_on_meta = previous_; }

nn::Parameter::Parameter(const Tensor& values, bool requires_grad) : Parameter() {
  Tensor::operator=(builds_on_meta && !values.is_meta() ? empty_like(values, kMeta) : values.detach());
  requires_grad_(requires_grad);
}

}  // namespace tenon
