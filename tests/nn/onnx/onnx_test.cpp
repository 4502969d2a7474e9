// What can be checked without a runtime. tests/onnx/check_onnx.py compares the values.

#include <algorithm>
#include <cmath>
#include <protozero/pbf_reader.hpp>

#include "checks.h"

namespace tenon::test {
namespace {

using Strings = std::vector<std::string>;

// The contents of each field on that path of field numbers, with integers as text.
Strings fields_at(const std::string& message, ArrayRef<uint32_t> path) {
  if (path.empty()) return {message};
  Strings found;
  for (protozero::pbf_reader reader(message); reader.next(path[0]);) {
    const bool is_integer = reader.wire_type() == protozero::pbf_wire_type::varint;
    const std::string field = is_integer ? std::to_string(reader.get_int64()) : reader.get_string();
    for (std::string& inner : fields_at(field, path.slice(1))) found.push_back(std::move(inner));
  }
  return found;
}

struct SavedModel {
  explicit SavedModel(const std::string& path) : graph(fields_at(read_file(path), {7}).at(0)) {}

  Strings operators() const { return fields_at(graph, {1, 4}); }
  int64_t count(const std::string& type) const { return std::ranges::count(operators(), type); }
  Strings input_names() const { return fields_at(graph, {11, 1}); }
  Strings output_names() const { return fields_at(graph, {12, 1}); }
  Strings input_shape(size_t i) const { return shape_of(fields_at(graph, {11}).at(i)); }
  Strings output_shape(size_t i) const { return shape_of(fields_at(graph, {12}).at(i)); }
  std::string initializer(const std::string& name) const {
    for (const std::string& tensor : fields_at(graph, {5})) {
      if (fields_at(tensor, {8}).at(0) == name) return tensor;
    }
    return "";
  }

  static Strings shape_of(const std::string& port) {
    Strings sizes;
    for (const std::string& dim : fields_at(port, {2, 1, 2, 1}))
      sizes.push_back(fields_at(dim, {1}).empty() ? fields_at(dim, {2}).at(0) : fields_at(dim, {1}).at(0));
    return sizes;
  }

