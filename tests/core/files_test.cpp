#include <sys/resource.h>

#include <csignal>

#include "checks.h"

namespace tenon::test {
namespace {

std::string file_with(const std::string& header, size_t data_bytes) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header +
         std::string(data_bytes, '\2');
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
  check("PK\3\4 a zip archive", "not a safetensors file");
  check(file_with("{", 0), "header is damaged");
  check(file_with("[]", 0), "header is damaged");
  check(file_with(R"({"w":3})", 0), "header is damaged");
  check(file_with(std::string(100'000, '[') + std::string(100'000, ']'), 0), "header is damaged");
  check(file_with(entry("F8_E4M3", "[2]", "[0,2]"), 2), "no dtype F8_E4M3");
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

  // A limit on the size of files stands in for a full disk.
  rlimit unlimited{};
  getrlimit(RLIMIT_FSIZE, &unlimited);
  const rlimit tight{1000, unlimited.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const std::string fault = missing_error([&] { save({{"w", ones({5000})}}, path); }, {"cannot write"});
  setrlimit(RLIMIT_FSIZE, &unlimited);
  std::signal(SIGXFSZ, handler);
  CHECK(fault == "");

  CHECK_VALUES(load(path).at("w"), {1, 1});
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}

TEST_SUITE_END();

}  // namespace tenon::test
