#include "runtime.h"

#include <algorithm>

namespace opencl {
namespace {

// PoCL compiles a kernel again for each size of group.
constexpr size_t kGroupSize = 64;

Runtime* start() {
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  std::vector<cl::Device> devices;
  for (size_t i = 0; i < platforms.size() && devices.empty(); ++i)
    platforms[i].getDevices(CL_DEVICE_TYPE_ALL, &devices);
  TENON_CHECK(!devices.empty(), "there is no OpenCL device; pocl-opencl-icd provides one on the CPU");

  const cl::Context context(devices[0]);
  const cl::Program program(context, kernel_source());
  TENON_CHECK(program.build() == CL_SUCCESS, "OpenCL cannot build the kernels: {}",
              program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(devices[0]));
  cl_int none = 0;
  return new Runtime{context,
                     cl::CommandQueue(context, devices[0]),
                     program,
                     cl::Buffer(context, CL_MEM_COPY_HOST_PTR, sizeof none, &none),
                     {}};
}

}  // namespace

void check(cl_int status, const char* doing) {
  TENON_CHECK(status == CL_SUCCESS, "OpenCL error {} in {}", status, doing);
}

Runtime& Runtime::get() {
  static Runtime* const runtime = start();
  return *runtime;
}

Operand::Operand(const tenon::Scalar& number) {
  view.real = number.toDouble();
  view.whole = number.isFloatingPoint() ? 0 : number.toLong();
}

Operand::Operand(const tenon::Tensor& tensor, tenon::IntArrayRef sizes) {
  if (tensor.is_cpu()) {
    *this = Operand(tensor.item());
    return;
  }
  memory = static_cast<cl_mem>(tenon::memory_handle(tensor));
  view.offset = tensor.storage_offset();
  view.dtype = static_cast<long>(tensor.dtype());
  view.has_memory = 1;
  strides.resize(sizes.size() - tensor.dim());
  for (int64_t d = 0; d < tensor.dim(); ++d) strides.push_back(tensor.size(d) == 1 ? 0 : tensor.stride(d));
}

Operand Operand::lines(const tenon::Tensor& tensor, int64_t dim) {
  Operand operand(tensor, tensor.sizes());
  operand.view.length = tensor.dim() == 0 ? 1 : tensor.size(dim);
  if (tensor.dim() > 0)
    operand.view.step = std::exchange(operand.strides[dim < 0 ? dim + tensor.dim() : dim], 0);
  return operand;
}

Shape lay_out(tenon::IntArrayRef sizes, std::vector<Operand>& operands) {
  Shape shape{.sizes = {1}, .rank = 1, .count = 1};
  for (Operand& operand : operands) operand.strides.resize(sizes.size());
  for (size_t d = sizes.size(); d-- > 0;) {
    if (sizes[d] == 1) continue;
    const auto continues = [&](const Operand& operand) {
      return operand.strides[d] == operand.view.strides[shape.rank - 1] * shape.sizes[shape.rank - 1];
    };
    if (shape.count == 1 || !std::ranges::all_of(operands, continues)) {
      if (shape.count != 1) ++shape.rank;
      TENON_CHECK(shape.rank <= kMaxRank, "shape {} has too many dimensions for OpenCL", sizes);
      shape.sizes[shape.rank - 1] = 1;
      for (Operand& operand : operands) operand.view.strides[shape.rank - 1] = operand.strides[d];
    }
    shape.sizes[shape.rank - 1] *= sizes[d];
    shape.count *= sizes[d];
  }
  return shape;
}

Launch::Launch(const char* name, tenon::IntArrayRef sizes, std::vector<Operand> operands)
    : kernel_(Runtime::get().program, name) {
  const Shape shape = lay_out(sizes, operands);
  items_ = shape.count;
  with(shape).with(Runtime::get().fault());
  for (const Operand& operand : operands) with(operand.memory).with(operand.view);
}

void Launch::run() {
  if (items_ == 0) return;
  const size_t rounded = (items_ + kGroupSize - 1) / kGroupSize * kGroupSize;
  check(Runtime::get().queue.enqueueNDRangeKernel(kernel_, cl::NullRange, rounded, kGroupSize),
        "launching a kernel");
}

void Launch::run_checked(const char* fault) {
  run();
  const Runtime& runtime = Runtime::get();
  cl_int failed = 0;
  check(runtime.queue.enqueueReadBuffer(runtime.fault, CL_TRUE, 0, sizeof failed, &failed),
        "reading a fault");
  if (failed == 0) return;
  check(runtime.queue.enqueueFillBuffer(runtime.fault, cl_int{0}, 0, sizeof failed), "clearing a fault");
  TENON_FAIL("{}", fault);
}

}  // namespace opencl
