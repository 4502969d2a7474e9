// The `overhead` workload. Both Tenon and LibTorch compile this text, each under the name `library`.

Step overhead(const std::string& device) {
  return [x = library::ones({4}, library::Device(device)).requires_grad_(),
          w = library::full({4}, 0.5, library::Device(device)).requires_grad_()] {
    library::Tensor y = x;
    for (int i = 0; i < 500; ++i) y = y * w + x;
    library::autograd::grad({y.sum()}, {x, w});
  };
}
