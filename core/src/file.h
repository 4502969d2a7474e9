#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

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
  /// `count` bytes, or as many as there are.
  std::string read_up_to(int64_t offset, int64_t count) const;

 private:
  std::FILE* file_;
  int64_t size_bytes_ = 0;
};

/// A file that replaces `path` at commit(), whole and synced. A failure leaves no trace. A kill leaves a
/// hidden temporary file, which the next save in that folder removes.
class AtomicOutputFile {
 public:
  explicit AtomicOutputFile(const std::string& path);
  AtomicOutputFile(const AtomicOutputFile&) = delete;
  AtomicOutputFile& operator=(const AtomicOutputFile&) = delete;
  ~AtomicOutputFile();

  void write(const void* bytes, int64_t count);
  void write(std::string_view text) { write(text.data(), std::ssize(text)); }
  void commit();

 private:
  /// Gives the new file the permissions of the one that it replaces, if there is one, and `more`.
  void keep_mode(unsigned more) const;

  std::string path_;
  std::string temporary_path_;
  std::FILE* file_ = nullptr;
};

/// With its slash, or empty for the working folder.
std::string folder_of(const std::string& path);

}  // namespace tenon::detail
