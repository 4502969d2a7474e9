// OpenBLAS, used so that the program around Tenon does not notice.
//
// It is loaded on first use. Its own threads would change the bits with their number, so it is held to one
// thread while Tenon calls it. It retries for ever when it cannot map a buffer, so the buffers are secured
// before a call. It unmaps them when the process exits, so from then on no call begins.
#pragma once

#include <cblas.h>

#include <cstdint>

#include "core/src/device/shared_library.h"

namespace tenon::cpu {

/// These two are for a thread that has been granted a BlasTurn. The first serves TENON_LOADED.
const detail::SharedLibrary& openblas();
/// False for its serial build, which gets one turn at a time.
bool openblas_runs_side_by_side();

/// One operator's use of OpenBLAS, from up to `threads` threads. Throws if it is not installed.
class BlasSession {
 public:
  explicit BlasSession(int64_t threads);
  BlasSession(const BlasSession&) = delete;
  BlasSession& operator=(const BlasSession&) = delete;
  ~BlasSession();

  /// False if the address space has no room for OpenBLAS, or the process is exiting.
  bool is_open() const { return threads_ > 0; }

 private:
  int64_t threads_ = 0;
};

/// Lets this thread call OpenBLAS for a scope. It waits until a buffer is free.
class BlasTurn {
 public:
  explicit BlasTurn(const BlasSession& session);
  BlasTurn(const BlasTurn&) = delete;
  BlasTurn& operator=(const BlasTurn&) = delete;
  ~BlasTurn();

  /// If not, the caller must do without OpenBLAS.
  bool is_granted() const { return granted_; }

 private:
  bool granted_ = false;
  int hosts_openmp_threads_ = 0;
};

}  // namespace tenon::cpu
