// The part of attention's backward that goes key by key.

#include "attention_backward.cuh"

namespace tenon::cuda {

void launch_key_gradients(const Attention& job) {
  in_instance(job, [&]<class Stored, int kWidth>() {
    const Grid grid = Scores<Stored, true>::grid_of(job);
    // The widest keys and values and both their gradients would not fit in a thread's registers.
    if constexpr (sizeof(Stored) == 2 && kWidth == Attention::kWidestHead) {
      launch(differentiate<Stored, kWidth, Gradients::Key>, grid, job);
      launch(differentiate<Stored, kWidth, Gradients::Value>, grid, job);
    } else {
      launch(differentiate<Stored, kWidth, Gradients::KeyAndValue>, grid, job);
    }
  });
}

}  // namespace tenon::cuda
