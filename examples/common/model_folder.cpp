#include "model_folder.h"

#include <filesystem>
#include <fstream>
#include <iterator>

std::string read_file(const std::string& path) {
  std::ifstream in(path, std::ios::binary);
  TENON_CHECK(in && !std::filesystem::is_directory(path), "cannot read {}", path);
  return {std::istreambuf_iterator<char>(in), {}};
}

void read_json(const std::string& path, const std::function<void(const nlohmann::json&)>& read) {
  const std::string text = read_file(path);
  try {
    read(nlohmann::json::parse(text));
  } catch (const std::exception& error) {
    TENON_FAIL("{}: {}", path, error.what());
  }
}

int64_t size_in(const nlohmann::json& config, const char* key, int64_t most) {
  const nlohmann::json& size = config.at(key);
  TENON_CHECK(size.is_number_unsigned() && size >= 1 && size <= most,
              "'{}' must be a whole number from 1 to {}", key, most);
  return size;
}

void save_model(const tenon::StateDict& weights, const std::map<std::string, std::string>& files,
                const std::string& target) {
  if (target.ends_with(".safetensors")) return tenon::save(weights, target);
  const std::filesystem::path folder = target;
  std::filesystem::create_directory(folder);
  tenon::save(weights, folder / "model.safetensors");
  for (const auto& [name, bytes] : files) tenon::save_bytes(bytes, folder / name);
}
