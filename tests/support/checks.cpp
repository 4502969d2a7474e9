#include "checks.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "simd.h"

namespace tenon::test {

std::vector<double> values_of(const Tensor& tensor) {
  const Tensor values = tensor.detach().to(kCPU, kFloat64).contiguous();
  return {values.data_ptr<double>(), values.data_ptr<double>() + values.numel()};
}

std::string difference(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (!actual.defined()) return "the tensor is undefined";
  if (actual.sizes() != expected.sizes()) {
    return detail::message("shape {}, expected {}", {actual.sizes(), expected.sizes()});
  }
  const std::vector<double> got = values_of(actual);
  const std::vector<double> wanted = values_of(expected);
  double scale = 1;
  for (const double value : wanted) scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
  for (size_t i = 0; i < got.size(); ++i) {
    const bool same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    if (!same && !(std::abs(got[i] - wanted[i]) <= tolerance * scale)) {
      return detail::message("element {} of shape {} is {}, expected {}",
                             {i, actual.sizes(), got[i], wanted[i]});
    }
  }
  return {};
}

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

Tensor variable(IntArrayRef sizes) { return randn(sizes, dtype(kFloat64).requires_grad(true)); }
Tensor variable_of(const detail::TensorData& values) {
  return tensor(values, dtype(kFloat64).requires_grad(true));
}

Tensor with_gaps(const Tensor& tensor) {
  DimVector sizes = tensor.sizes();
  sizes.push_back(2);
  // A kernel that reads a gap spoils its result.
  return tensor.new_full(sizes, tensor.is_floating_point() ? NAN : 1).select(-1, 1).copy_(tensor.detach());
}

Tensor in_reverse_order(const Tensor& tensor) {
  DimVector reversed;
  for (int64_t d = tensor.dim(); d-- > 0;) reversed.push_back(d);
  return tensor.detach().permute(reversed).clone(MemoryFormat::Contiguous).permute(reversed).detach();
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

TempFolder::TempFolder() : path_(std::filesystem::temp_directory_path() / "tenon-test-XXXXXX") {
  REQUIRE(mkdtemp(path_.data()) != nullptr);
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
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
