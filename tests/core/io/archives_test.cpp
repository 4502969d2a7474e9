// Zip archives, and how the elements of any format are read.

#include <zlib.h>

#include <cstring>

#include "checks.h"
#include "core/src/io/file.h"
#include "core/src/io/stored_tensor.h"

namespace tenon::test {
namespace {

std::string little_endian(uint64_t value, size_t bytes) {
  return {reinterpret_cast<const char*>(&value), bytes};
}

// One stored member, whose sizes are in the zip64 field that an archive of over 4 GiB needs.
std::string zip64_with(const std::string& name, const std::string& bytes) {
  const uint64_t crc = crc32(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  const std::string sizes =
      little_endian(0x100001, 4) + little_endian(bytes.size(), 8) + little_endian(bytes.size(), 8);
  const std::string fields = little_endian(45, 2) + std::string(8, '\0') + little_endian(crc, 4) +
                             std::string(8, '\xFF') + little_endian(name.size(), 2) +
                             little_endian(sizes.size(), 2);
  const std::string member = "PK\3\4" + fields + name + sizes + bytes;
  const std::string list = "PK\1\2" + little_endian(45, 2) + fields + std::string(14, '\0') + name + sizes;
  return member + list + "PK\5\6" + little_endian(0x1000100000000, 8) + little_endian(list.size(), 4) +
         little_endian(member.size(), 4) + std::string(2, '\0');
}

}  // namespace

TEST_SUITE_BEGIN("core");

TEST_CASE("the types that Tenon lacks are widened to PyTorch's values") {
  for (const char* file : {"files/widened.safetensors", "files/widened.pt"}) {
    const StateDict state = load(fixture_path(file));
    CHECK(state.size() == 16);
    for (const auto& [name, values] : state) {
      if (name.ends_with(".wide")) continue;
      INFO(name);
      const Tensor& wide = state.at(name + ".wide");
      REQUIRE(values.dtype() == wide.dtype());
      // The bits are compared, so that the sign of zero and denormal numbers count.
      for (int64_t i = 0; i < wide.numel(); ++i) {
        const bool both_nan = values[i].isnan().item<bool>() && wide[i].isnan().item<bool>();
        if (!both_nan) CHECK(std::memcmp(values[i].data_ptr(), wide[i].data_ptr(), wide.element_size()) == 0);
      }
    }
  }
}

TEST_CASE("NumPy's archives are read, stored or deflated") {
  const Tensor x = arange(600, kFloat64).view({20, 30});
  const StateDict deflated = load(fixture_path("files/deflated.npz"));
  CHECK(deflated.keys() == std::vector<std::string>{"x", "a/b.c"});
  CHECK(deflated.at("x").equal(x));
  CHECK(deflated.at("a/b.c").equal(tensor(7, kInt32)));
  CHECK_SAME(load(fixture_path("files/stored.npz")).at("x"), x.slice(0, 0, 2).slice(1, 0, 3));
}

TEST_CASE("a cut or changed archive is refused, or gives the right values") {
  const TempFolder folder;
  for (const std::string name : {"files/stored.npz", "files/deflated.npz"}) {
    const std::string good = read_file(fixture_path(name));
    const Tensor expected = load(fixture_path(name)).at("x");
    for (size_t at = 9; at < good.size(); at += 3) {
      INFO(name, " at ", at);
      write_file(folder / "cut", good.substr(0, at));
      CHECK_ERROR(load(folder / "cut"), "cut short");
      std::string changed = good;
      changed[at] ^= 0x10;
      write_file(folder / "changed", changed);
      Tensor values;
      if (!missing_error([&] { values = load(folder / "changed").at("x"); }, {}).empty())
        CHECK_SAME(values, expected);
    }
  }
  write_file(folder / "other", zip64_with("notes.txt", "text"));
  CHECK_ERROR(load(folder / "other"), "neither", "'notes.txt'");
  std::string bomb = read_file(fixture_path("files/deflated.npz"));
  write_file(folder / "bomb", bomb.replace(bomb.find("PK\1\2") + 24, 4, little_endian(1 << 30, 4)));
  CHECK_ERROR(load(folder / "bomb"), "cannot hold the 1073741824 bytes");
}

TEST_CASE("a large member is checked, and load_into finds damage before it changes the model") {
  const TempFolder folder;
  const Tensor weight = randn({1100, 1000});
  save_npy(weight, folder / "weight.npy");
  std::string archive = zip64_with("weight.npy", read_file(folder / "weight.npy"));
  write_file(folder / "good.npz", archive);
  CHECK(load(folder / "good.npz").at("weight").equal(weight));
  nn::Linear layer(1000, 1100, {.bias = false});
  load_into(layer, folder / "good.npz");
  CHECK(layer.weight.equal(weight));

  archive[3'000'000] ^= 1;
  write_file(folder / "bad.npz", archive);
  CHECK_ERROR(load(folder / "bad.npz"), "'weight.npy' does not match its checksum");
  CHECK_ERROR(load_into(layer, folder / "bad.npz"), "checksum");
  save_npy(weight.to(kInt64), folder / "weight.npy");
  std::string too_large = read_file(folder / "weight.npy");
  write_file(folder / "bad.npz",
             zip64_with("weight.npy", too_large.replace(too_large.find("<i8"), 3, "<u8")));
  CHECK_ERROR(load_into(layer, folder / "bad.npz"), "tensor 'weight'", "does not fit in int64");
  CHECK(layer.weight.equal(weight));
}

TEST_CASE("a stored view of any strides streams into its target") {
  const TempFolder folder;
  const Tensor all = arange(1'200'000, kInt32);
  save_bytes({static_cast<const char*>(all.data_ptr()), static_cast<size_t>(all.nbytes())}, folder / "raw");
  const auto elements = std::make_shared<detail::StoredElements>(detail::StoredElements{
      std::make_shared<detail::InputFile>(folder / "raw"), 0, all.numel(), &detail::stored_type_of(kInt32)});
  const Tensor cube = all.view({3, 800, 500});
  for (const Tensor& view :
       {cube.permute({2, 0, 1}), cube.slice(1, 7, 700, 3), all.slice(0, 5).expand({2, -1})}) {
    const detail::StoredTensor stored("view", elements, view.sizes(), view.strides(), view.storage_offset());
    const Tensor target = zeros(view.sizes(), kInt64);
    reset_peak_memory_stats();
    stored.read_into(target);
    CHECK(memory_stats().peak_bytes - memory_stats().live_bytes <= 1 << 20);
    CHECK(target.equal(view.to(kInt64)));
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
