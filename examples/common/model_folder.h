// A model's folder as Hugging Face publishes it: model.safetensors, config.json, and perhaps more.
#pragma once

#include <tenon/state_dict.h>

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

/// The bytes of a file.
std::string read_file(const std::string& path);

/// Calls `read` with the JSON in a file, and adds the file's name to whatever either of them throws.
void read_json(const std::string& path, const std::function<void(const nlohmann::json&)>& read);

/// A whole number from 1 to `most`.
int64_t size_in(const nlohmann::json& config, const char* key, int64_t most);

/// Makes the folder `target`, with the weights and the other `files`. A target that ends in .safetensors gets
/// the weights alone.
void save_model(const tenon::StateDict& weights, const std::map<std::string, std::string>& files,
                const std::string& target);
