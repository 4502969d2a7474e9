#include "checks.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "core/src/cpu/simd.h"

namespace tenon::test {

std::string missing_error(const std::function<void()>& body, const std::vector<std::string>& parts) {
  try {
    body();
  } catch (const Error& error) {
    for (const std::string& part : parts) {
      if (std::string(error.what()).find(part) == std::string::npos) {
        return detail::message("'{}' is not in: {}", {part, error.what()});
      }
    }
    return {};
  }
  return "nothing was thrown";
}

void on_each_simd_target(const std::function<void()>& body) {
  const std::vector<std::string> targets = cpu::simd_targets();
  REQUIRE(!targets.empty());
  for (const std::string& target : targets) {
    CAPTURE(target);
    cpu::use_simd_target(target);
    body();
  }
  cpu::use_simd_target(targets.front());
}

void check_against_float64(const std::function<Tensor(const std::vector<Tensor>&)>& f,
                           const std::vector<Tensor>& inputs) {
  Tensor weights;  // drawn once, since each target rounds normal numbers in its own way
  const auto results_in = [&](Dtype dtype) {
    std::vector<Tensor> leaves;
    leaves.reserve(inputs.size());
    for (const Tensor& input : inputs) leaves.push_back(input.to(dtype).detach().requires_grad_());
    const Tensor output = f(leaves);
    if (!weights.defined()) weights = randn(output.sizes(), Generator(3));
    std::vector<Tensor> results = autograd::grad({output}, leaves, {weights.to(dtype)});
    results.push_back(output);
    return results;
  };
  const std::vector<Tensor> exact = by_references([&] { return results_in(kFloat64); });
  on_each_simd_target([&] {
    for (const auto& [dtype, tolerance] : {std::pair(kFloat32, 5e-6), std::pair(kFloat64, 1e-12)}) {
      const std::vector<Tensor> fast = results_in(dtype);
      for (size_t i = 0; i < fast.size(); ++i) CHECK_CLOSE(fast[i], exact[i], tolerance);
    }
  });
}

TempFolder::TempFolder() : path_(std::filesystem::temp_directory_path() / "tenon-test-XXXXXX") {
  REQUIRE(mkdtemp(path_.data()) != nullptr);
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

StateDict entries_under(const StateDict& fixture, const std::string& prefix) {
  StateDict found;
  for (const auto& [name, tensor] : fixture) {
    if (name.starts_with(prefix + "/")) found[name.substr(prefix.size() + 1)] = tensor;
  }
  REQUIRE_MESSAGE(!found.empty(), prefix);
  return found;
}

StateDict through_file(const StateDict& state) {
  const TempFolder folder;
  save(state, folder / "state.safetensors");
  return load(folder / "state.safetensors");
}

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  REQUIRE_MESSAGE(file.is_open(), path);
  return (std::ostringstream() << file.rdbuf()).str();
}

void write_file(const std::string& path, const std::string& bytes) {
  REQUIRE((std::ofstream(path, std::ios::binary) << bytes).good());
}

}  // namespace tenon::test
