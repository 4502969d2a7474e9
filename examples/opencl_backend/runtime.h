// The OpenCL side: one device, one queue, and launching a kernel over tensors.
#pragma once

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <tenon/backend.h>

#include <CL/opencl.hpp>
#include <mutex>

namespace opencl {

#include "shared.inc"

const char* kernel_source();

void check(cl_int status, const char* doing);

struct Runtime {
  /// Made on first use, and never destroyed.
  static Runtime& get();

  cl::Context context;
  cl::CommandQueue queue;
  cl::Program program;
  cl::Buffer fault;  ///< an int that a kernel sets on bad input
  std::mutex launching;
};

/// A tensor or a number, as a kernel sees it along the sizes of a launch.
struct Operand {
  Operand(const tenon::Scalar& number);
  /// Broadcast to `sizes`. A CPU tensor without dimensions counts as a number.
  Operand(const tenon::Tensor& tensor, tenon::IntArrayRef sizes);
  /// With a line along `dim` for each work item.
  static Operand lines(const tenon::Tensor& tensor, int64_t dim);

  cl_mem memory = nullptr;
  std::vector<int64_t> strides;
  View view{};
};

/// Merges the dimensions that lie one after the other in every operand, and fills in the operands' views.
Shape lay_out(tenon::IntArrayRef sizes, std::vector<Operand>& operands);

/// One call of a kernel, with a work item for each position in `sizes`.
class Launch {
 public:
  Launch(const char* name, tenon::IntArrayRef sizes, std::vector<Operand> operands);

  /// Adds an argument after the operands.
  template <class T>
  Launch& with(const T& value) {
    check(kernel_.setArg(arguments_++, sizeof value, &value), "setting an argument");
    return *this;
  }

  void run();
  /// Waits for the kernel, and throws `fault` if it met bad input.
  void run_checked(const char* fault);

 private:
  std::lock_guard<std::mutex> lock_{Runtime::get().launching};
  cl::Kernel kernel_;
  cl_uint arguments_ = 0;
  size_t items_;
};

}  // namespace opencl
