// The lm program, on a tiny model.

#include <csignal>

#include "fixtures.h"
#include "programs.h"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

const std::string kProgram = "'" TENON_LM_PROGRAM "' --model model --dtype float32 ";
const std::string kChats =
    R"({"messages": [{"role": "user", "content": "What fits?"}, {"role": "assistant", "content": "A tenon"}]}
{"prompt": "Where?", "completion": "its mortise", "source": 7}
)";

struct Workshop : TempFolder {
  Workshop() {
    fs::copy(lm_fixture("models/granitemoe"), *this / "model");
    for (const std::string name : {"tokenizer.json", "tokenizer_config.json"})
      fs::copy(lm_fixture("tokenizers/granite/" + name), *this / ("model/" + name));
    std::string lines;
    for (int i = 0; i < 10; ++i) lines += kChats;
    write_file(*this / "chats.jsonl", lines);
  }

  Outcome lm(const std::string& flags) const { return run(*this, kProgram + flags); }
  double perplexity_of(const std::string& bytes, const std::string& name) const {
    write_file(*this / name, bytes);
    return number_after("perplexity", lm("--perplexity " + name));
  }
};

}  // namespace

TEST_SUITE_BEGIN("lm");

TEST_CASE("lm fine-tunes, and its adapter and merged model give the answers that it learnt") {
  const Workshop workshop;
  const Outcome tuned = workshop.lm(
      "--data chats.jsonl --quantize int8 --targets all-linear,lm_head --lr 0.01 --steps 120 --save "
      "adapter --merge merged");
  CHECK(number_after("loss before", tuned) > 4);
  CHECK(number_after("loss after", tuned) < 0.2);
  CHECK(tuned.output.find("layer  1  least") != std::string::npos);
  CHECK(workshop.lm("--quantize int8 --adapter adapter --prompt 'What fits?'").output == "A tenon\n");
  CHECK(workshop.lm("--model merged --prompt 'Where?'").output == "its mortise\n");
  write_file(workshop / "typed", "Where?\r\n\nWhat fits?\n");
  const Outcome chat = workshop.lm("--model merged --tokens 9 <typed");
  CHECK(chat.output.starts_with("its mortise\n"));
  CHECK(std::ranges::count(chat.errors, '[') == 2);
}

TEST_CASE("lm's step does not depend on how its examples fall into passes") {
  const Workshop workshop;
  const auto adapter_after = [&](const std::string& flags) {
    REQUIRE(workshop.lm("--data chats.jsonl --steps 3 --save adapter " + flags).status == 0);
    return load(workshop / "adapter/adapter_model.safetensors")
        .at("base_model.model.model.layers.0.self_attn.v_proj.lora_B.weight");
  };
  const Tensor whole = adapter_after("--batch-size 4");
  CHECK_CLOSE(adapter_after("--batch-size 1 --accumulate 4") * 1000, whole * 1000, 1e-3);
  CHECK_SAME(adapter_after("--batch-size 4 --recompute --threads 3"), whole);
}

TEST_CASE("lm ends with the same files after Ctrl-C and a kill") {
  const Workshop workshop;
  const auto command = [](const std::string& name) {
    return kProgram + detail::message(
                          "--data chats.jsonl --lora-dropout 0.1 --targets q_proj,experts --steps 100 "
                          "--checkpoint {}.run --plot {}.svg --save {}",
                          {name, name, name});
  };
  REQUIRE(run(workshop, command("whole")).status == 0);
  CHECK(run_until(workshop, command("broken"), "step 1/", SIGINT).status == 128 + SIGINT);
  run_until(workshop, command("broken"), "resuming", SIGKILL);
  CHECK(number_after("resuming from step", run(workshop, command("broken"))) >= 1);
  for (const std::string file : {".run", ".svg", "/adapter_model.safetensors"})
    CHECK(read_file(workshop / ("broken" + file)) == read_file(workshop / ("whole" + file)));
  check_refusal(run(workshop, command("whole") + " --quantize int4"), "--quantize was");
}

