// The language model's program, run as a user runs it.

#include <fmt/format.h>

#include "programs.h"

namespace tenon::test {
namespace {

Outcome run_moe(const TempFolder& folder, const std::string& flags) {
  std::string text;
  while (text.size() < 2000) text += "a tenon fits its mortise\r\n\xff";
  write_file(folder / "text", text);
  return run(folder, "'" TENON_MOE_PROGRAM
                     "' --layers 1 --width 16 --expert-width 8 --context 8 --sample 20 " +
                         flags);
}

double validation_loss(const Outcome& outcome) {
  REQUIRE_MESSAGE(outcome.status == 0, outcome.errors);
  const std::string last = outcome.output.substr(outcome.output.rfind('\n', outcome.output.size() - 2) + 1);
  REQUIRE(last.starts_with("validation loss "));
  return std::stod(last.substr(16));
}

}  // namespace

TEST_SUITE_BEGIN("examples");

TEST_CASE("moe learns a repeated line with dense blocks, with one expert a token, and with two") {
  const TempFolder folder;
  for (const std::string kind : {"--experts 0", "--experts 4 --top-k 1", "--experts 4"}) {
    const Outcome outcome = run_moe(folder, "--data text --steps 150 --lr 0.02 " + kind);
    CHECK(validation_loss(outcome) < 0.6);
    CHECK(outcome.output.find("step 150/150") != std::string::npos);
    CHECK((outcome.output.find("share") == std::string::npos) == (kind == "--experts 0"));
  }
}

TEST_CASE("moe learns in each 16-bit precision, and saves other float32 weights for each") {
  const TempFolder folder;
  for (const std::string precision : {"bfloat16", "float16"}) {
    const std::string flags =
        fmt::format("--data text --steps 150 --lr 0.02 --experts 4 --precision {0} --save {0}", precision);
    CHECK(validation_loss(run_moe(folder, flags)) < 0.6);
    CHECK(load(folder / precision).at("token.weight").dtype() == kFloat32);
  }
  CHECK(read_file(folder / "bfloat16") != read_file(folder / "float16"));
}

TEST_CASE("moe saves the same file at any thread count") {
  const TempFolder folder;
  for (const std::string threads : {"1", "3"}) {
    validation_loss(run_moe(
        folder, fmt::format("--data text --steps 3 --batch-size 200 --threads {0} --save {0}", threads)));
  }
  CHECK(read_file(folder / "1") == read_file(folder / "3"));
  CHECK(load(folder / "1").contains("blocks.0.moe.experts.gate_up_proj"));
}

TEST_CASE("moe reads Tenon's source when it is given no text") {
  const Outcome outcome = run_moe(TempFolder(), "--steps 1 --experts 0 --batch-size 500");
  CHECK(validation_loss(outcome) < 6);
  CHECK(outcome.output.find("Tenon's source") != std::string::npos);
}

TEST_CASE("moe names what is wrong with its flags") {
  const TempFolder folder;
  const std::pair<std::string, std::string> cases[] = {
      {"--data text --context 300", "too short"}, {"--data missing", "missing"},
      {"--data text --top-k 9", "top_k"},         {"--data text --heads 5", "--heads 5"},
      {"--data text --experts -1", "--experts"},  {"--data text --save no/folder", "cannot write"}};
  for (const auto& [flags, cause] : cases) check_refusal(run_moe(folder, flags), cause);
}

TEST_SUITE_END();

}  // namespace tenon::test
