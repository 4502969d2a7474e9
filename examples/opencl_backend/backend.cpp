// All that Tenon asks of a device: memory, copies, and a kernel for each primitive.

#include <tenon/primitives.h>

#include <algorithm>

#include "opencl.h"
#include "runtime.h"

namespace opencl {
namespace {

namespace primitives = tenon::primitives;
using tenon::IntArrayRef;
using tenon::RandomStream;
using tenon::Scalar;
using tenon::Tensor;

constexpr tenon::DtypeSet kDtypes = {tenon::kBool,  tenon::kUInt8, tenon::kInt8,    tenon::kInt16,
                                     tenon::kInt32, tenon::kInt64, tenon::kFloat32, tenon::kFloat64};

// The operands are converted to `dtype`, in which the operation is computed.
template <class... Inputs>
void pointwise(int op, tenon::Dtype dtype, const Tensor& out, const Inputs&... inputs) {
  const auto operand = [&]<class T>(const T& input) {
    if constexpr (std::is_same_v<T, Scalar>) {
      return Operand(input);
    } else {
      return Operand(input, out.sizes());
    }
  };
  std::vector<Operand> operands = {operand(out), operand(inputs)...};
  operands.resize(4, Scalar(0));
  Launch launch("pointwise", out.sizes(), std::move(operands));
  launch.with(op).with(static_cast<int>(dtype));
  const bool divides_integers = (op == kTruncDivide || op == kFmod) && !tenon::is_floating_point(dtype);
  divides_integers ? launch.run_checked("an integer was divided by 0") : launch.run();
}

void generate(int op, const Tensor& out, const Scalar& a, const Scalar& b, RandomStream stream = {}) {
  Launch("generate", out.sizes(), {{out, out.sizes()}, a, b})
      .with(op)
      .with(stream.key)
      .with(stream.offset)
      .run();
}

// No dimensions mean all. The result is contiguous, with or without those that are reduced.
void reduce(int op, const Tensor& out, const Tensor& x, IntArrayRef dims) {
  std::vector<int64_t> kept = x.sizes().vec();
  std::vector<int64_t> reduced(x.dim(), 1);
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (dims.empty() || std::ranges::count(dims, d) + std::ranges::count(dims, d - x.dim()) > 0)
      std::swap(kept[d], reduced[d]);
  }
  std::vector<Operand> within = {{x, x.sizes()}};
  const Shape terms = lay_out(reduced, within);
  Launch("reduce", kept, {{out.view(kept), kept}, {x, kept}}).with(terms).with(within[0].view).with(op).run();
}

std::vector<int64_t> lines_of(const Tensor& tensor, int64_t dim) {
  std::vector<int64_t> sizes = tensor.sizes().vec();
  if (tensor.dim() > 0) sizes[dim < 0 ? dim + tensor.dim() : dim] = 1;
  return sizes;
}

void index_lines(int op, const Tensor& out, const Tensor& source, int64_t dim, const Tensor& index) {
  if (index.numel() == 0) return;
  Launch("index_lines", lines_of(index, dim),
         {Operand::lines(out, dim), Operand::lines(source, dim), Operand::lines(index, dim)})
      .with(op)
      .run_checked("an index is out of range");
}

class OpenClBackend final : public tenon::Backend {
 public:
  int device_count() const override { return 1; }
  tenon::DtypeSet dtypes() const override { return kDtypes; }

  void* allocate(tenon::Device /*device*/, int64_t size_bytes) override {
    cl_int status = CL_SUCCESS;
    cl_mem memory = clCreateBuffer(Runtime::get().context(), CL_MEM_READ_WRITE, size_bytes, nullptr, &status);
    TENON_CHECK(status == CL_SUCCESS, "OpenCL error {} in allocating {} bytes", status, size_bytes);
    return memory;
  }
  // OpenCL keeps a buffer until the kernels that use it have run.
  void deallocate(tenon::Device /*device*/, void* handle, int64_t /*size_bytes*/) noexcept override {
    clReleaseMemObject(static_cast<cl_mem>(handle));
  }

  void upload(const Tensor& destination, const void* host) override {
    check(queue().enqueueWriteBuffer(buffer_of(destination), CL_TRUE, start_of(destination),
                                     destination.nbytes(), host),
          "uploading");
  }
  void download(void* host, const Tensor& source) override {
    check(queue().enqueueReadBuffer(buffer_of(source), CL_TRUE, start_of(source), source.nbytes(), host),
          "downloading");
  }
  void copy(const Tensor& destination, const Tensor& source) override {
    pointwise(kCopy, source.dtype(), destination, source);
  }
  void fill(const Tensor& destination, const Scalar& value) override {
    pointwise(kCopy, value.type(), destination, value);
  }

  void* current_stream(tenon::Device /*device*/) override { return queue()(); }
  void synchronize(tenon::Device /*device*/) override { check(queue().finish(), "waiting"); }

