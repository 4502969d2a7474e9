// libzip finds the members. (Debian 12's minizip misreads an archive of over 4 GiB.) Their bytes then go
// straight from the file to their place, and libdeflate inflates them and computes their checksums, much
// faster than zlib.

#include "zip_archive.h"

#include <file_libraries.h>
#include <libdeflate.h>
#include <zip.h>
#include <zlib.h>

#include <array>
#include <cstring>
#include <set>

#include "core/src/device/shared_library.h"
#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "tenon/parallel.h"

#define TENON_ZIP(name) TENON_LOADED(libzip, zip_##name)
#define TENON_DEFLATE(name) TENON_LOADED(libdeflate, libdeflate_##name)

namespace tenon::detail {
namespace {

constexpr int64_t kMostDeflateShrinks = 1032;
constexpr int64_t kHeadBytes = 512;
// A piece of this size is still in the cache when its checksum is computed.
constexpr int64_t kCheckedBytes = 256 << 10;

SharedLibrary libzip() { return {TENON_ZIP_LIBRARY}; }

SharedLibrary libdeflate() { return {TENON_DEFLATE_LIBRARY}; }

struct Place {
  std::shared_ptr<const ByteSource> archive;
  std::string name;
  int64_t begin;
  int64_t packed_bytes;
  int64_t size_bytes;
  uint32_t crc;

  // torch.save writes 0 when it is told to compute no checksums.
  void check_crc(uint32_t found) const {
    TENON_CHECK(crc == 0 || found == crc, "the archive is damaged: '{}' does not match its checksum", name);
  }
};

class StoredMember final : public ByteSource {
 public:
  explicit StoredMember(Place place) : place_(std::move(place)) {}

  int64_t size_bytes() const override { return place_.size_bytes; }
  void verify() const override { read_and_check(size_bytes(), nullptr); }
  void read(int64_t offset, void* bytes, int64_t count) const override {
    const bool is_all_but_header = offset + count == size_bytes() && offset <= kCheckedBytes;
    is_all_but_header ? read_and_check(offset, static_cast<char*>(bytes))
                      : place_.archive->read(place_.begin + offset, bytes, count);
  }

 private:
  // Reads the whole member, and keeps the bytes from `offset` on.
  void read_and_check(int64_t offset, char* kept) const {
    uint32_t crc = crc_of(0, offset, nullptr);
    if (kept != nullptr) crc = crc32_combine(crc, crc_of(offset, size_bytes(), kept), size_bytes() - offset);
    place_.check_crc(crc);
  }

  uint32_t crc_of(int64_t begin, int64_t end, char* kept) const {
    std::vector<uint32_t> crcs(ceil_div(end - begin, kReadPieceBytes));
    parallel_for(begin, end, kReadPieceBytes, [&](int64_t first, int64_t last) {
      std::vector<char> scratch(kept ? 0 : std::min(kCheckedBytes, last - first));
      uint32_t& crc = crcs[(first - begin) / kReadPieceBytes];
      for (int64_t at = first; at < last; at += kCheckedBytes) {
        char* const bytes = kept ? kept + (at - begin) : scratch.data();
        const int64_t count = std::min(kCheckedBytes, last - at);
        place_.archive->read(place_.begin + at, bytes, count);
        crc = TENON_DEFLATE(crc32)(crc, bytes, count);
      }
    });
    uint32_t whole = 0;
    for (const uint32_t crc : crcs) {
      whole = crc32_combine(whole, crc, std::min(kReadPieceBytes, end - begin));
      begin += kReadPieceBytes;
    }
    return whole;
  }

  Place place_;
};

class DeflatedMember final : public ByteSource {
 public:
  DeflatedMember(Place place, std::string head) : place_(std::move(place)), head_(std::move(head)) {}

  int64_t size_bytes() const override { return place_.size_bytes; }
  bool is_compressed() const override { return true; }
  void verify() const override { inflated(); }
  void read(int64_t offset, void* bytes, int64_t count) const override {
    if (offset + count <= std::ssize(head_) && offset + count < size_bytes()) {
      std::memcpy(bytes, &head_[offset], count);
    } else if (count > 0) {
      std::memcpy(bytes, host_bytes(inflated()) + offset, count);
    }
  }

 private:
  Tensor inflated() const {
    const Tensor packed = allocate({place_.packed_bytes}, kUInt8);
    place_.archive->read(place_.begin, host_bytes(packed), place_.packed_bytes);
    Tensor bytes = allocate({size_bytes()}, kUInt8);
    const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
        TENON_DEFLATE(alloc_decompressor)(), TENON_DEFLATE(free_decompressor));
    TENON_CHECK(inflater, "out of memory");
    const libdeflate_result result = TENON_DEFLATE(deflate_decompress)(
        inflater.get(), host_bytes(packed), place_.packed_bytes, host_bytes(bytes), size_bytes(), nullptr);
    TENON_CHECK(result == LIBDEFLATE_SUCCESS, "the archive is damaged: '{}' cannot be decompressed",
                place_.name);
    place_.check_crc(TENON_DEFLATE(crc32)(0, host_bytes(bytes), size_bytes()));
    return bytes;
  }