  std::string graph;
};

std::string bytes_of(const Tensor& tensor) {
  const Tensor dense = tensor.detach().contiguous();
  return {static_cast<const char*>(dense.data_ptr()),
          static_cast<size_t>(dense.numel() * dense.element_size())};
}

nn::Sequential make_network() {
  return {nn::Conv2d(2, 3, 3), nn::BatchNorm2d(3), nn::ReLU(),        nn::MaxPool2d(2),
          nn::Flatten(),       nn::Dropout(0.5),   nn::Linear(3, 100)};
}

// Exports with a dynamic batch size, from an example of shape [2,3].
SavedModel exported(const std::function<Tensor(const Tensor&)>& function, int64_t batch = 2) {
  const TempFolder folder;
  onnx::save(function, {ones({batch, 3})}, folder / "model.onnx", {.dynamic_batch = true});
  return SavedModel(folder / "model.onnx");
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("an exported network has ONNX's own layers, the state's names and a dynamic batch") {
  const TempFolder folder;
  nn::Sequential model = make_network();
  model.to(MemoryFormat::ChannelsLast);
  model.eval();
  onnx::save(model, {randn({1, 2, 4, 4})}, folder / "model.onnx", {.dynamic_batch = true});
  const SavedModel file(folder / "model.onnx");
  CHECK(file.operators() ==
        Strings{"Conv", "BatchNormalization", "Relu", "MaxPool", "Reshape", "Gemm", "Identity"});
  CHECK(file.input_shape(0) == Strings{"batch", "2", "4", "4"});
  CHECK(file.output_shape(0) == Strings{"batch", "100"});
  for (const auto& [name, tensor] : model.state_dict()) {
    if (tensor.is_floating_point())
      CHECK(fields_at(file.initializer(name), {9}) == Strings{bytes_of(tensor)});
  }

  onnx::save(model, {randn({5, 2, 4, 4})}, folder / "model.onnx");
  CHECK(SavedModel(folder / "model.onnx").output_shape(0) == Strings{"5", "100"});
}

TEST_CASE("export takes several inputs, nested outputs and any batch dimension") {
  const TempFolder folder;
  const std::string path = folder / "model.onnx";
  const nn::LSTM lstm(3, 4, {.bidirectional = true});
  onnx::save(lstm, {randn({6, 2, 3})}, path, {.dynamic_batch = true, .batch_dims = {1}});
  CHECK(SavedModel(path).count("LSTM") == 2);
  CHECK(SavedModel(path).output_names() == Strings{"output_0", "output_1", "output_2"});
  CHECK(SavedModel(path).output_shape(2) == Strings{"2", "batch", "4"});

  const auto pair = [](const Tensor& x, const Tensor& table) {
    return std::tuple(x.mm(table).flatten(), x.sum());
  };
  const std::vector<Tensor> examples = {ones({2, 3}), ones({3, 3})};
  onnx::save(pair, examples, path,
             {.dynamic_batch = true, .input_names = {"x", "table"}, .output_names = {"y", "sum"}});
  const SavedModel file(path);
  CHECK(file.input_names() == Strings{"x", "table"});
  CHECK(file.input_shape(1) == Strings{"3", "3"});
  CHECK(file.output_shape(0) == Strings{"y_size_0"});
  CHECK(fields_at(file.graph, {12, 2, 1, 2}).at(1).empty());

  CHECK_ERROR(onnx::save(pair, examples, path, {.output_names = {"y"}}), "output_names has 1 entries");
  CHECK_ERROR(onnx::save(pair, examples, path, {.output_names = {"y", "input_0"}}), "'input_0'", "twice");
  CHECK_ERROR(onnx::save(pair, examples, path, {.dynamic_batch = true, .batch_dims = {0, 0}}),
              "one batch size");
  CHECK_ERROR(onnx::save(pair, examples, path, {.dynamic_batch = true, .batch_dims = {2, 0}}),
              "no batch dimension 2");
  CHECK_ERROR(onnx::save(pair, {examples[0], Tensor()}, path), "a tensor with values");
  CHECK_ERROR(onnx::save(pair, std::vector{examples[0]}, path), "cannot be called with 1 tensors");
}

TEST_CASE("an exported Mixture of Experts does not depend on the example's routing") {
  const TempFolder folder;
  const auto check = [&](auto& layer, int64_t products) {
    const auto bytes_for = [&](const Tensor& example) {
      onnx::save(layer, {example}, folder / "model.onnx", {.dynamic_batch = true});
      return read_file(folder / "model.onnx");
    };
    CHECK(bytes_for(zeros({3, 4})) == bytes_for(randn({3, 4})));
    CHECK(SavedModel(folder / "model.onnx").count("Gemm") == products);
  };
  nn::MoE stacked(4, 2, 3);
  check(stacked, 1 + 2 * 3);
  std::vector<nn::Linear> experts;
  while (experts.size() < 3) experts.emplace_back(4, 2);
  nn::MoEWith listed(nn::TopKRouter(4, 3, {}), nn::ExpertList(std::move(experts)), 3);
  check(listed, 1 + 3);
  const auto counts_rows = [](const Tensor& x) {
    const auto routing = moe::Routing::from_indices(x.argmax(1), 3);
    return moe::permute(x, routing).slice(0, 0, routing.host_offsets()[1]);
  };
  CHECK_ERROR(exported(counts_rows), "how many rows each expert");
  const auto returns_rows = [](const Tensor& x) { return moe::permute(x, moe::Routing::from_map(x > 1)); };
  CHECK_ERROR(exported(returns_rows), "how many rows each expert");
}

TEST_CASE("export refuses a model whose steps depend on values") {
  CHECK_ERROR(exported([](const Tensor& x) { return x.sum().item<float>() > 0 ? x : -x; }),
              "reads the values");
  CHECK_ERROR(exported([](const Tensor& x) { return x.index({x > 0}); }), "depends on the values");
  CHECK_ERROR(exported([](const Tensor& x) { return x.view(kInt32) + 1; }), "not an operator");
  const auto writes_through_pointer = [](const Tensor& x) {
    const Tensor offset = zeros({3});
    auto* values = offset.data_ptr<float>();
    const Tensor y = x + offset;
    values[1] = 2;
    return y + offset;
  };
  CHECK_ERROR(exported(writes_through_pointer), "written through a pointer");
  const Tensor weight = ones({3});
  CHECK(exported([&](const Tensor& x) { return x * weight.sum().item<float>(); }).count("Mul") == 1);
}

TEST_CASE("export refuses a model that a dynamic batch size would make wrong") {
  CHECK_ERROR(exported([](const Tensor& x) { return x.view({2, 3}); }), "fails at batch size 3");
  CHECK_ERROR(exported([](const Tensor& x) { return x.size(0) == 1 ? x.exp() : x.sin(); }),
              "other steps at batch size 1");
  CHECK_ERROR(exported([](const Tensor& x) { return x * (x.size(0) == 1 ? 2 : 3); }, 1),
              "other steps at batch size 1");
  CHECK_ERROR(exported([](const Tensor& x) { return x.size(0) > 100 ? x.exp() : x.sin(); }),
              "other steps at batch size 257");
  CHECK_ERROR(exported([](const Tensor& x) { return stack(x.unbind(0)); }), "other steps");
  CHECK_ERROR(exported([](const Tensor& x) { return x.slice(0, 0, x.size(0) * 2 / 3); }),
              "no simple formula");
  CHECK(exported([](const Tensor& x) { return x.slice(0, 0, x.size(0) / 2); }).count("Mod") == 1);
  CHECK_ERROR(exported([](const Tensor& x) { return x / std::min<int64_t>(x.size(0), 64); }),
              "64 at batch size 257");
  CHECK_ERROR(exported([](const Tensor& x) { return x * std::log(x.size(0) + 1); }), "no simple formula");
  CHECK(exported([](const Tensor& x) { return x / x.size(0); }).count("Shape") == 1);
}

TEST_CASE("a refused export changes neither the model, nor a generator, nor the older file") {
  const TempFolder folder;
  const std::string path = folder / "model.onnx";
  write_file(path, "older");
  nn::Sequential model = make_network();
  const Tensor x = randn({2, 2, 4, 4});
  const StateDict state = model.state_dict().clone();
  const Tensor position = get_rng_state();
  CHECK_ERROR(onnx::save(model, {x}, path), "batch norm", "eval()");
  CHECK_ERROR(onnx::save(nn::Dropout(0.5), {x}, path), "random numbers", "eval()");
  const Generator own(1);
  CHECK_ERROR(onnx::save([&](const Tensor& y) { return y + rand({1}, own); }, {x}, path), "random numbers");
  CHECK_SAME(own.get_state(), Generator(1).get_state());
  CHECK_SAME(get_rng_state(), position);
  for (const auto& [name, tensor] : model.state_dict()) CHECK_SAME(tensor, state[name]);
  CHECK(model.is_training());

  Tensor total = zeros({1});
  CHECK_ERROR(onnx::save([&](const Tensor& y) { return total = total + y; }, {x}, path), "keeps state");
  int calls = 0;
  CHECK_ERROR(onnx::save([&](const Tensor& y) { return y + ++calls; }, {x}, path), "keeps state");
  CHECK(read_file(path) == "older");

  const Tensor before = x.clone();
  onnx::save([](const Tensor& y) { return y.zero_(); }, {x}, path);
  CHECK_SAME(x, before);
}

TEST_CASE("external data is not overwritten while an older model needs it") {
  const TempFolder folder;
  const std::string path = folder / "model.onnx";
  const auto save_and_check = [&](const std::string& data, int files) {
    const nn::Linear model(20, 300);
    onnx::save(model, {ones({1, 20})}, path, {.external_data = true});
    for (const auto& [name, tensor] : model.state_dict()) {
      const Strings place = fields_at(SavedModel(path).initializer(name), {13, 2});
      REQUIRE(place.size() == 3);
      CHECK(place[0] == data);
      CHECK(read_file(folder / data).substr(std::stoul(place[1]), std::stoul(place[2])) == bytes_of(tensor));
    }
    CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == files);
  };
  save_and_check("model.onnx.data", 2);
  save_and_check("model.onnx.1.data", 2);
  save_and_check("model.onnx.data", 2);
  std::filesystem::rename(path, folder / "kept.onnx");
  save_and_check("model.onnx.1.data", 4);
}

TEST_SUITE_END();

}  // namespace tenon::test
