// Prints the milliseconds that a step of `overhead` takes in LibTorch. pytorch_twin.py builds and runs it.

#include <torch/autograd.h>
#include <torch/types.h>
#include <torch/utils.h>

#include <iostream>

#include "workloads.h"

namespace library = torch;
#include "overhead.inc"

int main(int /*argc*/, char** argv) {
  torch::set_num_threads(std::stoi(argv[2]));
  const Step step = overhead("cpu");
  median_ms(step, 0);
  std::cout << median_ms(step, std::stod(argv[1])) << '\n';
}