 private:
  static cl::CommandQueue& queue() { return Runtime::get().queue; }
  static cl::Buffer buffer_of(const Tensor& tensor) {
    return cl::Buffer(static_cast<cl_mem>(tenon::memory_handle(tensor)), /*retain*/ true);
  }
  static size_t start_of(const Tensor& tensor) { return tensor.storage_offset() * tensor.element_size(); }
};

// A kernel is a plain function, so what tells these apart must be a template argument.
template <int kOp>
constexpr auto kPointwise =
    [](Tensor& out, const auto&... inputs) -> void { pointwise(kOp, out.dtype(), out, inputs...); };

template <int kOp>
void compare(Tensor& out, const Tensor& a, const Tensor& b) {
  pointwise(kOp, tenon::result_type(a, b), out, a, b);
}

template <int kOp, class Number>
void draw(Tensor& out, const Tensor& /*self*/, Number a, Number b, RandomStream stream) {
  generate(kOp, out, a, b, stream);
}

void arange(Tensor& out, const Scalar& start, const Scalar& /*end*/, const Scalar& step,
            tenon::Device /*device*/, tenon::Dtype /*dtype*/) {
  out.is_floating_point() ? generate(kArange, out, start, step)
                          : generate(kArange, out, start.toLong(), step.toLong());
}

template <int kOp>
void reduction(Tensor& out, const Tensor& x, IntArrayRef dims, bool /*keepdim*/) {
  reduce(kOp, out, x, dims);
}

template <int kOp>
void position(Tensor& out, const Tensor& x, int64_t dim) {
  reduce(kOp, out, x, dim);
}

void sorted_indices(Tensor& out, const Tensor& x, int64_t /*k*/, int64_t dim, bool descending) {
  Launch("sort_lines", lines_of(x, dim), {Operand::lines(out, dim), Operand::lines(x, dim)})
      .with<int>(descending ? kDescending : kAscending)
      .run();
}

void gather(Tensor& out, const Tensor& x, int64_t dim, const Tensor& index) {
  index_lines(kGather, out, x, dim, index);
}

template <int kOp>
void scatter(Tensor& out, const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  if (!out.is_same(x)) pointwise(kCopy, x.dtype(), out, x);
  index_lines(kOp, out, source, dim, index);
}

void bmm(Tensor& out, const Tensor& a, const Tensor& b) {
  Launch("multiply", out.sizes(), {{out, out.sizes()}, Operand::lines(a, 2), Operand::lines(b, 1)}).run();
}

void add_kernels(tenon::DeviceType type) {
  const auto add = [type](const auto& primitive, auto kernel) {
    primitive.add_kernel(type, kDtypes, kernel);
  };
  add(primitives::arange, arange);
  add(primitives::uniform, draw<kUniform, double>);
  add(primitives::normal, draw<kNormal, double>);
  add(primitives::random_integers, draw<kRandomIntegers, int64_t>);
  add(primitives::exp, kPointwise<kExp>);
  add(primitives::expm1, kPointwise<kExpm1>);
  add(primitives::log, kPointwise<kLog>);
  add(primitives::log1p, kPointwise<kLog1p>);
  add(primitives::sqrt, kPointwise<kSqrt>);
  add(primitives::sin, kPointwise<kSin>);
  add(primitives::cos, kPointwise<kCos>);
  add(primitives::tanh, kPointwise<kTanh>);
  add(primitives::erf, kPointwise<kErf>);
  add(primitives::floor, kPointwise<kFloor>);
  add(primitives::add, kPointwise<kAdd>);
  add(primitives::mul, kPointwise<kMul>);
  add(primitives::div, kPointwise<kDiv>);
  add(primitives::trunc_divide, kPointwise<kTruncDivide>);
  add(primitives::fmod, kPointwise<kFmod>);
  add(primitives::pow, kPointwise<kPow>);
  add(primitives::atan2, kPointwise<kAtan2>);
  add(primitives::bitwise_and, kPointwise<kBitwiseAnd>);
  add(primitives::where, kPointwise<kWhere>);
  add(primitives::eq, compare<kEq>);
  add(primitives::lt, compare<kLt>);
  add(primitives::le, compare<kLe>);
  add(primitives::sum, reduction<kSum>);
  add(primitives::amax, reduction<kMax>);
  add(primitives::amin, reduction<kMin>);
  add(primitives::argmax, position<kArgmax>);
  add(primitives::argmin, position<kArgmin>);
  add(primitives::sorted_indices, sorted_indices);
  add(primitives::gather, gather);
  add(primitives::scatter, scatter<kScatter>);
  add(primitives::scatter_add, scatter<kScatterAdd>);
  add(primitives::bmm, bmm);
}

}  // namespace

tenon::Device device() {
  static const tenon::Device first = [] {
    Runtime::get();
    const tenon::DeviceType type = tenon::register_backend("opencl", *new OpenClBackend);
    add_kernels(type);
    return tenon::Device(type, 0);
  }();
  return first;
}

}  // namespace opencl
