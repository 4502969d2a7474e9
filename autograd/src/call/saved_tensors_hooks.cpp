#include "core/src/tensor/raw_tensor.h"
#include "tenon/saved_tensors.h"
#include "watcher.h"

namespace tenon {
namespace detail {
namespace {

using Pack = autograd::SavedTensorsHooksGuard::Pack;
using Unpack = autograd::SavedTensorsHooksGuard::Unpack;

class PackedByHook final : public PackedTensor {
 public:
  PackedByHook(const SavedTensor& saved, const Pack& pack, std::shared_ptr<const Unpack> unpack)
      : info_(OutputInfo::of(saved.value)),
        serial_(saved.value.impl().storage->serial()),
        version_(saved.version),
        packed_(pack(saved.value)),
        unpack_(std::move(unpack)) {}

  Tensor unpack() override {
    const HideWatchers hidden;
    const NoGradGuard no_grad;
    const Tensor value = (*unpack_)(packed_);
    TENON_CHECK(value.defined() && OutputInfo::of(value) == info_,
                "it saved {} for backward, but the unpack hook gave {}; the hook must return a tensor of the "
                "same dtype, shape and device",
                info_, value.defined() ? to_string(OutputInfo::of(value)) : "an undefined tensor");
    // A hook that kept the tensor itself has not put it out of the reach of later writes.
    if (value.impl().storage->serial() == serial_) check_unchanged(value, version_);
    return alias(value);
  }

 private:
  OutputInfo info_;
  uint64_t serial_;
  uint64_t version_;
  Value packed_;
  std::shared_ptr<const Unpack> unpack_;
};

class Packer final : public Watcher {
 public:
  Packer(Pack pack, Unpack unpack)
      : pack_(std::move(pack)), unpack_(std::make_shared<const Unpack>(std::move(unpack))) {}

  void recorded(const Ref<Node>& node) override {
    for (SavedTensor& saved : node->saved) {
      if (!saved.is_packable()) continue;
      const HideWatchers hidden;
      const NoGradGuard no_grad;
      saved.replace_by(Ref<PackedByHook>::make(saved, pack_, unpack_).get());
    }
    pass_on(node);
  }

 private:
  Pack pack_;
  std::shared_ptr<const Unpack> unpack_;
};

}  // namespace
}  // namespace detail

autograd::SavedTensorsHooksGuard::SavedTensorsHooksGuard(Pack pack, Unpack unpack) {
  TENON_CHECK(pack && unpack, "SavedTensorsHooksGuard: needs both a pack and an unpack hook");
  watcher_ = std::make_unique<detail::Packer>(std::move(pack), std::move(unpack));
}

autograd::SavedTensorsHooksGuard::~SavedTensorsHooksGuard() = default;

}  // namespace tenon
