// Tenon's side of `./run bench lm`; compare_lm.py describes the work. It prints one line of JSON.

#include <fmt/format.h>
#include <sys/resource.h>
#include <tenon/lm.h>

#include <chrono>
#include <fstream>
#include <sstream>

#include "gpu_workloads.h"

namespace {

namespace lm = tenon::lm;
namespace nn = tenon::nn;
using tenon::Tensor;

constexpr int64_t kPrompt = 256;
constexpr int64_t kGenerated = 32;

// A GPU's runs are short, and its first ones load libraries, so it gets more of them.
double best_rate(int64_t tokens, int runs, tenon::Device device, const Step& work) {
  double best = 0;
  for (int run = 0; run < (device == tenon::kCPU ? runs : 2 * runs); ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    if (device != tenon::kCPU) tenon::cuda::synchronize();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, static_cast<double>(tokens) / time.count());
  }
  return best;
}

double peak_mebibytes(tenon::Device device) {
  if (device != tenon::kCPU) return static_cast<double>(tenon::memory_stats(device).peak_bytes) / (1 << 20);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

// The bytes of all the weights, or of those that one token reads.
double weight_bytes(const lm::CausalLM& model, bool only_active) {
  double bytes = 0;
  for (const auto& [name, tensor] : model.state_dict()) {
    if (name.find("embed_tokens") != std::string::npos && (only_active || model.config.tie_word_embeddings))
      continue;
    const bool is_shared_out = only_active && name.find(".experts.") != std::string::npos;
    bytes += static_cast<double>(is_shared_out ? tensor.nbytes() / model.config.num_experts *
                                                     model.config.num_experts_per_tok
                                               : tensor.nbytes());
  }
  return bytes;
}

void time_inference(const lm::CausalLM& model, tenon::IntArrayRef tokens) {
  const double prompt = best_rate(kPrompt, 3, model.device(), [&] {
    lm::generate(model, tokens.slice(0, kPrompt), {.max_new_tokens = 1, .do_sample = false});
  });
  const double generation = best_rate(kGenerated, 3, model.device(), [&] {
    lm::generate(model, tokens.slice(0, 1),
                 {.max_new_tokens = kGenerated, .min_new_tokens = kGenerated, .do_sample = false});
  });
  const double peak = peak_mebibytes(model.device());
  const auto read_speed = model.device() == tenon::kCPU ? measure_read_gigabytes_per_second
                                                        : measure_gpu_copy_gigabytes_per_second;
  const double limit = read_speed(1) * 1e9 / weight_bytes(model, true);
  fmt::print(R"({{"prompt": {}, "generate": {}, "read_limit": {}, "weights_mib": {}, "peak_mib": {}}})"
             "\n",
             prompt, generation, limit, weight_bytes(model, false) / (1 << 20), peak);
}

void time_lora(lm::CausalLM& model, const std::vector<int64_t>& tokens, int64_t windows, bool all) {
  nn::LoraOptions lora{.r = 8, .lora_alpha = 16, .target_modules = {"q_proj", "k_proj", "v_proj", "o_proj"}};
  if (all) lora.target_modules.emplace_back("all-linear");
  nn::add_lora(model, lora);
  model.train();
  tenon::optim::AdamW optimizer(model.parameters(), {.lr = 1e-4});
  const Tensor batch =
      tenon::tensor(tokens).slice(0, 0, windows * kPrompt).view({windows, kPrompt}).to(model.device());
  const double rate = best_rate(batch.numel(), 2, model.device(), [&] {
    optimizer.zero_grad();
    model.loss(batch, batch).backward();
    optimizer.step();
  });
  fmt::print(R"({{"{}": {}, "peak_mib": {}}})"
             "\n",
             all ? "lora_all" : "lora_attention", rate, peak_mebibytes(model.device()));
}

}  // namespace

int main(int argc, char** argv) try {
  TENON_CHECK(argc == 7,
              "usage: tenon_bench_lm MODEL_FOLDER TEXT_FILE float32|bfloat16|int8|int4 "
              "inference|lora_attention|lora_all cpu|cuda WINDOWS");
  const std::string format = argv[3];
  const std::string task = argv[4];
  const int64_t windows = std::stoll(argv[6]);
  std::ostringstream text;
  text << std::ifstream(argv[2]).rdbuf();
  const std::vector<int64_t> tokens = lm::Tokenizer::from_pretrained(argv[1]).encode(text.str());
  TENON_CHECK(std::ssize(tokens) >= windows * kPrompt, "the text needs {} tokens, and has {}",
              windows * kPrompt, tokens.size());
  lm::PretrainedOptions options{.dtype = format == "float32" ? tenon::kFloat32 : tenon::kBFloat16,
                                .device = tenon::Device(argv[5])};
  if (format.starts_with("int"))
    options.quantize = format == "int8" ? nn::Quantization::Int8 : nn::Quantization::Int4;
  auto model = lm::CausalLM::from_pretrained(argv[1], options);
  task == "inference" ? time_inference(model, tokens) : time_lora(model, tokens, windows, task == "lora_all");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
