// The little of cuDNN 9's binary interface that Tenon calls, so that building needs none of its files. Where
// its headers are installed, the tests check these declarations against them.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace tenon::cuda::cudnn {

inline constexpr int kMajorVersion = 9;

// Its enumerations are ints, and its handle and descriptors opaque pointers.
inline constexpr int kSuccess = 0;
inline constexpr int kNotSupported = 3000;
inline constexpr int kFloatData = 0;
inline constexpr int kDoubleData = 1;
inline constexpr int kHalfData = 2;
inline constexpr int kBFloat16Data = 9;
inline constexpr int kNhwc = 1;
inline constexpr int kCrossCorrelation = 1;
inline constexpr int kDeterministic = 1;
/// For float32, this one allows TF32.
inline constexpr int kDefaultMath = 0;
inline constexpr int kTensorOpMath = 1;
inline constexpr int kFmaMath = 3;

/// The thousands of a status are its category.
constexpr bool is_unsupported(int status) { return status / 1000 * 1000 == kNotSupported; }

struct Candidate {
  int algorithm;
  int status;
  float time;
  size_t memory;
  int determinism;
  int math;
  int reserved[3];
};

using Create = int(void** object);
using Destroy = int(void* object);
using ErrorText = const char*(int status);
using SetStream = int(void* handle, cudaStream_t stream);
/// A tensor's options are its format and its type; a filter's are the same two the other way round.
using SetShape = int(void* descriptor, int first_option, int second_option, int n, int c, int h, int w);
using SetWindow = int(void* window, int row_padding, int column_padding, int row_stride, int column_stride,
                      int row_dilation, int column_dilation, int mode, int compute_type);
using SetOption = int(void* window, int value);

// Each pass has these three. Its factors a and b are the input and the weight, the weight and the gradient,
// or the input and the gradient.
using ListAlgorithms = int(void* handle, void* a, void* b, void* window, void* result, int capacity,
                           int* count, Candidate* best_first);
using WorkspaceSize = int(void* handle, void* a, void* b, void* window, void* result, int algorithm,
                          size_t* size_bytes);
using Convolve = int(void* handle, const void* alpha, void* a, const void* a_data, void* b,
                     const void* b_data, void* window, int algorithm, void* workspace, size_t workspace_bytes,
                     const void* beta, void* result, void* result_data);

}  // namespace tenon::cuda::cudnn

namespace tenon::cuda {

/// A function of cuDNN, which is loaded on first use.
void* cudnn_function(const char* name);

}  // namespace tenon::cuda