TEST_CASE("lm reads files as people save them") {
  const Workshop workshop;
  for (const auto& [name, clean] : std::map<std::string, std::string>{
           {"data.jsonl", kChats}, {"data.txt", "A tenon\nfits its\nmortise.\n"}}) {
    std::string windows;
    std::string wide = "\xFF\xFE";
    for (const char c : clean) {
      windows += c == '\n' ? "\r\n" : std::string(1, c);
      wide += {c, '\0'};
    }
    const double expected = workshop.perplexity_of(clean, name);
    CHECK(workshop.perplexity_of("\xEF\xBB\xBF" + windows, name) == expected);
    CHECK(workshop.perplexity_of(wide, name) == expected);
  }
  CHECK(workshop.perplexity_of("\n" + kChats + " \n", "unnamed") ==
        workshop.perplexity_of(kChats, "data.jsonl"));
}

TEST_CASE("lm names a bad line, and other mistakes, before it trains") {
  const Workshop workshop;
  const auto with_line = [&](const std::string& line) {
    write_file(workshop / "bad.jsonl", kChats + "\n" + line + "\n");
    return workshop.lm("--data bad.jsonl --save adapter");
  };
  check_refusal(with_line(R"({"prompt": "a", )"), "bad.jsonl, line 4: the JSON is malformed");
  check_refusal(with_line(R"({"prompt": "a"})"), "line 4: 'completion' is missing");
  check_refusal(with_line(R"({"prompt": "a", "completion": "b", "tools": [1]})"),
                "line 4: the object has 'tools'");
  check_refusal(with_line(R"({"question": "a"})"), "line 4: the object needs 'messages'");
  check_refusal(with_line(R"({"messages": [{"role": "user", "content": "a"}]})"),
                "line 4: there is no answer");
  check_refusal(with_line(R"({"messages": [{"role": "bot", "content": "a"}]})"),
                "line 4: message 1 has the role 'bot'");
  check_refusal(with_line("{\"text\": \"caf\xE9\"}"), "line 4: this is not UTF-8");
  check_refusal(with_line(R"({"text": ")" + std::string(200, 'x') + "\"}"),
                "line 4: the example has 201 tokens");
  CHECK(!fs::exists(workshop / "adapter"));
  check_refusal(workshop.lm("--data chats.jsonl --targets c_attn"), "'c_attn' matches nothing");
  check_refusal(workshop.lm("--data chats.jsonl --merge model/"), "holds the original model");
  check_refusal(workshop.lm("--steps 5"), "needs --data");
  check_refusal(workshop.lm("--prompt " + std::string(200, 'x')), "only 128 positions");
}

TEST_SUITE_END();

TEST_CASE("lm on two ranks follows one process, with its experts copied or spread" *
          doctest::test_suite("lm_ranks")) {
  const Workshop workshop;
  const std::string flags =
      "--data chats.jsonl --steps 3 --batch-size 3 --accumulate 2 --targets v_proj,experts --save adapter "
      "--merge merged ";
  const auto check_files = [&](const StateDict& expected, const std::string& file) {
    const StateDict saved = load(workshop / file);
    // Adam magnifies the rounding of a gradient near 0. This is a twentieth of one step.
    for (const auto& [name, values] : expected) CHECK_CLOSE(saved.at(name), values, 1e-5);
    fs::remove(workshop / file);
  };
  REQUIRE(workshop.lm(flags).status == 0);
  const StateDict adapter = load(workshop / "adapter/adapter_model.safetensors");
  const StateDict merged = load(workshop / "merged/model.safetensors");
  for (const std::string way : {"--shard-optimizer", "--expert-parallel --recompute"}) {
    const Outcome outcome = run(
        workshop, detail::message("'{}/scripts/launch' 2 {}{}{}", {TENON_SOURCE_DIR, kProgram, flags, way}));
    REQUIRE_MESSAGE(outcome.status == 0, outcome.errors);
    check_files(adapter, "adapter/adapter_model.safetensors");
    check_files(merged, "merged/model.safetensors");
  }
}

}  // namespace tenon::test
