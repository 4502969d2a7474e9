#include <algorithm>

#include "samples.h"
#include "tenon/conformance.h"

namespace tenon {

std::vector<CheckOpResult> check_backend(Device device) {
  const DtypeSet declared = detail::backend_of(device.type()).dtypes();
  CheckOpOptions options{.device = device, .only = OpCheck::OtherDevice};
  std::erase_if(options.dtypes, [&](Dtype dtype) { return !declared.contains(dtype); });
  // check_op converts the floating-point tensors.
  const auto is_foreign = [&](const Value& value) {
    const auto* tensor = value.get_if<Tensor>();
    if (tensor && tensor->defined() && !tensor->is_floating_point())
      return !declared.contains(tensor->dtype());
    return value.get_if<Dtype>() && !declared.contains(value.toScalarType());
  };
  std::vector<CheckOpResult> results;
  for (auto [name, entry] : detail::builtin_samples()) {
    if (entry.needs && !declared.contains(*entry.needs)) {
      results.push_back({.name = name, .skipped = options.dtypes});
      continue;
    }
    std::erase_if(entry.samples,
                  [&](const OpSample& sample) { return std::ranges::any_of(sample, is_foreign); });
    results.push_back(check_op(find_operator(name), entry.samples, options));
  }
  return results;
}

}  // namespace tenon
