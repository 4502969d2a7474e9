#pragma once

/// Goes before a loop. An array stays in registers only if every loop over it is unrolled.
#ifdef __CUDACC__
#define TENON_UNROLL _Pragma("unroll")
#else
#define TENON_UNROLL
#endif
