#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "checks.h"
#include "core/src/io/file.h"
#include "core/src/io/stored_tensor.h"
#include "read_any_file.h"
#include "resource_limit.h"

namespace tenon::test {
namespace {

std::string file_with(const std::string& header, size_t data_bytes) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header +
         std::string(data_bytes, '\2');
}

int64_t files_in(const std::string& folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

std::string missing_error_on_full_disk(const std::function<void()>& body) {
  const ResourceLimit full_disk(RLIMIT_FSIZE, 1000);
  return missing_error(body, {"cannot write"});
}

}  // namespace

TEST_SUITE_BEGIN("core");

TEST_CASE("a StateDict keeps its order, shares on copy, and separates on clone") {
  StateDict state = {{"b", ones({2})}, {"a", zeros({})}};
  state["c"] = state["b"];
  const StateDict shared = state;
  const StateDict separate = state.clone();
  state["b"].mul_(3);
  CHECK(state.erase("a") == 1);
  CHECK(state.erase("a") == 0);
  CHECK(shared.keys() == std::vector<std::string>{"b", "a", "c"});
  CHECK_VALUES(shared.at("c"), {3, 3});
  CHECK_VALUES(separate.at("c"), {1, 1});
  CHECK_ERROR(state.at("a"), "'a'");
}

TEST_CASE("every dtype and layout survives a file") {
  const TempFolder folder;
  StateDict state = {{"empty", ones({0, 2})}, {"no dims, \"quoted\" é", tensor(2.5)}};
  for (const Dtype dtype :
       {kBool, kUInt8, kInt8, kInt16, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64}) {
    state[to_string(dtype)] = arange(15).view({3, 5}).to(dtype).t();
  }
  save(state, folder / "all");
  const StateDict loaded = load(folder / "all");
  CHECK(loaded.size() == state.size());
  for (const auto& [name, expected] : state) {
    CHECK(loaded.at(name).dtype() == expected.dtype());
    CHECK_SAME(loaded.at(name), expected);
  }
}

TEST_CASE("a damaged file is refused with its name and the cause") {
  const TempFolder folder;
  const std::string path = folder / "damaged";
  const auto check = [&](const std::string& bytes, const char* cause) {
    write_file(path, bytes);
    CHECK_ERROR(load(path), path, cause);
  };
  const auto entry = [](const std::string& dtype, const std::string& shape, const std::string& offsets) {
    return R"({"w":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}}";
  };
  const std::string good = file_with(entry("F32", "[2]", "[0,8]"), 8);
  for (size_t length = 0; length < good.size(); ++length) {
    check(good.substr(0, length), length <= 8 ? "too few" : "cut short");
  }
  check(good + "x", "too long");
  check("a text of some length", "not a safetensors file");
  check(file_with("{", 0), "header is damaged");
  check(file_with("[]", 0), "header is damaged");
  check(file_with(R"({"w":3})", 0), "header is damaged");
  check(file_with(std::string(100'000, '[') + std::string(100'000, ']'), 0), "header is damaged");
  check(file_with(R"({"w":)" + std::string(100'000, '['), 0), "nested more than 16 deep");
  check(file_with(R"({"w":{},"w":{}})", 0), "a name twice");
  check(file_with(std::string("{}\0junk", 7), 0), "zero byte");
  check(file_with(R"({"__metadata__":{"a":1}})", 0), "header is damaged");
  std::string many = "[1";
  for (int i = 0; i < 64; ++i) many += ",1";
  check(file_with(entry("F32", many + "]", "[0,4]"), 4), "limit is 64 dimensions");
  for (int i = 0; i < 4'000'000; ++i) many += ",1";
  check(file_with(entry("F32", many + "]", "[0,4]"), 4), "more than 4000000 values");
  check(file_with(entry("F32", "[1000000000000]", "[0,4000000000000]"), 0), "cut short");
  check(file_with(entry("U8", "[1]", "[18446744073709551615,0]"), 0), "whole numbers");
  check(file_with(entry("C64", "[2]", "[0,16]"), 16), "no dtype C64");
  check(file_with(entry("F32", "[3]", "[0,8]"), 8), "takes 12 bytes");
  check(file_with(entry("F32", "[-2]", "[0,8]"), 8), "whole numbers");
  check(file_with(entry("F32", "[4294967296,4294967296]", "[0,0]"), 0), "too many elements");
  check(file_with(entry("F32", "[2]", "[4,12]"), 12), "starts at byte 4");
  CHECK_ERROR(load(folder / "absent"), "absent", "No such file");
  CHECK_ERROR(load(folder.path()), "not a regular file");

  write_file(path, file_with(entry("BOOL", "[1]", "[0,1]"), 1));
  CHECK_VALUES(load(path).at("w"), {1});
}

TEST_CASE("a save that fails leaves the old file, and nothing else") {
  const TempFolder folder;
  const std::string path = folder / "weights";
  save({{"w", ones({2})}}, path);
  CHECK_ERROR(save({{"w", ones({2}, kMeta)}}, path), "save:", "meta");
  CHECK_ERROR(save({{"w", Tensor()}}, path), "'w' is undefined");
  CHECK_ERROR(save({{"\xFF", ones({})}}, path), "UTF-8");
  CHECK_ERROR(save({}, folder / "absent/weights"), "absent/weights", "No such file");

  CHECK_ERROR(save({{"w", ones(std::vector<int64_t>(65, 1))}}, path), "65 dimensions");
  CHECK(missing_error_on_full_disk([&] { save({{"w", ones({5000})}}, path); }) == "");

  CHECK_VALUES(load(path).at("w"), {1, 1});
  CHECK(files_in(folder.path()) == 1);
}

TEST_CASE("what killed saves leave does not pile up") {
  const TempFolder folder;
  for (int i = 0; i < 3; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      detail::AtomicOutputFile file(folder / std::to_string(i));
      file.write(std::string(10'000, 'x'));
      raise(SIGKILL);
    }
    waitpid(child, nullptr, 0);
    CHECK(files_in(folder.path()) == 1);
  }
  save_bytes("whole", folder / "last");
  CHECK(files_in(folder.path()) == 1);
  CHECK(read_file(folder / "last") == "whole");
}

TEST_CASE("saves in one folder at once do not disturb each other") {
  const TempFolder folder;
  std::vector<std::thread> savers;
  for (const int i : {0, 1, 2, 3}) {
    savers.emplace_back([&folder, i] {
      for (int round = 0; round < 20; ++round) save({{"w", full({3000}, i)}}, folder / std::to_string(i % 2));
    });
  }
  for (std::thread& saver : savers) saver.join();
  CHECK(files_in(folder.path()) == 2);
  for (const int i : {0, 1}) {
    const Tensor saved = load(folder / std::to_string(i)).at("w");
    CHECK_SAME(saved, saved[0].expand({3000}));
    CHECK(saved[0].item<int>() % 2 == i);
  }
}

TEST_CASE("the real library's dtypes and metadata are read, and metadata survives a save") {
  const std::string path = fixture_path("files/dtypes.safetensors");
  const StateDict state = load(path);
  CHECK(state.size() == 10);
  for (const auto& [name, values] : state) {
    CHECK(to_string(values.dtype()) == name);
    CHECK_SAME(values, arange(6).view({2, 3}).to(values.dtype()));
  }
  const Metadata metadata = load_metadata(path);
  CHECK(metadata == Metadata{{"maker", "the \"real\" library é"}});
  const TempFolder folder;
  save(state, folder / "copy", metadata);
  CHECK(load_metadata(folder / "copy") == Metadata{{"format", "pt"}, *metadata.begin()});
}

TEST_CASE("other formats are refused with the way to read them") {
  const TempFolder folder;
  write_file(folder / "old.pth", std::string(257, 'x') + "ustar");
  CHECK_ERROR(load(folder / "old.pth"), "tar archive");
  CHECK_ERROR(load(fixture_path("files/f4.npy")), "load_npy");
  write_file(folder / "pointer", "version https://git-lfs.github.com/spec/v1\n");
  CHECK_ERROR(load(folder / "pointer"), "git lfs pull");
  // A header of 0x280 bytes starts the file as a pickle would.
  write_file(folder / "plain", file_with("{}" + std::string(0x280 - 2, ' '), 0));
  CHECK(load(folder / "plain").empty());
}

TEST_CASE("shards hold the state, replace an older set whole, and leave nothing of it") {
  const TempFolder root;
  const std::string folder = root / "model";
  const auto state_of = [](int value, int64_t last) {
    return StateDict{{"a", full({4}, value)}, {"b", full({4}, value)}, {"c", full({last}, value)}};
  };
  for (const int value : {1, 2, 3}) {
    save_sharded(state_of(value, 20), folder, 64, {{"round", std::to_string(value)}});
    CHECK(files_in(folder) == 3);
  }
  CHECK(missing_error_on_full_disk([&] { save_sharded(state_of(4, 5000), folder, 64); }) == "");
  CHECK(files_in(folder) == 3);
  for (const std::string& path : {folder, folder + "/model.safetensors.index.json"}) {
    const StateDict loaded = load(path);
    CHECK(loaded.size() == 3);
    for (const auto& [name, expected] : state_of(3, 20)) CHECK_SAME(loaded.at(name), expected);
    CHECK(load_metadata(path).at("round") == "3");
  }
  CHECK_ERROR(save_sharded({}, root / "absent/model", 1), "absent/model", "No such file");
  save({}, root / "model.safetensors");
  CHECK_ERROR(save_sharded({}, root.path(), 1), "holds model.safetensors");
}

TEST_CASE("a model may have more shards than the process may have open files") {
  const TempFolder folder;
  nn::Sequential saved;
  nn::Sequential loaded;
  for (int i = 0; i < 40; ++i) {
    saved.push_back(nn::Linear(1, 1));
    loaded.push_back(nn::Linear(1, 1));
  }
  const ResourceLimit few_files(RLIMIT_NOFILE, 40);
  save_sharded(saved.state_dict(), folder.path(), 1);
  CHECK(files_in(folder.path()) == 81);
  load_into(loaded, folder.path());
  for (const auto& [name, values] : load(folder.path())) {
    CHECK_SAME(values, saved.state_dict().at(name));
    CHECK_SAME(values, loaded.state_dict().at(name));
  }

  // A shard that had to be closed must not be mixed with those of another save.
  const detail::FileContents files = detail::open_tensor_files(folder.path());
  save({{"39.bias", ones({1})}}, folder / "model-00080-of-00080.safetensors");
  CHECK_ERROR(files.tensors.back().read(), "model-00080-of-00080.safetensors changed");
}

TEST_CASE("every writer keeps a chain of links, and writes where it ends") {
  namespace fs = std::filesystem;
  const std::function<void(const std::string&)> writers[] = {
      [](const std::string& path) { save({{"x", ones({2})}}, path); },
      [](const std::string& path) { save_npy(ones({2}), path); },
      [](const std::string& path) { save_bytes("text", path); },
      [](const std::string& path) { save_checkpoint(path, {}); },
      [](const std::string& path) { save_sharded({{"x", ones({2})}}, path + "/", 8); },
      [](const std::string& path) { data::write_image(ones({2, 2}), path); }};
  for (const auto& write : writers) {
    const TempFolder folder;
    fs::create_directories(folder / "runs/7");
    fs::create_symlink("runs/7/best", folder / "latest.png");
    fs::create_symlink("../kept", folder / "runs/7/best");
    // The first save finds the chain dangling, and the second finds a file there.
    for (int round = 0; round < 2; ++round) {
      write(folder / "latest.png");
      CHECK(fs::is_symlink(folder / "latest.png"));
      CHECK(fs::is_symlink(folder / "runs/7/best"));
      CHECK(!fs::is_empty(folder / "runs/kept"));
    }
    fs::create_symlink("loop.png", folder / "loop.png");
    fs::create_symlink("absent/file", folder / "lost.png");
    CHECK_ERROR(write(folder / "loop.png"), "symbolic links");
    CHECK_ERROR(write(folder / "lost.png"), "No such file");
    CHECK(fs::is_symlink(folder / "loop.png"));
    CHECK(fs::is_symlink(folder / "lost.png"));
  }
}

TEST_CASE("a wrong index is refused with the cause") {
  const TempFolder folder;
  save({{"a", ones({1})}}, folder / "one");
  save({{"a", ones({1})}, {"b", ones({1})}}, folder / "two");
  const auto check = [&](const std::string& weight_map, const char* cause) {
    write_file(folder / "model.safetensors.index.json", R"({"weight_map":)" + weight_map + "}");
    CHECK_ERROR(load(folder.path()), folder.path(), cause);
  };
  check("[", "index is damaged");
  check(R"({"a":3})", "index is damaged");
  check(R"({"a":"three"})", "shard three: cannot open");
  check(R"({"a":"../one"})", "not a file of its own folder");
  check(R"({"b":"one"})", "puts 'b' in one, which does not hold it");
  check(R"({"a":"one","b":"two"})", "'a' is in one too");
}

TEST_CASE("load_bytes reads what load reads, and keeps none of the bytes") {
  for (const char* name : {"dtypes.safetensors", "deflated.npz", "training.pt", "legacy.bin"}) {
    const std::string path = fixture_path("files/") + name;
    std::string bytes = read_file(path);
    const StateDict state = load_bytes(bytes);
    CHECK_ERROR(load_bytes(bytes.substr(0, bytes.size() / 2)), "load_bytes");
    bytes.assign(bytes.size(), '\0');
    CHECK(state.keys() == load(path).keys());
    for (const auto& [key, tensor] : load(path)) CHECK_SAME(state[key], tensor);
  }
  CHECK_ERROR(load_bytes({}), "load_bytes");
}

TEST_CASE("every reader gives a result or an Error for each file of the fuzzer's corpus") {
  const TempFolder folder;
  int accepted = 0;
  int refused = 0;
  for (const char* corpus : {"/tests/fuzz/corpus", "/tests/fixtures/files"}) {
    for (const auto& file : std::filesystem::directory_iterator(TENON_SOURCE_DIR + std::string(corpus))) {
      const std::string whole = read_file(file.path());
      for (const std::string& bytes : {whole, whole.substr(0, whole.size() / 2)}) {
        ++(read_any_file(bytes, folder.path()) ? accepted : refused);
      }
    }
  }
  CHECK(accepted > 60);
  CHECK(refused > 60);
}

TEST_SUITE_END();

}  // namespace tenon::test
