// Replays the cases that `add` in fixtures/make_modules_fixture.py records.
#pragma once

#include "checks.h"
#include "core/src/tensor/layout.h"

namespace tenon::test {

using Shape = std::vector<int64_t>;

inline Tensor wave(IntArrayRef sizes) { return (arange(detail::checked_numel(sizes)) + 1).sin().view(sizes); }

inline Tensor joined(std::vector<Tensor> tensors) {
  for (Tensor& tensor : tensors) tensor = tensor.flatten();
  return cat(tensors);
}

// Calls `f(tensor, its part of numbers)` for each.
inline void for_each_part(const std::vector<Tensor>& tensors, const Tensor& numbers,
                          const std::function<void(const Tensor&, const Tensor&)>& f) {
  std::vector<int64_t> lengths;
  lengths.reserve(tensors.size());
  for (const Tensor& tensor : tensors) lengths.push_back(tensor.numel());
  const std::vector<Tensor> parts = numbers.split_with_sizes(lengths);
  for (size_t i = 0; i < parts.size(); ++i) {
    CAPTURE(i);
    f(tensors[i], parts[i].view(tensors[i].sizes()));
  }
}

class ModuleReplay {
 public:
  /// Without `prints_alike`, the recorded text holds only the keys of the state dict.
  constexpr explicit ModuleReplay(const char* file, bool prints_alike = true)
      : file_(file), prints_alike_(prints_alike) {}

  template <class M, class F>
  void operator()(const std::string& name, M module, const Shape& shape, const F& call) const {
    run(name, module, shape, [&](const Tensor& x) { return call(module, x); });
  }
  template <class M>
  void operator()(const std::string& name, M module, const Shape& shape) const {
    run(name, module, shape, std::ref(module));
  }

 private:
  using Call = std::function<Tensor(const Tensor&)>;

  void run(const std::string& name, nn::Module& module, const Shape& shape, const Call& call) const {
    const StateDict recorded = load(fixture_path(file_));
    CAPTURE(name);
    const Tensor x = empty(shape, requires_grad());
    std::vector<Tensor> tensors = {x.detach()};
    std::string text = prints_alike_ ? to_string(module) : "";
    for (const auto& [key, tensor] : module.state_dict()) {
      text += " " + key;
      tensors.push_back(tensor);
    }
    const Tensor bytes = recorded.at(name + "/text");
    CHECK(text == std::string(bytes.data_ptr<uint8_t>(), bytes.data_ptr<uint8_t>() + bytes.numel()));
    for_each_part(tensors, recorded.at(name + "/before"),
                  [](const Tensor& t, const Tensor& part) { t.copy_(part); });

    std::vector<Tensor> trained = module.parameters();
    trained.push_back(x);
    optim::SGD optimizer(trained, {.lr = 0.05});
    for (int step = 0; step < 3; ++step) {
      optimizer.zero_grad();
      const Tensor y = call(x);
      ((y * wave(y.sizes())).sum() + y.square().mean()).backward();
      optimizer.step();
    }
    module.eval();
    tensors.push_back(call(x));
    for_each_part(tensors, recorded.at(name + "/after"),
                  [](const Tensor& t, const Tensor& part) { CHECK_CLOSE(t, part, 5e-6); });
  }

  const char* file_;
  bool prints_alike_;
};

}  // namespace tenon::test
