// usage: onnx_cases FOLDER [RESNET_FOLDER]

#include <iostream>

#include "cases.h"
#include "samples.h"

namespace tenon::test {
namespace {

std::string folder;

// The examples with another size in the dimension that export takes for the batch, or none if there is no
// batch.
Tensors with_batch(Tensors examples, int64_t batch) {
  if (examples.empty() || examples[0].dim() == 0 || examples[0].size(0) == 0) return {};
  const int64_t old = examples[0].size(0);
  const Tensor rows = arange(batch).floor_divide(3) % old;
  for (Tensor& x : examples) x = x.dim() > 0 && x.size(0) == old ? x.index_select(0, rows) : x.clone();
  return examples;
}

// Makes each tensor of a sample an input, in float32.
void write_sample(const std::string& name, const Operator& op, const detail::Sample& sample) {
  const auto tensors_in = [](const Value& value) {
    if (value.isTensor()) return value.toTensor().defined() ? Tensors{value.toTensor()} : Tensors();
    return value.get_if<Tensors>() != nullptr ? value.toTensorVector() : Tensors();
  };
  const auto for_numpy = [](const Tensor& x) { return x.dtype() == kBFloat16 ? x.to(kFloat32) : x; };
  Tensors examples;
  std::vector<Dtype> dtypes;
  for (const Value& value : sample) {
    for (const Tensor& x : tensors_in(value)) {
      dtypes.push_back(x.dtype() == kFloat64 ? kFloat32 : x.dtype());
      examples.push_back(for_numpy(x.detach().to(dtypes.back())));
    }
  }
  // The other results of these two are for their backward passes.
  const bool only_first =
      op.name() == "tenon::max_pool2d" || op.name() == "tenon::scaled_dot_product_attention";
  const auto function = [&](Tensors inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = inputs[i].to(dtypes[i]);
    detail::Sample arguments = sample;
    auto next = inputs.begin();
    for (Value& value : arguments) {
      const int64_t count = std::ssize(tensors_in(value));
      if (count > 0) value = value.isTensor() ? Value(*next) : Value(Tensors(next, next + count));
      next += count;
    }
    Tensors results = op.call(arguments);
    if (only_first) results.resize(1);
    if (!op.traits().writes.empty()) results.insert(results.end(), inputs.begin(), inputs.end());
    std::erase_if(results, [](const Tensor& x) { return !x.defined(); });
    for (Tensor& result : results) result = for_numpy(result);
    return results;
  };
  write_case("sample." + name, function, {examples}, {});
  const Tensors larger = with_batch(examples, 22);
  // The statistics that a backward takes would not be those of the larger batch.
  if (larger.empty() || op.name().ends_with("_backward")) return;
  try {
    const NoGradGuard no_grad;
    function(with_batch(examples, 22));
  } catch (const Error&) {
    return;  // the sample's other arguments fix its first dimension
  }
  write_case("dynamic_sample." + name, function, {examples, larger}, {.dynamic_batch = true});
}

}  // namespace

void write_case(const std::string& name, const Function& function, const std::vector<Tensors>& runs,
                const onnx::SaveOptions& options) {
  const std::string stem = folder + "/" + name;
  try {
    onnx::save(function, runs[0], stem + ".onnx", options);
  } catch (const Error& error) {
    return save_bytes(error.what(), stem + ".refused");
  }
  const NoGradGuard no_grad;
  StateDict values;
  for (size_t run = 0; run < runs.size(); ++run) {
    Tensors inputs;
    for (const Tensor& input : runs[run]) {
      values[detail::message("{}/input/{}", {run, inputs.size()})] = input;
      inputs.push_back(input.clone(MemoryFormat::Contiguous));
    }
    const Tensors outputs = function(inputs);
    for (size_t i = 0; i < outputs.size(); ++i)
      values[detail::message("{}/output/{}", {run, i})] = outputs[i].clone();
  }
  save(values, stem + ".safetensors");
}

void write_dynamic_case(const std::string& name, const Function& function,
                        const std::function<Tensors(int64_t)>& inputs, onnx::SaveOptions options) {
  options.dynamic_batch = true;
  write_case(name, function, {inputs(2), inputs(1), inputs(5), inputs(22)}, options);
}

}  // namespace tenon::test

int main(int argc, char** argv) try {
  using namespace tenon;
  TENON_CHECK(argc == 2 || argc == 3, "usage: {} FOLDER [RESNET_FOLDER]", argv[0]);
  test::folder = argv[1];
  manual_seed(0);
  test::write_model_cases(argc == 3 ? argv[2] : "");
  test::write_function_cases();
  for (const auto& [name, entry] : detail::builtin_samples()) {
    const Operator& op = find_operator(name);
    for (size_t i = 0; i < entry.samples.size(); ++i)
      test::write_sample(detail::message("{}.{}", {op.record().label, i}), op, entry.samples[i]);
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
