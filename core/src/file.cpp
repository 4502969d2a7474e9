#include "file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "tenon/error.h"

namespace tenon::detail {
namespace {

void check_system(bool succeeded, const char* action) {
  TENON_CHECK(succeeded, "cannot {}: {}", action, std::strerror(errno));
}

// With its slash, or empty for the working folder.
std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

// Renaming onto a link would replace the link, and onto a device the device.
std::string replaceable_path(const std::string& path) {
  char resolved[PATH_MAX];
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return path;
  TENON_CHECK(S_ISREG(status.st_mode), "it exists and is not a regular file");
  check_system(realpath(path.c_str(), resolved) != nullptr, "resolve the path");
  return resolved;
}

}  // namespace

InputFile::InputFile(const std::string& path) {
  struct stat status{};
  check_system(stat(path.c_str(), &status) == 0, "open the file");
  TENON_CHECK(S_ISREG(status.st_mode), "it is not a regular file");
  file_ = std::fopen(path.c_str(), "rbe");
  check_system(file_ != nullptr, "open the file");
  // Measured again on the open file, in case another process has just replaced the path.
  fstat(fileno(file_), &status);
  size_bytes_ = status.st_size;
}

InputFile::~InputFile() { std::fclose(file_); }

void InputFile::read(int64_t offset, void* bytes, int64_t count) const {
  if (count == 0) return;
  check_system(fseeko(file_, offset, SEEK_SET) == 0, "read the file");
  const bool complete = std::fread(bytes, count, 1, file_) == 1;
  check_system(std::ferror(file_) == 0, "read the file");
  TENON_CHECK(complete, "the file ends before byte {}", offset + count);
}

AtomicOutputFile::AtomicOutputFile(const std::string& path) : path_(replaceable_path(path)) {
  static std::atomic<int> serial = 0;
  do {
    temporary_path_ = message("{}tenon-{}-{}.tmp", {folder_of(path_), getpid(), serial++});
    file_ = std::fopen(temporary_path_.c_str(), "wbxe");
  } while (file_ == nullptr && errno == EEXIST);
  check_system(file_ != nullptr, "create the file");
  if (struct stat old{}; stat(path_.c_str(), &old) == 0) fchmod(fileno(file_), old.st_mode & ACCESSPERMS);
}

AtomicOutputFile::~AtomicOutputFile() {
  std::fclose(file_);
  if (!temporary_path_.empty()) std::remove(temporary_path_.c_str());
}

void AtomicOutputFile::write(const void* bytes, int64_t count) {
  check_system(count == 0 || std::fwrite(bytes, count, 1, file_) == 1, "write the file");
}

void AtomicOutputFile::commit() {
  check_system(std::fflush(file_) == 0 && fsync(fileno(file_)) == 0, "write the file");
  check_system(std::rename(temporary_path_.c_str(), path_.c_str()) == 0, "put the file in place");
  temporary_path_.clear();
  // The new name survives a power cut only once its folder is synced too.
  const std::string folder = folder_of(path_) + ".";
  if (const int descriptor = open(folder.c_str(), O_RDONLY | O_CLOEXEC); descriptor >= 0) {
    fsync(descriptor);
    close(descriptor);
  }
}

}  // namespace tenon::detail
