#include "text.h"

#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <stdexcept>

namespace fs = std::filesystem;

namespace {

// Sorted, so that a run repeats.
std::set<fs::path> source_files() {
  std::set<fs::path> files;
  for (const char* layer : {"core", "autograd", "ops", "nn"}) {
    const fs::path folder = fs::path(TENON_SOURCE_DIR) / layer;
    if (!fs::is_directory(folder)) throw std::runtime_error(folder.string() + " is gone; give --data FILE");
    for (const fs::path& file : fs::recursive_directory_iterator(folder)) {
      if (file.extension() == ".h" || file.extension() == ".cpp") files.insert(file);
    }
  }
  return files;
}

}  // namespace

std::string read_text(const std::string& path) {
  std::string text;
  for (const fs::path& file : path.empty() ? source_files() : std::set<fs::path>{path}) {
    std::ifstream in(file, std::ios::binary);
    if (!in) throw std::runtime_error("cannot read " + file.string());
    text.append(std::istreambuf_iterator<char>(in), {});
  }
  return text;
}

std::string printable(std::string bytes) {
  for (char& byte : bytes) {
    if ((byte < ' ' || byte > '~') && byte != '\n' && byte != '\t') byte = '?';
  }
  return bytes;
}
