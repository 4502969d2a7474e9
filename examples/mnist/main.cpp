// Trains a convolutional network on MNIST. The argument is the folder that holds the four data files.

#include <tenon/tenon.h>

#include <iostream>

namespace data = tenon::data;
namespace nn = tenon::nn;

int main(int argc, char** argv) try {
  TENON_CHECK(argc == 2, "usage: {} DATA_FOLDER", argv[0]);
  const data::LabelledImages train = data::mnist(argv[1], data::Split::Train);
  const data::LabelledImages test = data::mnist(argv[1], data::Split::Test);

  tenon::manual_seed(0);
  nn::Sequential model{nn::Conv2d(1, 32, 3, {.padding = 1}),
                       nn::ReLU(),
                       nn::MaxPool2d(2),
                       nn::Conv2d(32, 64, 3, {.padding = 1}),
                       nn::ReLU(),
                       nn::MaxPool2d(2),
                       nn::Flatten(),
                       nn::Linear(64 * 7 * 7, 128),
                       nn::ReLU(),
                       nn::Linear(128, 10)};

  const int epochs = 3;
  data::Loader loader({train.images, train.labels}, {.batch_size = 64, .shuffle = true});
  tenon::optim::Adam optimizer(model.parameters(), {.lr = 3e-3});
  tenon::optim::CosineAnnealingLR schedule(optimizer, epochs * loader.size());
  auto progress = tenon::ProgressBar::of_epochs(epochs, train.labels.size(0), "images");
  for (int epoch = 0; epoch < epochs; ++epoch) {
    for (const auto& batch : loader) {
      optimizer.zero_grad();
      const tenon::Tensor loss = tenon::cross_entropy(model(batch[0]), batch[1]);
      loss.backward();
      optimizer.step();
      schedule.step();
      progress.advance(batch[0].size(0), loss.item<double>());
    }
    progress.report();
  }
  tenon::save(model.state_dict(), "mnist.safetensors");

  const tenon::NoGradGuard no_grad;
  model.eval();
  double correct = 0;
  for (const auto& batch : data::Loader({test.images, test.labels}, {.batch_size = 100})) {
    correct += (model(batch[0]).argmax(1) == batch[1]).sum().item<double>();
  }
  std::cout << "test accuracy " << 100 * correct / static_cast<double>(test.labels.size(0)) << "%\n";
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
