// Writes a tiny data set in MNIST's format to the current folder. The row of a bright bar gives the class.

#include <fstream>
#include <string>

int main() {
  constexpr char kCount = 120;
  constexpr char kSide = 28;
  constexpr size_t kWidth = kSide;
  std::string images = {0, 0, 8, 3, 0, 0, 0, kCount, 0, 0, 0, kSide, 0, 0, 0, kSide};
  std::string labels = {0, 0, 8, 1, 0, 0, 0, kCount};
  for (size_t i = 0; i < kCount; ++i) {
    const size_t label = i % 10;
    labels += static_cast<char>(label);
    images +=
        std::string(kWidth * kWidth, '\0').replace((4 + 2 * label) * kWidth, 2 * kWidth, 2 * kWidth, '\xff');
  }
  for (const std::string split : {"train", "t10k"}) {
    std::ofstream(split + "-images-idx3-ubyte", std::ios::binary) << images;
    std::ofstream(split + "-labels-idx1-ubyte", std::ios::binary) << labels;
  }
}
