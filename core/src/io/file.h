#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

#include "byte_source.h"

namespace tenon::detail {

/// A regular file. It stays open, so a save that replaces it meanwhile changes nothing here.
class InputFile final : public ByteSource {
 public:
  explicit InputFile(std::string path);
  ~InputFile() override;

  int64_t size_bytes() const override { return status_.st_size; }
  void read(int64_t offset, void* bytes, int64_t count) const override;

  /// Closes the file if the process has used half of the descriptors that it may have. Each read then opens
  /// it again, and throws if it has changed.
  void close_if_descriptors_are_scarce();

 private:
  std::string path_;
  int descriptor_;
  struct stat status_{};
};

/// A file that replaces `path` at commit(), whole and synced. A failure leaves no trace. A kill leaves a
/// hidden temporary file, which the next save in that folder removes. If `path` is a link, the link stays and
/// its target is written.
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

/// Where a chain of symbolic links ends, whether or not anything is there.
std::string link_target(const std::string& path);

/// With its slash, or empty for the working folder.
std::string folder_of(const std::string& path);

}  // namespace tenon::detail
