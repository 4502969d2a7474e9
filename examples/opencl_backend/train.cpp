// Trains the MNIST MLP for one epoch. Nothing but the first line of `train` knows what the device is.

#include <tenon/tenon.h>

#include <iomanip>

#include "opencl.h"

namespace nn = tenon::nn;
namespace data = tenon::data;

namespace {

void train(const std::string& folder) {
  const tenon::Device device = opencl::device();
  tenon::manual_seed(0);
  nn::Sequential model{nn::Flatten(),        nn::Linear(784, 256), nn::ReLU(),
                       nn::Linear(256, 128), nn::ReLU(),           nn::Linear(128, 10)};
  model.to(device);
  const data::LabelledImages training = data::mnist(folder, data::Split::Train);
  data::Loader loader({training.images, training.labels}, {.batch_size = 64, .shuffle = true});
  tenon::optim::Adam optimizer(model.parameters(), {.lr = 3e-3});
  tenon::optim::CosineAnnealingLR schedule(optimizer, loader.size());
  int64_t step = 0;
  for (const auto& batch : loader) {
    optimizer.zero_grad();
    const tenon::Tensor loss = tenon::cross_entropy(model(batch[0].to(device)), batch[1].to(device));
    loss.backward();
    optimizer.step();
    schedule.step();
    if (++step % 100 == 0)
      std::cout << "step " << step << '/' << loader.size() << "  loss " << loss.item<double>() << '\n';
  }

  const tenon::NoGradGuard no_grad;
  const data::LabelledImages test = data::mnist(folder, data::Split::Test);
  const tenon::Tensor correct = model(test.images.to(device)).argmax(1) == test.labels.to(device);
  std::cout << "test accuracy " << std::fixed << std::setprecision(2)
            << 100 * correct.to(tenon::kFloat32).mean().item<double>() << "%\n";
}

}  // namespace

int main(int argc, char** argv) try {
  TENON_CHECK(argc == 2, "usage: train_opencl FOLDER, with the four files of MNIST");
  std::cout << std::unitbuf;
  train(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
