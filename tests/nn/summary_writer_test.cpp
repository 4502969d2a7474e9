#include <cstring>

#include "checks.h"

namespace tenon::test {

TEST_SUITE_BEGIN("nn");

// The expected bytes are those of TensorBoard's own writer. scripts/check_restarts.py runs its reader.
TEST_CASE("an event file has TensorBoard's framing and fields") {
  const TempFolder folder;
  SummaryWriter writer(folder / "new/run", {.purge_step = 7});
  writer.add_scalar("loss/é", 1.5, 300);
  const std::filesystem::path path = *std::filesystem::directory_iterator(folder / "new/run");
  CHECK(path.filename().string().starts_with("events.out.tfevents."));

  std::string rest = read_file(path);
  std::vector<std::string> records;
  while (!rest.empty()) {
    size_t length = 0;
    std::memcpy(&length, rest.data(), sizeof length);
    records.push_back(rest.substr(0, 12 + length));
    rest.erase(0, 16 + length);
  }
  REQUIRE(records.size() == 3);
  CHECK(records[0].ends_with("\x1a\rbrain.Event:2"));
  CHECK(records[1].ends_with("\x10\x07:\x02\x08\x01"));
  CHECK(records[2].starts_with(std::string("\36\0\0\0\0\0\0\0\331\334\22\62\t", 13)));
  CHECK(records[2].substr(21) ==
        std::string("\20\254\2\52\20\12\16\12\7\154\157\163\163\57\303\251\25\0\0\300\77", 21));

  write_file(folder / "file", "");
  CHECK_ERROR(SummaryWriter(folder / "file/run"), "file/run");
}

TEST_SUITE_END();

}  // namespace tenon::test
