// An event file is a series of records: a 64-bit length, its checksum, a protocol buffer, and its checksum.
// The few fields that scalars need are spelt out here, under the names of TensorBoard's event.proto and
// summary.proto.

#include "tenon/summary_writer.h"

#include <fmt/format.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <protozero/pbf_writer.hpp>

#include "tenon/error.h"

namespace tenon {
namespace {

using protozero::pbf_writer;

enum EventField : uint8_t { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
enum SummaryField : uint8_t { kValue = 1 };
enum ValueField : uint8_t { kTag = 1, kSimpleValue = 2 };
enum SessionLogField : uint8_t { kStatus = 1 };
constexpr int32_t kStatusStart = 1;

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// CRC-32C, which zlib lacks, masked as the format demands.
std::string with_checksum(const std::string& bytes) {
  uint32_t crc = ~uint32_t{0};
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc % 2 * 0x82F63B78);
  }
  return bytes + bytes_of<uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8);
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

SummaryWriter::SummaryWriter(const std::string& folder, const SummaryWriterOptions& options)
    // TensorBoard reads a folder's files in the order of their names.
    : path_(fmt::format("{}/events.out.tfevents.{:.6f}.{}", folder, seconds_since_1970(), getpid())),
      file_(nullptr, std::fclose) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  TENON_CHECK(!error, "SummaryWriter: cannot make the folder '{}': {}", folder, error.message());
  file_.reset(std::fopen(path_.c_str(), "wbxe"));
  TENON_CHECK(file_, "SummaryWriter: cannot create {}: {}", path_, std::strerror(errno));
  std::string version;
  pbf_writer(version).add_string(kFileVersion, "brain.Event:2");
  write_event(0, version);
  if (options.purge_step < 0) return;
  std::string restart;
  pbf_writer event(restart);
  pbf_writer(event, kSessionLog).add_enum(kStatus, kStatusStart);
  write_event(options.purge_step, restart);
}

void SummaryWriter::add_scalar(const std::string& tag, double value, int64_t step) {
  TENON_CHECK(!tag.empty(), "add_scalar: the tag is empty");
  std::string payload;
  {  // A nested message gets its length when its writer ends.
    pbf_writer event(payload);
    pbf_writer summary(event, kSummary);
    pbf_writer scalar(summary, kValue);
    scalar.add_string(kTag, tag);
    scalar.add_float(kSimpleValue, static_cast<float>(value));
  }
  write_event(step, payload);
}

void SummaryWriter::write_event(int64_t step, const std::string& payload) {
  TENON_CHECK(file_, "SummaryWriter: this writer has been moved from");
  std::string event;
  pbf_writer fields(event);
  fields.add_double(kWallTime, seconds_since_1970());
  fields.add_int64(kStep, step);
  event += payload;
  const std::string record = with_checksum(bytes_of<uint64_t>(event.size())) + with_checksum(event);
  // A reader stops at a broken record, and one that follows the file has already seen its start. So a record
  // that was cut short is finished before the next begins.
  static std::mutex writing;
  const std::lock_guard lock(writing);
  unwritten_ += record;
  while (!unwritten_.empty()) {
    const int64_t count = write(fileno(file_.get()), unwritten_.data(), unwritten_.size());
    if (count >= 0) {
      unwritten_.erase(0, count);
    } else if (const int cause = errno; cause != EINTR) {
      if (unwritten_.size() >= record.size()) unwritten_.resize(unwritten_.size() - record.size());
      TENON_FAIL("SummaryWriter: cannot write {}: {}", path_, std::strerror(cause));
    }
  }
}

}  // namespace tenon
