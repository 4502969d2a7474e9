// Loading, generating and LoRA with a tiny language model, on the GPU and on the CPU.

#include <tenon/lm.h>

#include "checks.h"

namespace tenon::test {

TEST_SUITE_BEGIN("cuda_language_model");

TEST_CASE("a language model generates, trains and merges on the GPU as on the CPU") {
  for (const auto& [type, bits] :
       {std::pair{"qwen2", nn::Quantization::None}, {"granitemoe", nn::Quantization::Int4}}) {
    const std::string folder = fixture_path("lm/models/") + type;
    const Tensor tokens = load(folder + "/expected.safetensors").at("tokens");
    const auto results_on = [&, bits = bits](Device device) {
      auto model =
          lm::CausalLM::from_pretrained(folder, {.dtype = kFloat32, .device = device, .quantize = bits});
      // An input at the boundary of two codes could round either way.
      model.for_each<nn::QuantizedWeight>(
          [](const std::string& /*name*/, nn::QuantizedWeight& weight) { weight.round_inputs = false; });
      std::vector<Tensor> results = {
          tensor(lm::generate(model, {5, 9, 7}, {.max_new_tokens = 3, .min_new_tokens = 3}))};
      manual_seed(0);
      nn::add_lora(model, {.r = 2, .target_modules = {"q_proj", "down_proj"}});
      optim::SGD optimizer(model.parameters(), {.lr = 0.01});
      results.push_back(model.loss(tokens, tokens));
      results.back().backward();
      optimizer.step();
      nn::merge_lora(model);
      results.push_back(model(tokens));
      CHECK(results.back().device().type() == device.type());
      return results;
    };
    const std::vector<Tensor> expected = results_on(kCPU);
    const std::vector<Tensor> results = results_on(kCUDA);
    for (size_t i = 0; i < expected.size(); ++i) CHECK_CLOSE(results[i].cpu(), expected[i], 1e-4);
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
