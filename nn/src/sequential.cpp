#include "tenon/nn/sequential.h"

#include "module_fusion.h"
#include "module_tree.h"

tenon::Tensor tenon::detail::run_stages(const char* caller, ArrayRef<Stage> stages, const Tensor& input) {
  Tensor x = input;
  const auto module = [&](size_t i) { return i < stages.size() ? stages[i].module : nullptr; };
  for (size_t i = 0; i < stages.size();) {
    try {
      const size_t fused = nn::apply_fused({module(i), module(i + 1), module(i + 2), module(i + 3)}, x);
      if (fused == 0) x = module(i)->reported(stages[i].call(*module(i), x));
      i += std::max<size_t>(fused, 1);
    } catch (...) {
      rethrow_in(message("{}[{}] ({})", {caller, i, nn::class_name(*module(i))}));
    }
  }
  return x;
}

namespace tenon::nn {

Tensor Sequential::operator()(const Tensor& input) const {
  TENON_CHECK(!moved_.from, "Sequential: it has been moved from");
  return reported(detail::run_stages("Sequential", stages_, input));
}

Module& Sequential::module_at(size_t index) const {
  TENON_CHECK(index < size(), "Sequential::at: position {} is out of range for {} modules", index, size());
  return *modules_[index];
}

void Sequential::fail_wrong_type(size_t index) const {
  TENON_FAIL("Sequential::at: the module at position {} is a {}, not the type asked for", index,
             class_name(module_at(index)));
}

void Sequential::list_stages(Module& module, detail::Fields& fields) {
  const auto& self = static_cast<Sequential&>(module);
  for (size_t i = 0; i < self.size(); ++i) {
    fields.push_back({.name = std::to_string(i), .module = self.modules_[i].get()});
  }
}

}  // namespace tenon::nn
