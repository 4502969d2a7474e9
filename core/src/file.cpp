#include "file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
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

// Renaming onto a link would replace the link, and onto a device the device.
std::string replaceable_path(const std::string& path) {
  char resolved[PATH_MAX];
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return path;
  TENON_CHECK(S_ISREG(status.st_mode), "it exists and is not a regular file");
  check_system(realpath(path.c_str(), resolved) != nullptr, "resolve the path");
  return resolved;
}

bool is_named(int descriptor, const std::string& path) {
  struct stat open{};
  struct stat named{};
  return fstat(descriptor, &open) == 0 && lstat(path.c_str(), &named) == 0 && open.st_ino == named.st_ino;
}

// A writer locks its temporary file, and the system lets go for one that dies.
void remove_if_abandoned(const std::string& path) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return;
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 && is_named(descriptor, path)) unlink(path.c_str());
  close(descriptor);
}

// Null if another writer has the name.
std::FILE* create_locked(const std::string& path) {
  remove_if_abandoned(path);
  std::FILE* file = std::fopen(path.c_str(), "wbxe");
  check_system(file != nullptr || errno == EEXIST, "create the file");
  if (file == nullptr) return nullptr;
  // Until the lock is held, another writer may take the new file for an abandoned one.
  const bool lost = flock(fileno(file), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (!lost && is_named(fileno(file), path)) return file;
  std::fclose(file);
  return nullptr;
}

}  // namespace

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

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

std::string InputFile::read_up_to(int64_t offset, int64_t count) const {
  std::string bytes(std::max<int64_t>(std::min(count, size_bytes_ - offset), 0), '\0');
  read(offset, bytes.data(), std::ssize(bytes));
  return bytes;
}

AtomicOutputFile::AtomicOutputFile(const std::string& path) : path_(replaceable_path(path)) {
  // The same few names serve every save in a folder, so that leftovers are found without a search.
  for (int slot = 0; file_ == nullptr; ++slot) {
    temporary_path_ = message("{}.tenon-{}.tmp", {folder_of(path_), slot});
    file_ = create_locked(temporary_path_);
  }
  // No more open to others than the old file, but writable, or a leftover could not be locked.
  keep_mode(S_IWUSR);
}

AtomicOutputFile::~AtomicOutputFile() {
  if (is_named(fileno(file_), temporary_path_)) std::remove(temporary_path_.c_str());
  std::fclose(file_);
}

void AtomicOutputFile::keep_mode(unsigned more) const {
  if (struct stat old{}; stat(path_.c_str(), &old) == 0)
    fchmod(fileno(file_), (old.st_mode & ACCESSPERMS) | more);
}

void AtomicOutputFile::write(const void* bytes, int64_t count) {
  check_system(count == 0 || std::fwrite(bytes, count, 1, file_) == 1, "write the file");
}

void AtomicOutputFile::commit() {
  check_system(std::fflush(file_) == 0 && fsync(fileno(file_)) == 0, "write the file");
  TENON_CHECK(is_named(fileno(file_), temporary_path_), "another program removed the temporary file {}",
              temporary_path_);
  keep_mode(0);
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
