#pragma once

#include <cstdint>
#include <cstdio>
#include <string>

namespace tenon::detail {

/// A regular file, read in pieces at known offsets.
class InputFile {
 public:
  explicit InputFile(const std::string& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  int64_t size_bytes() const { return size_bytes_; }
  void read(int64_t offset, void* bytes, int64_t count) const;

 private:
  std::FILE* file_;
  int64_t size_bytes_ = 0;
};

/// A file that replaces `path` at commit(), whole and synced, and otherwise leaves no trace.
class AtomicOutputFile {
 public:
  explicit AtomicOutputFile(const std::string& path);
  AtomicOutputFile(const AtomicOutputFile&) = delete;
  AtomicOutputFile& operator=(const AtomicOutputFile&) = delete;
  ~AtomicOutputFile();

  void write(const void* bytes, int64_t count);
  void commit();

 private:
  std::string path_;
  std::string temporary_path_;
  std::FILE* file_;
};

}  // namespace tenon::detail
