#include <cstring>

#include "checks.h"
#include "resource_limit.h"

namespace tenon::test {
namespace {

// Each without its last checksum.
std::vector<std::string> records_in(const std::string& path) {
  std::string rest = read_file(path);
  std::vector<std::string> records;
  while (!rest.empty()) {
    size_t length = 0;
    std::memcpy(&length, rest.data(), sizeof length);
    REQUIRE(16 + length <= rest.size());
    records.push_back(rest.substr(0, 12 + length));
    rest.erase(0, 16 + length);
  }
  return records;
}

}  // namespace

TEST_SUITE_BEGIN("nn");

// The expected bytes are those of TensorBoard's own writer. scripts/check_restarts.py runs its reader.
TEST_CASE("an event file has TensorBoard's framing and fields") {
  const TempFolder folder;
  SummaryWriter writer(folder / "new/run", {.purge_step = 7});
  writer.add_scalar("loss/é", 1.5, 300);
  const std::filesystem::path path = *std::filesystem::directory_iterator(folder / "new/run");
  CHECK(path.filename().string().starts_with("events.out.tfevents."));

  const std::vector<std::string> records = records_in(path);
  REQUIRE(records.size() == 3);
  CHECK(records[0].ends_with("\x1a\rbrain.Event:2"));
  CHECK(records[1].ends_with("\x10\x07:\x02\x08\x01"));
  CHECK(records[2].starts_with(std::string("\36\0\0\0\0\0\0\0\331\334\22\62\t", 13)));
  CHECK(records[2].substr(21) ==
        std::string("\20\254\2\52\20\12\16\12\7\154\157\163\163\57\303\251\25\0\0\300\77", 21));

  write_file(folder / "file", "");
  CHECK_ERROR(SummaryWriter(folder / "file/run"), "file/run");
}

TEST_CASE("a log goes on after a full disk, wherever that cut a record") {
  for (const int room : {0, 5, 20}) {
    const TempFolder folder;
    SummaryWriter writer(folder.path());
    const std::filesystem::path path = *std::filesystem::directory_iterator(folder.path());
    std::string faults;
    {
      const ResourceLimit full_disk(RLIMIT_FSIZE, std::filesystem::file_size(path) + room);
      for (const char* tag : {"cut", "refused"}) {
        faults += missing_error([&] { writer.add_scalar(tag, 1, 1); }, {"cannot write"});
      }
    }
    CHECK(faults == "");
    const std::string seen_by_a_follower = read_file(path);
    writer.add_scalar("later", 2, 2);
    CHECK(read_file(path).starts_with(seen_by_a_follower));
    const std::vector<std::string> records = records_in(path);
    CHECK(records.size() == (room == 0 ? 2 : 3));
    CHECK(records.back().find("later") != std::string::npos);
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
