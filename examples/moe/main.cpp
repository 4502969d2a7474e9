// Trains a small Mixture of Experts transformer to predict the next byte of a text file.

#include <tenon/tenon.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>

namespace nn = tenon::nn;
using tenon::Tensor;

constexpr int64_t kWidth = 64, kHeads = 4, kContext = 32, kBatchSize = 16;

struct Block : nn::Module {
  nn::LayerNorm norm1{kWidth}, norm2{kWidth};
  nn::Linear qkv{kWidth, 3 * kWidth}, out{kWidth, kWidth};
  nn::MoE moe{kWidth, /*expert_width*/ 96, /*num_experts*/ 8, {.top_k = 2}};
  TENON_FIELDS(norm1, norm2, qkv, out, moe)

  Tensor operator()(const Tensor& x) const {  // [batch, length, width]
    const Tensor heads = qkv(norm1(x)).view({x.size(0), x.size(1), 3, kHeads, -1}).permute({2, 0, 3, 1, 4});
    const Tensor mixed =
        tenon::scaled_dot_product_attention(heads[0], heads[1], heads[2], {}, 0, /*is_causal*/ true);
    const Tensor attended = x + out(mixed.transpose(1, 2).reshape(x.sizes()));
    return attended + moe(norm2(attended));
  }
};

struct LanguageModel : nn::Module {
  nn::Embedding token{256, kWidth}, position{kContext, kWidth};
  std::vector<Block> blocks = std::vector<Block>(2);
  nn::LayerNorm norm{kWidth};
  nn::Linear head{kWidth, 256};
  TENON_FIELDS(token, position, blocks, norm, head)

  // Each byte of the windows [batch, context + 1] is predicted from the bytes before it.
  Tensor loss(const Tensor& windows) const {
    const Tensor bytes = windows.to(tenon::kInt64);
    Tensor x = token(bytes.slice(1, 0, -1)) + position.weight;
    for (const Block& block : blocks) x = block(x);
    return tenon::cross_entropy(head(norm(x)).flatten(0, 1), bytes.slice(1, 1).flatten());
  }
};

int main(int argc, char** argv) try {
  TENON_CHECK(argc == 2 || argc == 3, "usage: {} TEXT_FILE [STEPS]", argv[0]);
  const std::string steps_text = argc == 3 ? argv[2] : "2000";
  char* end = nullptr;
  const int64_t steps = std::strtoll(steps_text.c_str(), &end, 10);
  TENON_CHECK(steps > 0 && *end == '\0', "STEPS must be a positive integer, got '{}'", steps_text);
  std::ifstream file(argv[1], std::ios::binary);
  TENON_CHECK(file, "cannot open {}", argv[1]);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  const int64_t held_out = std::ssize(bytes) / 10;
  TENON_CHECK(held_out > kContext, "{} must have at least {} bytes", argv[1], 10 * (kContext + 1));
  const Tensor text = tenon::from_blob(bytes.data(), {std::ssize(bytes)}, tenon::kUInt8);
  const Tensor windows = text.slice(0, 0, -held_out).unfold(0, kContext + 1, 1);

  tenon::manual_seed(0);
  LanguageModel model;
  tenon::optim::AdamW optimizer(model.parameters(), {.lr = 5e-3});
  tenon::optim::CosineAnnealingLR schedule(optimizer, steps);
  auto progress = tenon::ProgressBar::of_steps(steps, kBatchSize * kContext, "tokens");
  for (int64_t step = 1; step <= steps; ++step) {
    optimizer.zero_grad();
    const Tensor loss = model.loss(windows.index_select(0, tenon::randint(windows.size(0), {kBatchSize})));
    // The balance losses keep each router from sending all tokens to a few experts.
    Tensor total = loss;
    for (const Block& block : model.blocks) total = total + 0.01 * block.moe.aux_loss();
    total.backward();
    optimizer.step();
    schedule.step();
    progress.advance(kBatchSize * kContext, loss.item<double>());
    if (step % 200 == 0 || step == steps) progress.report();
  }
  tenon::save(model.state_dict(), "moe.safetensors");

  const tenon::NoGradGuard no_grad;
  model.eval();
  const Tensor validation = text.slice(0, -held_out).unfold(0, kContext + 1, kContext);
  Tensor sum = tenon::zeros({}, tenon::kFloat64);
  for (const Tensor& batch : validation.split(kBatchSize)) sum += model.loss(batch) * batch.size(0);
  std::cout << "validation loss " << (sum / validation.size(0)).item<double>() << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
