// The part of attention's backward that goes key by key.

#include "attention_backward.cuh"

namespace tenon::cuda {

void launch_key_gradients(const Attention& job) {
  in_instance(job, [&]<class Stored, int kWidth, bool kPlain>() {
    // The widest keys and values and both their gradients would not fit in a thread's registers.
    if constexpr (sizeof(Stored) == 2 && kWidth == Attention::kWidestHead) {
      launch_gradients<Stored, kWidth, kPlain, Gradients::Key>(job);
      launch_gradients<Stored, kWidth, kPlain, Gradients::Value>(job);
    } else {
      launch_gradients<Stored, kWidth, kPlain, Gradients::KeyAndValue>(job);
    }
  });
}

}  // namespace tenon::cuda
