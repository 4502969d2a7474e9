#include "checks.h"

namespace tenon::test {

TEST_SUITE_BEGIN("core");

TEST_CASE("NumPy's files are read, and written again byte for byte") {
  const TempFolder folder;
  const std::pair<std::string, Dtype> kinds[] = {{"b1", kBool},    {"u1", kUInt8},   {"i1", kInt8},
                                                 {"i2", kInt16},   {"i4", kInt32},   {"i8", kInt64},
                                                 {"f2", kFloat16}, {"f4", kFloat32}, {"f8", kFloat64}};
  for (const auto& [code, dtype] : kinds) {
    const std::string path = fixture_path("files/" + code + ".npy");
    const Tensor values = load_npy(path);
    CHECK(values.dtype() == dtype);
    CHECK_SAME(values, arange(24).view({2, 3, 4}).to(dtype));
    save_npy(with_gaps(values), folder / "copy");
    CHECK(read_file(folder / "copy") == read_file(path));
  }
  for (const Tensor& values : {tensor(2.5), ones({3}), ones({0, 2})}) {
    save_npy(values, folder / "copy");
    CHECK_SAME(load_npy(folder / "copy"), values);
  }
  CHECK_ERROR(save_npy(ones({1}, kBFloat16), folder / "copy"), "bfloat16");
}

TEST_CASE("Fortran order, big-endian bytes, later versions and unsigned integers are read") {
  const Tensor fortran = load_npy(fixture_path("files/big_fortran.npy"));
  CHECK_SAME(fortran, arange(24, kFloat64).view({2, 3, 4}));
  CHECK(fortran.strides() == IntArrayRef{1, 2, 6});
  CHECK_SAME(load_npy(fixture_path("files/version3.npy")), arange(24, kInt32).view({2, 3, 4}));
  CHECK_SAME(load_npy(fixture_path("files/scalar.npy")), tensor(2.5));
  CHECK_SAME(load_npy(fixture_path("files/u2.npy")), tensor({1, 65535}, kInt32));
  CHECK_SAME(load_npy(fixture_path("files/u4.npy")), tensor({int64_t{1}, (int64_t{1} << 32) - 1}));
  CHECK(load_npy(fixture_path("files/u8.npy")).equal(tensor({int64_t{1}, INT64_MAX})));
  CHECK(fortran.dtype() == kFloat64);
  CHECK(load_npy(fixture_path("files/u2.npy")).dtype() == kInt32);
  CHECK(load_npy(fixture_path("files/u4.npy")).dtype() == kInt64);
}

TEST_CASE("a damaged .npy file is refused with its name and the cause") {
  const TempFolder folder;
  const std::string path = folder / "damaged.npy";
  const auto check = [&](const std::string& bytes, const char* cause) {
    write_file(path, bytes);
    CHECK_ERROR(load_npy(path), path, cause);
  };
  const std::string good = read_file(fixture_path("files/i2.npy"));
  for (size_t length = 0; length < good.size(); ++length) check(good.substr(0, length), "cut short");
  check(good + "x", "too long");
  check("PK\3\4 an archive", "use load");
  check("a text of some length", "not a .npy file");
  check(std::string("\x93NUMPY\4\0\0\0\0\0", 12), "version 4");
  check(std::string("\x93NUMPY\2\0\xFF\xFF\xFF\xFF", 12), "the limit is 10000");

  const auto with = [](const std::string& descr, const std::string& shape) {
    const std::string header = "{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}";
    return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header;
  };
  check(with("'<u8'", "()") + std::string(8, '\xFF'), "18446744073709551615, which does not fit");
  check(with("'|O'", "()"), "no dtype '|O'");
  check(with("'<c8'", "()"), "no dtype '<c8'");
  check(with("[('a', '<i4')]", "()"), "records");
  check(with("'<f4'", "(-1,)"), "negative");
  check(with("'<f4'", "(1 2)"), "a comma");
  check(with("'<f4'", "(99999999999999999999,)"), "a size");
  check(with("'<f4'", "(4294967296, 4294967296)"), "too many elements");
  check(with("'<f4'", "(1000000000000,)"), "cut short");
  check(with("'<f4'", "(), 'shape': ()"), "'shape' is unexpected");
  std::string ones = "(";
  for (int i = 0; i < 65; ++i) ones += "1,";
  check(with("'<f4'", ones + ")"), "more than 64 dimensions");
}

TEST_SUITE_END();

}  // namespace tenon::test
