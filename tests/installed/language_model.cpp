// usage: language_model FIXTURES. It uses each of the libraries that tenon::lm depends on.

#include <tenon/lm.h>

namespace lm = tenon::lm;

int main(int argc, char** argv) try {
  const std::string fixtures = argc == 2 ? argv[1] : "";
  const auto tokenizer = lm::Tokenizer::from_pretrained(fixtures + "/tokenizers/qwen");
  const auto model = lm::CausalLM::from_pretrained(fixtures + "/models/granitemoe");
  return lm::generate(model, tokenizer.encode("A tenon"), {.max_new_tokens = 3, .min_new_tokens = 3})
                     .size() == 3
             ? 0
             : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
