#include "file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <tuple>
#include <utility>

#include "tenon/error.h"
#include "tenon/parallel.h"

namespace tenon::detail {
namespace {

void check_system(bool succeeded, const char* action) {
  TENON_CHECK(succeeded, "cannot {}: {}", action, std::strerror(errno));
}

// Renaming onto a link would replace the link, and onto a device the device.
std::string replaceable_path(const std::string& path) {
  struct stat status{};
  TENON_CHECK(stat(path.c_str(), &status) != 0 || S_ISREG(status.st_mode),
              "the path exists and is not a regular file");
  return link_target(path);
}

auto version_of(const struct stat& file) {
  return std::tuple(file.st_dev, file.st_ino, file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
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

std::string link_target(const std::string& path) {
  std::filesystem::path target = path;
  while (true) {
    // This finds a loop, and a link that the system does not let this user follow.
    struct stat status{};
    check_system(stat(target.c_str(), &status) == 0 || errno == ENOENT, "follow the path");
    std::error_code is_no_link;
    const std::filesystem::path next = std::filesystem::read_symlink(target, is_no_link);
    if (is_no_link) return target;
    target = target.parent_path() / next;
  }
}

InputFile::InputFile(std::string path) : path_(std::move(path)) {
  check_system(stat(path_.c_str(), &status_) == 0, "open the file");
  TENON_CHECK(S_ISREG(status_.st_mode), "the path is not a regular file");
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  check_system(descriptor_ >= 0, "open the file");
  // Measured again on the open file, in case another process has just replaced the path.
  fstat(descriptor_, &status_);
}

InputFile::~InputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void InputFile::close_if_descriptors_are_scarce() {
  // The system gives out the lowest free number, so all those below this one were in use.
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && static_cast<rlim_t>(descriptor_) < limit.rlim_cur / 2) return;
  close(std::exchange(descriptor_, -1));
}

void InputFile::read(int64_t offset, void* bytes, int64_t count) const {
  if (descriptor_ < 0) {
    const InputFile again(path_);
    TENON_CHECK(version_of(again.status_) == version_of(status_), "{} changed while it was being read",
                path_);
    return again.read(offset, bytes, count);
  }
  const auto read_piece = [&](int64_t first, int64_t last) {
    while (first < last) {
      const int64_t done =
          pread(descriptor_, static_cast<char*>(bytes) + first, last - first, offset + first);
      check_system(done >= 0 || errno == EINTR, "read the file");
      TENON_CHECK(done != 0, "the file is cut short: it ends before byte {}", offset + count);
      first += std::max<int64_t>(done, 0);
    }
  };
  count <= kReadPieceBytes ? read_piece(0, count) : parallel_for(0, count, kReadPieceBytes, read_piece);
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
