#include "tenon/nn/sequential.h"

#include "module_fusion.h"
#include "module_tree.h"

namespace tenon::nn {

Tensor Sequential::operator()(const Tensor& input) const {
  Tensor x = input;
  const auto stage = [&](size_t i) { return i < size() ? stages_[i].module.get() : nullptr; };
  for (size_t i = 0; i < size();) {
    try {
      const size_t fused = apply_fused({stage(i), stage(i + 1), stage(i + 2), stage(i + 3)}, x);
      if (fused == 0) x = stage(i)->reported(stages_[i].call(*stage(i), x));
      i += std::max<size_t>(fused, 1);
    } catch (...) {
      detail::rethrow_in(detail::message("Sequential[{}] ({})", {i, class_name(*stages_[i].module)}));
    }
  }
  return reported(x);
}

Module& Sequential::module_at(size_t index) const {
  TENON_CHECK(index < size(), "Sequential::at: position {} is out of range for {} modules", index, size());
  return *stages_[index].module;
}

void Sequential::fail_wrong_type(size_t index) const {
  TENON_FAIL("Sequential::at: the module at position {} is a {}, not the type asked for", index,
             class_name(module_at(index)));
}

void Sequential::list_stages(Module& module, detail::Fields& fields) {
  const auto& self = static_cast<Sequential&>(module);
  for (size_t i = 0; i < self.size(); ++i) {
    fields.push_back({.name = std::to_string(i), .module = self.stages_[i].module.get()});
  }
}

}  // namespace tenon::nn
