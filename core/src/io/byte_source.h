#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "tenon/error.h"

namespace tenon::detail {

/// Bytes that are read in pieces at known offsets, such as a file or a member of an archive.
class ByteSource {
 public:
  ByteSource() = default;
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  virtual int64_t size_bytes() const = 0;
  /// Several threads may call it at once.
  virtual void read(int64_t offset, void* bytes, int64_t count) const = 0;
  /// Whether reading a piece costs as much as reading the whole.
  virtual bool is_compressed() const { return false; }
  /// Throws if the bytes have a checksum and do not match it. A read of the whole checks that too.
  virtual void verify() const {}

  /// `count` bytes, or as many as there are.
  std::string read_up_to(int64_t offset, int64_t count) const {
    std::string bytes(std::max<int64_t>(std::min(count, size_bytes() - offset), 0), '\0');
    if (!bytes.empty()) read(offset, bytes.data(), std::ssize(bytes));
    return bytes;
  }
};

/// Reads a source from a position onwards, a few bytes at a time.
class BufferedReader {
 public:
  explicit BufferedReader(const ByteSource& source) : source_(&source) {}

  int64_t position() const { return position_; }
  int64_t remaining() const { return source_->size_bytes() - position_; }
  /// `position` must lie within the source, or at its end.
  void seek(int64_t position) { position_ = position; }

  /// The next `count` bytes, which stay valid until the next call.
  std::string_view take(uint64_t count) {
    TENON_CHECK(count <= static_cast<uint64_t>(remaining()), "the data is cut short: it ends after {} bytes",
                source_->size_bytes());
    const auto length = static_cast<int64_t>(count);
    if (position_ < buffer_begin_ || position_ + length > buffer_begin_ + std::ssize(buffer_)) {
      buffer_ =
          source_->read_up_to(position_, source_->is_compressed() ? remaining() : std::max(length, kAhead));
      buffer_begin_ = position_;
    }
    position_ += length;
    return std::string_view(buffer_).substr(position_ - length - buffer_begin_, count);
  }

  /// Little-endian.
  template <class T>
  T number() {
    T value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

 private:
  static constexpr int64_t kAhead = 4096;

  const ByteSource* source_;
  int64_t position_ = 0;
  std::string buffer_;
  int64_t buffer_begin_ = 0;
};

/// A long read is shared between threads in pieces of this size, which is that of a huge page.
inline constexpr int64_t kReadPieceBytes = int64_t{2} << 20;

}  // namespace tenon::detail
