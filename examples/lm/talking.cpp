// The model's text goes to standard output, and everything else to standard error.

#include "talking.h"

#include <fmt/format.h>
#include <tenon/lm.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "program.h"

namespace {

namespace lm = tenon::lm;
using Clock = std::chrono::steady_clock;

double seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

class Conversation {
 public:
  Conversation(const lm::CausalLM& model, const lm::Tokenizer& tokenizer, const Flags& flags)
      : model_(model), tokenizer_(tokenizer), flags_(flags), is_chat_(uses_chat(tokenizer, flags)) {
    if (flags.system) history_.push_back({"system", *flags.system});
    if (is_chat_) {
      const lm::Example exchange =
          tokenizer.chat_example({{"user", ""}, {"assistant", ""}}, {.format = flags.chat_format});
      end_of_turn_ = *std::ranges::find_if(exchange.labels.rbegin(), exchange.labels.rend(),
                                           [](int64_t label) { return label != lm::kIgnoredLabel; });
    }
  }

  void reply_to(const std::string& text) {
    const std::vector<int64_t> prompt = prompt_for(text);
    const int64_t room = model_.config.max_position_embeddings - std::ssize(prompt);
    TENON_CHECK(room > 0, "the prompt has {} tokens, but the model has only {} positions", prompt.size(),
                model_.config.max_position_embeddings);
    if (!is_chat_) std::cout << text;
    const std::vector<int64_t> answer =
        stream_answer(prompt, std::min(room, *flags_.generation.max_new_tokens));
    if (is_chat_) history_.push_back({"assistant", tokenizer_.decode(answer, {.skip_special_tokens = true})});
    if (!flags_.dump.empty()) {
      const tenon::Tensor tokens = tenon::tensor(prompt, tenon::kInt64);
      tenon::save({{"prompt", tokens},
                   {"generated", tenon::tensor(answer, tenon::kInt64)},
                   {"logits", model_(tokens.unsqueeze(0))[0]}},
                  flags_.dump);
    }
  }

 private:
  std::vector<int64_t> prompt_for(const std::string& text) {
    if (is_chat_) {
      history_.push_back({"user", text});
      return tokenizer_.apply_chat_template(history_,
                                            {.add_generation_prompt = true, .format = flags_.chat_format});
    }
    std::vector<int64_t> tokens = tokenizer_.encode(text);
    if (tokens.empty() && tokenizer_.bos_token_id()) tokens.push_back(*tokenizer_.bos_token_id());
    return tokens;
  }

  std::vector<int64_t> stream_answer(const std::vector<int64_t>& prompt, int64_t most_tokens) {
    lm::TextStream stream(tokenizer_, {.skip_special_tokens = true},
                          is_chat_ ? tenon::IntArrayRef() : prompt);
    const Clock::time_point start = Clock::now();
    std::optional<Clock::time_point> first_token;
    lm::GenerationOptions options = flags_.generation;
    options.max_new_tokens = most_tokens;
    options.prompt_cache = &cache_;
    options.on_token = [&](int64_t token) {
      if (!first_token) first_token = Clock::now();
      std::cout << stream.push(token) << std::flush;
      // A fine-tuned base model ends its turn with a token that its generation_config.json does not name.
      return token != end_of_turn_;
    };
    std::vector<int64_t> answer = lm::generate(model_, prompt, options);
    std::cout << stream.finish() << '\n' << std::flush;
    if (first_token && world().rank() == 0) {
      fmt::print(
          stderr, "[a prompt of {} tokens in {:.2f} s, then {} tokens at {:.1f} tokens/s{}]\n", prompt.size(),
          seconds(*first_token - start), answer.size(),
          static_cast<double>(answer.size() - 1) / seconds(Clock::now() - *first_token),
          std::ssize(answer) == most_tokens ? ", which is the most that --tokens or the model allows" : "");
    }
    return answer;
  }

  const lm::CausalLM& model_;
  const lm::Tokenizer& tokenizer_;
  const Flags& flags_;
  bool is_chat_;
  std::optional<int64_t> end_of_turn_;
  std::vector<lm::Message> history_;
  lm::PromptCache cache_;
};

}  // namespace

void talk(const lm::CausalLM& model, const lm::Tokenizer& tokenizer, const Flags& flags) {
  const tenon::NoGradGuard no_grad;
  Conversation conversation(model, tokenizer, flags);
  if (flags.prompt) return conversation.reply_to(*flags.prompt);
  const bool is_typed = isatty(STDIN_FILENO) != 0;
  if (is_typed) std::cerr << "Type a message and press Enter. Ctrl-D ends the chat.\n";
  for (std::string line; std::cerr << (is_typed ? "> " : ""), std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty()) conversation.reply_to(line);
  }
}
