#include "checks.h"

namespace tenon::test {
namespace {

using namespace std::string_literals;

std::string text(const std::string& value) { return "U"s + static_cast<char>(value.size()) + value; }
std::string integer(int32_t value) {
  return "J" + std::string(reinterpret_cast<const char*>(&value), sizeof value);
}

// A file in torch.save's older layout. `opcodes` make its value, and `storages` follow the pickle.
std::string stream_with(const std::string& opcodes, const std::string& storages = "\x80\2].") {
  const std::string magic = "\x80\2\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19.";
  return magic + "\x80\2M\xE9\3.\x80\2}.\x80\2" + opcodes + "." + storages;
}

}  // namespace

TEST_SUITE_BEGIN("core");

TEST_CASE("a PyTorch training checkpoint is read in each of its layouts") {
  const Tensor grid = arange(12.0).view({3, 4});
  for (const std::string name : {"training", "training-legacy", "training-deflated", "training-protocol5"}) {
    INFO(name);
    const std::string path = fixture_path("files/" + name + ".pt");
    const StateDict state = load(path);
    CHECK(state.keys()[0] == "model.0.weight");
    CHECK_VALUES(state.at("model.0.bias"), {8, 9});
    CHECK(!state.at("model.0.bias").requires_grad());
    CHECK_VALUES(state.at("optimizer.state.1.exp_avg"), {0.1, 0.1});
    CHECK(state.at("optimizer.param_groups.0.betas.1").item<double>() == 0.999);
    CHECK(state.at("milestones.30").item<int>() == 1);

    CHECK(state.at("views.0").equal(grid));
    CHECK(state.at("views.1").equal(grid.t()));
    CHECK(state.at("views.1").data_ptr() == state.at("views.0").data_ptr());
    CHECK_VALUES(state.at("views.2"), {{4, 6}, {8, 10}});
    CHECK(state.at("views.3").equal(grid[2].expand({2, 4})));
    CHECK(state.at("views.4").sizes() == IntArrayRef{0, 4});

    CHECK(state.at("numpy.0").equal(tensor(0.5, kFloat32)));
    CHECK(state.at("numpy.1").equal(arange(250, 256, kInt16).view({2, 3})));
    CHECK(state.at("numbers.epoch").equal(tensor(300, kInt64)));
    CHECK(state.at("numbers.least").item<int64_t>() == INT64_MIN);
    CHECK(state.at("numbers.best").item<double>() == 0.1);
    CHECK(state.at("numbers.done").dtype() == kBool);
    CHECK(!state.contains("other.0"));
    CHECK_VALUES(state.at("other.2"), {255, 0});
    CHECK(state.at("other.3.1").item<int>() == 4);
    CHECK(load_metadata(path) == Metadata{{"numbers.huge", "-1180591620717411303424"},
                                          {"other.1", "naïve"},
                                          {"other.4", "cuda:1"},
                                          {"other.5", "torch.float16"}});

    nn::Sequential model{nn::Linear(3, 2)};
    CHECK_ERROR(load_into(model, path), "0.weight");
    CHECK_ERROR(load_into(model, path, {.strict = false, .prefix = "net."}), "prefix 'net.'");
    load_into(model, path, {.prefix = "model."});
    CHECK_VALUES(model.state_dict().at("0.weight"), {{0, 1, 2}, {4, 5, 6}});
  }
}

TEST_CASE("a folder may hold PyTorch's files, whole or in shards") {
  const TempFolder folder;
  std::filesystem::copy(fixture_path("files/views.pt"), folder / "one.bin");
  std::filesystem::copy(fixture_path("files/legacy.bin"), folder / "two.bin");
  write_file(folder / "pytorch_model.bin.index.json",
             R"({"weight_map": {"weight": "one.bin", "bias": "one.bin", "w": "two.bin"}})");
  CHECK_VALUES(load(folder.path()).at("w"), {{0, 1, 2}, {3, 4, 5}});
  nn::Linear layer = nn::on_meta([] { return nn::Linear(3, 2); });
  CHECK(load_into(layer, folder.path(), {.strict = false}).unexpected_keys == std::vector{"w"s});
  CHECK_VALUES(layer.weight, {{1, 2, 3}, {5, 6, 7}});
  CHECK_VALUES(layer.bias, {4, 8});

  std::filesystem::copy(fixture_path("files/zip.pt"), folder / "pytorch_model.bin");
  CHECK(load(folder.path()).keys() == std::vector{"w"s});
  save({{"preferred", ones({})}}, folder / "model.safetensors");
  CHECK(load(folder.path()).contains("preferred"));
}

TEST_CASE("a pickle that needs anything but tensors is refused by name") {
  const TempFolder folder;
  const std::string path = folder / "model.pt";
  CHECK_ERROR(load(fixture_path("files/namespace.pt")), "argparse.Namespace", "state_dict()");
  const std::string make_folder = text(folder / "made") + "\x85R";
  for (const std::string& name : {"cos\nmkdir\n"s, text("os") + text("mkdir") + "\x93"}) {
    write_file(path, stream_with(name + make_folder));
    CHECK_ERROR(load(path), path, "os.mkdir");
  }
  CHECK(!std::filesystem::exists(folder / "made"));
  write_file(path, stream_with("ctorch\nTensor\n)R"));
  CHECK_ERROR(load(path), "calls torch.Tensor");
  write_file(path, "\x80\4}.");
  CHECK_ERROR(load(path), "not one that torch.save wrote");
}

TEST_CASE("a damaged or hostile pickle is refused with the cause") {
  const TempFolder folder;
  const std::string path = folder / "model.pt";
  const auto check = [&](const std::string& bytes, const char* cause) {
    write_file(path, bytes);
    CHECK_ERROR(load(path), path, cause);
  };
  const std::string good = read_file(fixture_path("files/legacy.bin"));
  for (size_t length = 2; length < good.size(); ++length) check(good.substr(0, length), "cut short");

  check(stream_with("N" + std::string(100'000, '\x85')), "nested more than 64 deep");
  check(stream_with("]q\1h\1a"), "holds itself");
  // Each level is a pair of the level below.
  std::string doubling = "Nq\1";
  for (int level = 0; level < 60; ++level) doubling += "h\1\x86q\1";
  check(stream_with(doubling), "repeats its containers too often");
  check(stream_with(std::string(5'000'001, '(')), "more than 5000000 opcodes");
  check(stream_with("\x8E\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"), "cut short");
  check(stream_with("j\xFF\xFF\xFF\xFF"), "has not stored");
  check(stream_with("N(\x85"), "empty stack");
  check(stream_with("NNa"), "no container");
  check(stream_with("(ios\nmkdir\n"), "opcode 105");
  check(stream_with("}(" + text("a.b") + "K\1" + text("a") + "}" + text("b") + "K\2su"), "'a.b': two values");

  // A vector on a storage of two bytes.
  const auto vector_with = [](int32_t offset, int32_t size, int32_t stride) {
    const std::string storage =
        "(" + text("storage") + "ctorch\nByteStorage\n" + text("0") + text("cpu") + "K\2tQ";
    return stream_with("ctorch._utils\n_rebuild_tensor\n(" + storage + integer(offset) + integer(size) +
                           "\x85" + integer(stride) + "\x85tR",
                       "\x80\2]" + text("0") + "a.\2\0\0\0\0\0\0\0\5\6"s);
  };
  write_file(path, vector_with(1, 1, 1));
  CHECK_VALUES(load(path).at("value"), {6});
  check(vector_with(1, 2, 1), "reach outside its 2 stored elements");
  check(vector_with(0, 2, 2), "reach outside");
  check(vector_with(1, 2, -1), "must not be negative");
  check(vector_with(-1, 1, 1), "wrong arguments");
  check(vector_with(0, INT32_MAX, 0), "repeats 1 stored elements");
}

TEST_SUITE_END();

}  // namespace tenon::test
