#pragma once

namespace tenon::detail {

/// One level of something that a user's code can nest without bound, such as a backward pass inside a
/// backward function. Every level but the first throws unless the thread's stack has room for it.
class NestingLevel {
 public:
  /// `depth` is this thread's count of the levels of that kind, and `what` names them in the plural.
  NestingLevel(int& depth, const char* what) : depth_(depth) {
    if (depth > 0) check_stack(what);
    ++depth;
  }
  NestingLevel(const NestingLevel&) = delete;
  NestingLevel& operator=(const NestingLevel&) = delete;
  ~NestingLevel() { --depth_; }

 private:
  void check_stack(const char* what) const;

  int& depth_;
};

}  // namespace tenon::detail
