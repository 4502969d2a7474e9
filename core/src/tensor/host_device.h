#pragma once

/// Marks a function that CUDA kernels call too.
#ifdef __CUDACC__
#define TENON_HD __host__ __device__
#else
#define TENON_HD
#endif
