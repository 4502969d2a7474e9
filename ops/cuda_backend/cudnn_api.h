// The little of cuDNN 9's graph interface that Tenon calls, so that building needs none of its files. Where
// its headers are installed, the tests check these declarations against them.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

// Each constant's name here, its name in cuDNN's header after CUDNN_, and its value.
// clang-format off
#define TENON_FOR_EACH_CUDNN_CONSTANT(X)                                                  \
  X(kSuccess, STATUS_SUCCESS, 0)                                                          \
  X(kNotSupported, STATUS_NOT_SUPPORTED, 3000)                                            \
  X(kFloatData, DATA_FLOAT, 0)                                                            \
  X(kHalfData, DATA_HALF, 2)                                                              \
  X(kBFloat16Data, DATA_BFLOAT16, 9)                                                      \
  X(kCrossCorrelation, CROSS_CORRELATION, 1)                                              \
  X(kQuickHeuristics, HEUR_MODE_A, 3)                                                     \
  /* What an engine says about its arithmetic. */                                         \
  X(kUsesTensorCores, NUMERICAL_NOTE_TENSOR_CORE, 0)                                      \
  X(kRoundsInputs, NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, 1)                                 \
  X(kRoundsPartialSums, NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, 2)                    \
  X(kUsesFft, NUMERICAL_NOTE_FFT, 3)                                                      \
  X(kIsNondeterministic, NUMERICAL_NOTE_NONDETERMINISTIC, 4)                              \
  X(kUsesWinograd, NUMERICAL_NOTE_WINOGRAD, 5)                                            \
  /* The types of attributes. */                                                          \
  X(kHandleType, TYPE_HANDLE, 0)                                                          \
  X(kDataType, TYPE_DATA_TYPE, 1)                                                         \
  X(kInt64Type, TYPE_INT64, 3)                                                            \
  X(kFloatType, TYPE_FLOAT, 4)                                                            \
  X(kPointerType, TYPE_VOID_PTR, 6)                                                       \
  X(kConvolutionModeType, TYPE_CONVOLUTION_MODE, 7)                                       \
  X(kHeuristicsModeType, TYPE_HEUR_MODE, 8)                                               \
  X(kNoteType, TYPE_NUMERICAL_NOTE, 11)                                                   \
  X(kDescriptorType, TYPE_BACKEND_DESCRIPTOR, 15)                                         \
  /* Each kind of descriptor, followed by its attributes. */                              \
  X(kTensor, BACKEND_TENSOR_DESCRIPTOR, 17)                                               \
  X(kTensorAlignment, ATTR_TENSOR_BYTE_ALIGNMENT, 900)                                    \
  X(kTensorType, ATTR_TENSOR_DATA_TYPE, 901)                                              \
  X(kTensorSizes, ATTR_TENSOR_DIMENSIONS, 902)                                            \
  X(kTensorStrides, ATTR_TENSOR_STRIDES, 903)                                             \
  X(kTensorId, ATTR_TENSOR_UNIQUE_ID, 906)                                                \
  X(kWindow, BACKEND_CONVOLUTION_DESCRIPTOR, 1)                                           \
  X(kWindowSumType, ATTR_CONVOLUTION_COMP_TYPE, 100)                                      \
  X(kWindowMode, ATTR_CONVOLUTION_CONV_MODE, 101)                                         \
  X(kWindowDilations, ATTR_CONVOLUTION_DILATIONS, 102)                                    \
  X(kWindowStrides, ATTR_CONVOLUTION_FILTER_STRIDES, 103)                                 \
  X(kWindowPaddingAfter, ATTR_CONVOLUTION_POST_PADDINGS, 104)                             \
  X(kWindowPaddingBefore, ATTR_CONVOLUTION_PRE_PADDINGS, 105)                             \
  X(kWindowRank, ATTR_CONVOLUTION_SPATIAL_DIMS, 106)                                      \
  X(kForward, BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, 10)                       \
  X(kForwardFirst, ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 700)                         \
  X(kInputGrad, BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, 12)               \
  X(kInputGradFirst, ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, 706)                      \
  X(kWeightGrad, BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, 11)            \
  X(kWeightGradFirst, ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, 712)                   \
  X(kGraph, BACKEND_OPERATIONGRAPH_DESCRIPTOR, 15)                                        \
  X(kGraphHandle, ATTR_OPERATIONGRAPH_HANDLE, 800)                                        \
  X(kGraphOperations, ATTR_OPERATIONGRAPH_OPS, 801)                                       \
  X(kHeuristics, BACKEND_ENGINEHEUR_DESCRIPTOR, 4)                                        \
  X(kHeuristicsMode, ATTR_ENGINEHEUR_MODE, 200)                                           \
  X(kHeuristicsGraph, ATTR_ENGINEHEUR_OPERATION_GRAPH, 201)                               \
  X(kHeuristicsResults, ATTR_ENGINEHEUR_RESULTS, 202)                                     \
  X(kConfiguration, BACKEND_ENGINECFG_DESCRIPTOR, 3)                                      \
  X(kConfigurationEngine, ATTR_ENGINECFG_ENGINE, 300)                                     \
  X(kEngine, BACKEND_ENGINE_DESCRIPTOR, 2)                                                \
  X(kEngineNotes, ATTR_ENGINE_NUMERICAL_NOTE, 1303)                                       \
  X(kPlan, BACKEND_EXECUTION_PLAN_DESCRIPTOR, 5)                                          \
  X(kPlanHandle, ATTR_EXECUTION_PLAN_HANDLE, 400)                                         \
  X(kPlanConfiguration, ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 401)                           \
  X(kPlanWorkspaceBytes, ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 402)                         \
  X(kArguments, BACKEND_VARIANT_PACK_DESCRIPTOR, 16)                                      \
  X(kArgumentIds, ATTR_VARIANT_PACK_UNIQUE_IDS, 1000)                                     \
  X(kArgumentAddresses, ATTR_VARIANT_PACK_DATA_POINTERS, 1001)                            \
  X(kArgumentWorkspace, ATTR_VARIANT_PACK_WORKSPACE, 1003)
