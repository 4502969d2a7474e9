#pragma once

#include <tenon/lm.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "checks.h"

namespace tenon::test {

using nlohmann::json;

/// make_lm_fixtures.py can write a larger set elsewhere.
inline std::string lm_fixture(const std::string& name) {
  const char* other = std::getenv("TENON_LM_FIXTURES");
  return (other ? other : fixture_path("lm")) + "/" + name;
}

inline lm::CausalLM tiny_model(const std::string& type, nn::Quantization quantize = nn::Quantization::None) {
  return lm::CausalLM::from_pretrained(lm_fixture("models/" + type),
                                       {.dtype = kFloat32, .quantize = quantize});
}

inline StateDict expected_of(const std::string& type) {
  return load(lm_fixture("models/" + type + "/expected.safetensors"));
}

inline std::vector<int64_t> list_of(const Tensor& ids) {
  const Tensor dense = ids.contiguous();
  return {dense.data_ptr<int64_t>(), dense.data_ptr<int64_t>() + dense.numel()};
}

/// A copy of a fixture's folder, whose JSON files a test may change.
struct ChangedFolder : TempFolder {
  explicit ChangedFolder(const std::string& name) { std::filesystem::copy(lm_fixture(name), path()); }

  /// A null in `patch` removes its key.
  const std::string& with(const std::string& file, const json& patch) const {
    json changed = json::parse(read_file(*this / file));
    changed.merge_patch(patch);
    write_file(*this / file, changed.dump());
    return path();
  }
};

}  // namespace tenon::test
