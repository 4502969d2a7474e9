// The GPT-2 program, on a tiny model that transformers made.

#include "programs.h"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

struct Workshop : TempFolder {
  StateDict expected = load(fixture_path("tiny-gpt2/expected.safetensors"));

  Workshop() {
    fs::copy(fixture_path("tiny-gpt2"), *this / "model");
    write_file(*this / "prompt", load_metadata(fixture_path("tiny-gpt2/expected.safetensors")).at("prompt"));
    std::string text;
    while (text.size() < 4000) text += "a tenon fits its mortise\r\n";
    write_file(*this / "text", text);
  }

  Outcome gpt2(const std::string& flags) const {
    return run(*this,
               "'" TENON_GPT2_PROGRAM "' --model model --tokens 20 --prompt \"$(cat prompt)\" " + flags);
  }

  void check_as_transformers() const {
    const Outcome outcome = gpt2("--dump dump");
    REQUIRE_MESSAGE(outcome.status == 0, outcome.errors);
    const StateDict dump = load(*this / "dump");
    CHECK_SAME(dump.at("prompt"), expected.at("prompt"));
    CHECK_SAME(dump.at("generated"), expected.at("generated"));
    CHECK_CLOSE(dump.at("logits").slice(0, -8), expected.at("logits"), 1e-4);
  }
};

}  // namespace

TEST_SUITE_BEGIN("examples");

TEST_CASE("gpt2 gives the tokens, logits and greedy text of transformers, from each published layout") {
  const Workshop workshop;
  workshop.check_as_transformers();

  StateDict bare = {{"h.0.attn.bias", ones({1, 1, 4, 4})}};
  for (const auto& [name, values] : load(workshop / "model")) bare[name.substr(name.find('.') + 1)] = values;
  save(bare, workshop / "model/model.safetensors");
  fs::remove(workshop / "model/tokenizer.json");
  workshop.check_as_transformers();
}

TEST_CASE("gpt2 takes the letters and digits of Unicode 15 and 16 for what they are") {
  const Workshop workshop;
  // After a symbol, the apostrophe would join that symbol and not the s.
  const auto last_token = [&](const std::string& character) {
    write_file(workshop / "prompt", character + "'s");
    REQUIRE(workshop.gpt2("--dump dump").status == 0);
    return load(workshop / "dump").at("prompt")[-1].item<int64_t>();
  };
  const int64_t possessive = last_token("a");
  CHECK(last_token("\U00031350") == possessive);
  CHECK(last_token("\U00010D40") == possessive);
  CHECK(last_token("\U0001FA9A") != possessive);
}

TEST_CASE("gpt2 fine-tunes, and saves a folder that it loads again") {
  const Workshop workshop;
  const Outcome tuned = workshop.gpt2("--data text --context 16 --steps 120 --lr 0.03 --save tuned");
  CHECK(number_after("loss before", tuned) > 5);
  CHECK(number_after("loss after", tuned) < 0.5);
  const Outcome again = workshop.gpt2("--model tuned --prompt 'a tenon fits'");
  CHECK_MESSAGE(again.output.find("a tenon fits its mortise\r\na tenon") != std::string::npos, again.output);
  CHECK(load(workshop / "tuned").size() == load(workshop / "model").size());

  const auto sample = [&](const std::string& seed) {
    const std::string output = workshop.gpt2("--temperature 1 --seed " + seed).output;
    return output.substr(0, output.rfind("\ngenerated"));
  };
  CHECK(sample("1") == sample("1"));
  CHECK(sample("1") != sample("2"));
}

TEST_CASE("gpt2 names what is wrong with its input") {
  const Workshop workshop;
  check_refusal(workshop.gpt2("--tokens 90"), "96 positions");
  check_refusal(workshop.gpt2("--data prompt --context 16"), "too short");
  check_refusal(workshop.gpt2("--checkpoint run"), "needs --data");
  check_refusal(workshop.gpt2("--data text --context 16 --steps 1 --lr 1e30 --save ruined"), "a lower --lr");
  CHECK(!fs::exists(workshop / "ruined"));
  write_file(workshop / "text", "a<|endoftext|>caf\xE9 au lait");
  check_refusal(workshop.gpt2("--data text --context 16"), "text: it is not UTF-8 at byte 17");
  fs::remove(workshop / "model/model.safetensors.index.json");
  fs::copy(fixture_path("files/zip.pt"), workshop / "model/pytorch_model.bin");
  check_refusal(workshop.gpt2(""), "wte.weight");
  fs::remove(workshop / "model/tokenizer.json");
  write_file(workshop / "model/merges.txt", "#version: 0.2\r\nno such\r\n");
  check_refusal(workshop.gpt2(""), "merges.txt: the vocabulary has no token");
  write_file(workshop / "model/config.json", R"({"model_type": "llama"})");
  check_refusal(workshop.gpt2(""), "config.json: 'model_type' must be \"gpt2\"");
}

TEST_SUITE_END();

}  // namespace tenon::test