// clang-format on

namespace tenon::cuda::cudnn {

inline constexpr int kMajorVersion = 9;

// Its enumerations are ints, and its handle and descriptors opaque pointers.
#define TENON_DEFINE_CONSTANT(ours, theirs, value) inline constexpr int ours = value;
TENON_FOR_EACH_CUDNN_CONSTANT(TENON_DEFINE_CONSTANT)
#undef TENON_DEFINE_CONSTANT

/// The attributes of each pass follow its first one in this order.
enum PassAttribute : uint8_t { Alpha, Beta, WindowOfPass, Weight, Input, Output };

/// The thousands of a status are its category.
constexpr bool is_unsupported(int status) { return status / 1000 * 1000 == kNotSupported; }

// Each function is named as its type is, after "cudnn".
using Create = int(void** handle);
using SetStream = int(void* handle, cudaStream_t stream);
using GetErrorString = const char*(int status);
using BackendCreateDescriptor = int(int kind, void** descriptor);
using BackendDestroyDescriptor = int(void* descriptor);
using BackendSetAttribute = int(void* descriptor, int attribute, int type, int64_t count, const void* values);
using BackendGetAttribute = int(void* descriptor, int attribute, int type, int64_t capacity, int64_t* count,
                                void* values);
using BackendFinalize = int(void* descriptor);
using BackendExecute = int(void* handle, void* plan, void* arguments);

}  // namespace tenon::cuda::cudnn

namespace tenon::cuda {

/// Whether cuDNN is installed. The first call loads it.
bool has_cudnn();
/// Needs has_cudnn().
void* cudnn_function(const char* name);

}  // namespace tenon::cuda