  Place place_;
  // The first bytes, inflated, so that a header can be read without the rest.
  std::string head_;
};

// How libzip reads the archive. No exception may pass through it.
zip_int64_t serve_libzip(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) try {
  auto& reader = *static_cast<BufferedReader*>(self);
  const int64_t size_bytes = reader.position() + reader.remaining();
  switch (command) {
    case ZIP_SOURCE_SUPPORTS:
      return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_TELL:
      return reader.position();
    case ZIP_SOURCE_READ:
      return static_cast<int64_t>(
          reader.take(std::min<uint64_t>(length, reader.remaining())).copy(static_cast<char*>(data), length));
    case ZIP_SOURCE_SEEK: {
      const int64_t position =
          TENON_ZIP(source_seek_compute_offset)(reader.position(), size_bytes, data, length, nullptr);
      if (position >= 0) reader.seek(position);
      return position >= 0 ? 0 : -1;
    }
    case ZIP_SOURCE_STAT:
      static_cast<zip_stat_t*>(data)->size = size_bytes;
      static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
      return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
      // libzip's code, and the system's.
      std::ranges::copy(std::array{ZIP_ER_READ, 0}, static_cast<int*>(data));
      return 2 * sizeof(int);
    default:
      return 0;
  }
} catch (const std::exception&) {
  return -1;
}

class Directory {
 public:
  explicit Directory(const std::shared_ptr<const ByteSource>& archive)
      : archive_(archive),
        reader_(*archive),
        zip_(nullptr, TENON_ZIP(discard)),
        room_(archive->size_bytes()) {
    zip_source_t* const source = TENON_ZIP(source_function_create)(serve_libzip, &reader_, nullptr);
    TENON_CHECK(source, "out of memory");
    zip_.reset(TENON_ZIP(open_from_source)(source, ZIP_RDONLY, nullptr));
    if (!zip_) TENON_ZIP(source_free)(source);
    TENON_CHECK(zip_, "the archive is cut short or damaged: it does not end in a list of its files");
  }
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;
  ~Directory() = default;

  int64_t size() const { return TENON_ZIP(get_num_entries)(zip_.get(), 0); }

  ZipMember member(int64_t index) {
    zip_stat_t info{};
    check(TENON_ZIP(stat_index)(zip_.get(), index, ZIP_FL_ENC_RAW, &info) == 0);
    const std::string name = info.name;
    const bool is_deflated = info.comp_method == ZIP_CM_DEFLATE;
    TENON_CHECK(info.encryption_method == ZIP_EM_NONE, "'{}' is encrypted", name);
    TENON_CHECK(
        is_deflated || info.comp_method == ZIP_CM_STORE,
        "'{}' is compressed with zip method {}, but Tenon reads only uncompressed and deflate entries", name,
        info.comp_method);
    check(info.comp_size <= static_cast<uint64_t>(room_));
    TENON_CHECK(is_deflated ? info.size / kMostDeflateShrinks <= info.comp_size : info.size == info.comp_size,
                "the archive is damaged: '{}' cannot hold the {} bytes that it claims", name,
                std::to_string(info.size));
    Place place{archive_, name, 0, static_cast<int64_t>(info.comp_size), static_cast<int64_t>(info.size),
                info.crc};
    room_ -= place.packed_bytes;
    if (place.packed_bytes > 0) {
      // libzip does not say where a member's bytes begin, but reading the first of them shows it.
      check(first_bytes(index, 1, ZIP_FL_COMPRESSED).size() == 1);
      place.begin = reader_.position() - 1;
      check(place.begin <= archive_->size_bytes() - place.packed_bytes);
    }
    if (!is_deflated) return {name, std::make_shared<StoredMember>(std::move(place))};
    return {name, std::make_shared<DeflatedMember>(std::move(place), first_bytes(index, kHeadBytes, 0))};
  }

 private:
  static void check(bool holds) { TENON_CHECK(holds, "the archive's list of files is damaged"); }

  std::string first_bytes(int64_t index, int64_t count, zip_flags_t flags) {
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
        TENON_ZIP(fopen_index)(zip_.get(), index, flags), TENON_ZIP(fclose));
    check(file != nullptr);
    std::string bytes(count, '\0');
    bytes.resize(std::max<int64_t>(TENON_ZIP(fread)(file.get(), bytes.data(), count), 0));
    return bytes;
  }

  std::shared_ptr<const ByteSource> archive_;
  BufferedReader reader_;
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip_;
  // What the members so far have left of the archive. Members that overlap could claim far more.
  int64_t room_;
};

}  // namespace

std::vector<ZipMember> zip_members(const std::shared_ptr<const ByteSource>& archive) {
  Directory directory(archive);
  std::vector<ZipMember> members;
  std::set<std::string> names;
  for (int64_t index = 0; index < directory.size(); ++index) {
    ZipMember member = directory.member(index);
    TENON_CHECK(names.insert(member.name).second, "the archive holds '{}' twice", member.name);
    if (!member.name.ends_with('/')) members.push_back(std::move(member));
  }
  return members;
}

}  // namespace tenon::detail
