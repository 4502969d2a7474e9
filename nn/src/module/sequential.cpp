#include "tenon/nn/sequential.h"

#include "forward_hooks.h"
#include "module_fusion.h"
#include "module_tree.h"
#include "nn/src/layers/layer_support.h"
#include "tenon/nn/convolution.h"
#include "tenon/nn/moe.h"

namespace tenon::nn {
namespace {

bool is_convolution(const Module& module) {
  return typeid(module) == typeid(Conv2d) || typeid(module) == typeid(ConvTranspose2d);
}

// A convolution with a hook converts its own output, so that the hook sees the layout that is due.
bool starts_channels_last_run(const Module& stage, const Tensor& x) {
  return is_convolution(stage) && x.defined() && x.dim() == 4 && !has_forward_hooks(stage) &&
         output_format(stage, x) == MemoryFormat::Contiguous;
}

// Whether none of the user's code can run in it, which might view its input or read its memory.
bool takes_any_layout(const Module& stage) {
  if (!is_built_in(stage) || has_forward_hooks(stage)) return false;
  const auto* nested = dynamic_cast<const Sequential*>(&stage);
  if (nested == nullptr) return dynamic_cast<const MoEBase*>(&stage) == nullptr;
  for (size_t i = 0; i < nested->size(); ++i) {
    if (!takes_any_layout(nested->at<Module>(i))) return false;
  }
  return true;
}

Tensor made_contiguous(const Tensor& x) {
  return x.dim() == 4 ? x.to(MemoryFormat::Contiguous) : x.contiguous();
}

}  // namespace
}  // namespace tenon::nn

// The convolution kernels work on channels-last images. So from a convolution on, images stay that way for as
// long as only built-in modules see them, and get the layout that they are due afterwards.
tenon::Tensor tenon::detail::run_stages(const char* caller, ArrayRef<Stage> stages, const Tensor& input) {
  Tensor x = input;
  bool is_due_contiguous = false;
  const auto module = [&](size_t i) { return i < stages.size() ? stages[i].module : nullptr; };
  for (size_t i = 0; i < stages.size();) {
    try {
      if (is_due_contiguous && !nn::takes_any_layout(*module(i))) {
        x = nn::made_contiguous(x);
        is_due_contiguous = false;
      }
      const bool starts_run = nn::starts_channels_last_run(*module(i), x);
      is_due_contiguous = (is_due_contiguous || starts_run) && !ModuleAccess::channels_last(*module(i));
      const size_t fused = nn::apply_fused({module(i), module(i + 1), module(i + 2), module(i + 3)}, x);
      if (fused > 0 && nn::is_convolution(*module(i)) && ModuleAccess::channels_last(*module(i))) {
        x = x.to(MemoryFormat::ChannelsLast);
      } else if (fused == 0) {
        x = nn::pass_output(*module(i), nn::HookSite::Stage,
                            stages[i].call(*module(i), starts_run ? x.to(MemoryFormat::ChannelsLast) : x));
      }
      i += std::max<size_t>(fused, 1);
    } catch (...) {
      rethrow_in(message("{}[{}] ({})", {caller, i, nn::class_name(*module(i))}));
    }
  }
  return is_due_contiguous ? nn::made_contiguous(x) : x;
}

namespace tenon::nn {

Tensor Sequential::operator()(const Tensor& input) const {
  TENON_CHECK(!moved_.from, "Sequential: this module has been moved from");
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
