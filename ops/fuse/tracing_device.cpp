#include "tracing_device.h"

#include <cstring>

#include "core/src/tensor/raw_tensor.h"
#include "ops/pointwise/cpu/formula_loops.h"
#include "ops/pointwise/formula_kernels.h"
#include "ops/reduction/ops.h"
#include "ops/support/rules.h"
#include "tenon/backend.h"

namespace tenon::fusion {
namespace {

constinit thread_local Terms* active_terms = nullptr;

// What a traced tensor has in place of memory.
struct Cell {
  const Terms* owner = active_terms;
  TermId term = kNone;
};

Terms& terms() {
  TENON_CHECK(active_terms,
              "a tensor from inside a fused function has no values outside it; return the tensor from the "
              "function to use its values");
  return *active_terms;
}

Cell& cell_of(const Tensor& tensor) {
  auto* cell = static_cast<Cell*>(tensor.impl().storage->handle());
  TENON_CHECK(cell != nullptr,
              "a fused function can only use tensors that are computed element by element from the "
              "arguments, got an empty tensor");
  TENON_CHECK(cell->owner == &terms(),
              "a tensor from inside one fused function has no values in another; return the tensor from the "
              "first function and pass it to the second as an argument");
  return *cell;
}

void write(const Tensor& tensor, TermId term) {
  cell_of(tensor).term = terms().convert(term, tensor.dtype(), tensor.sizes());
}

class TracingBackend final : public Backend {
 public:
  void* allocate(Device /*device*/, int64_t /*size_bytes*/) override { return new Cell; }
  void deallocate(Device /*device*/, void* handle, int64_t /*size_bytes*/) noexcept override {
    delete static_cast<Cell*>(handle);
  }
  void upload(const Tensor& destination, const void* host) override {
    const int64_t width = destination.element_size();
    TENON_CHECK(std::memcmp(host, static_cast<const char*>(host) + width, destination.nbytes() - width) == 0,
                "a constant must be the same in every element; pass this tensor as an argument");
    write(destination, terms().constant(host, destination.dtype(), {}));
  }
  void download(void* /*host*/, const Tensor& /*source*/) override {
    TENON_FAIL(
        "a fused function is traced without values, so its tensors cannot be read or moved to a device; do "
        "that outside the function");
  }
  void copy(const Tensor& destination, const Tensor& source) override { write(destination, term_of(source)); }
  void fill(const Tensor& destination, const Scalar& value) override {
    write(destination, term_of(scalar_tensor(value, destination.dtype())));
  }
};

void record_formula(FormulaId formula, Dtype computed_in, const Tensor& out, ArrayRef<const Tensor*> inputs,
                    const FormulaParameters& parameters) {
  detail::SmallVector<TermId, 3> operands;
  bool on_bools = out.dtype() == kBool && cpu::formula_loop(formula, kBool) != nullptr;
  for (const Tensor* input : inputs) {
    operands.push_back(term_of(*input));
    on_bools = on_bools && input->dtype() == kBool;
  }
  write(out, terms().formula(formula, on_bools ? kBool : computed_in, out.sizes(), operands, parameters));
}

// The term keeps the summed dimensions. The engine puts them back with a view, and term_of insists on that.
void record_sum(Tensor& out, const Tensor& self, IntArrayRef dims, bool /*keepdim*/) {
  cell_of(out).term = terms().sum(term_of(self), reduced_sizes(self.sizes(), dims, true));
}

}  // namespace

Device tracing_device() {
  static const DeviceType type = [] {
    const DeviceType added = register_backend("traced", *new TracingBackend);
    add_formula_kernels(added, record_formula);
    op::sum.add_kernel(added, kFloatingDtypes, record_sum);
    return added;
  }();
  return type;
}

RecordTerms::RecordTerms(Terms& terms) { active_terms = &terms; }
RecordTerms::~RecordTerms() { active_terms = nullptr; }
bool RecordTerms::is_active() { return active_terms != nullptr; }

Tensor traced_input(int64_t position, Dtype dtype, IntArrayRef sizes) {
  Tensor tensor = detail::allocate(sizes, dtype, tracing_device());
  write(tensor, terms().input(position, dtype, sizes));
  return tensor;
}

TermId term_of(const Tensor& tensor) {
  if (tensor.is_cpu() && tensor.numel() == 1) {
    return terms().constant(detail::host_bytes(tensor), tensor.dtype(), {});
  }
  TENON_CHECK(tensor.device() == tracing_device(),
              "a tensor of shape {} on {} is not computed element by element from the arguments of the fused "
              "function; pass that tensor as an argument",
              tensor.sizes(), tensor.device());
  const TermId term = cell_of(tensor).term;
  TENON_CHECK(term != kNone, "the fused function reads a tensor before anything was written to that tensor");
  DimVector distinct = tensor.sizes();
  for (size_t d = 0; d < distinct.size(); ++d) {
    if (tensor.strides()[d] == 0) distinct[d] = 1;
  }
  TENON_CHECK(without_leading_ones(distinct) == terms()[term].sizes,
              "values of shape {} were rearranged to {}, which is not elementwise and so cannot be fused; "
              "rearrange them outside the function",
              IntArrayRef(terms()[term].sizes), tensor.sizes());
  return terms().convert(term, tensor.dtype(), tensor.sizes());
}

}  // namespace tenon::fusion
