#include "backends.h"

namespace tenon::detail {
namespace {

// Shapes without memory: there is never an element to move.
class MetaBackend final : public Backend {
 public:
  bool holds_data() const override { return false; }
  void* allocate(Device /*device*/, int64_t /*size_bytes*/) override { return nullptr; }
  void deallocate(Device /*device*/, void* /*handle*/, int64_t /*size_bytes*/) noexcept override {}
  void upload(const Tensor& /*destination*/, const void* /*host*/) override {}
  void download(void* /*host*/, const Tensor& /*source*/) override {
    TENON_FAIL("a tensor on the meta device has a shape and a dtype, but no values to read");
  }
  void copy(const Tensor& /*destination*/, const Tensor& /*source*/) override {}
  void fill(const Tensor& /*destination*/, const Scalar& /*value*/) override {}
};

}  // namespace

Backend& meta_backend() {
  static auto* const backend = new MetaBackend;
  return *backend;
}

}  // namespace tenon::detail
