// The two programs that users copy, run as a user runs them.

#include "digits.h"
#include "programs.h"

namespace tenon::test {
namespace {

const std::string kMnist = "'" TENON_MNIST_SHORT_PROGRAM "' ";
const std::string kMoe = "'" TENON_MOE_SHORT_PROGRAM "' ";

}  // namespace

TEST_SUITE_BEGIN("examples");

TEST_CASE("the short mnist program learns and saves its weights") {
  const TempFolder folder;
  write_digit_files(folder.path());
  const Outcome outcome = run(folder, kMnist + ".");
  REQUIRE_MESSAGE(outcome.status == 0, outcome.errors);
  CHECK(number_after("epoch 3/3  loss", outcome) < number_after("epoch 1/3  loss", outcome));
  CHECK(number_after("test accuracy", outcome) > 95);
  CHECK(load(folder / "mnist.safetensors").at("9.bias").numel() == 10);
}

TEST_CASE("the short moe program learns a repeated line and saves its weights") {
  const TempFolder folder;
  std::string text;
  while (text.size() < 2000) text += "a tenon fits its mortise\r\n\xff";
  write_file(folder / "text", text);
  const Outcome outcome = run(folder, kMoe + "text 100");
  REQUIRE_MESSAGE(outcome.status == 0, outcome.errors);
  CHECK(number_after("validation loss", outcome) < 0.3);
  CHECK(outcome.output.starts_with("step 100/100  loss "));
  CHECK(load(folder / "moe.safetensors").contains("blocks.1.moe.experts.gate_up_proj"));
}

TEST_CASE("the short programs end on bad input with a message that names the cause") {
  const TempFolder folder;
  write_file(folder / "short", std::string(329, 'a'));
  check_refusal(run(folder, kMnist), "usage: ");
  check_refusal(run(folder, kMnist + "absent"), "absent is not a folder");
  check_refusal(run(folder, kMoe), "usage: ");
  check_refusal(run(folder, kMoe + "absent"), "cannot open absent");
  check_refusal(run(folder, kMoe + "."), "Is a directory");
  check_refusal(run(folder, kMoe + "short"), "short must have at least 330 bytes");
  check_refusal(run(folder, kMoe + "short 0"), "STEPS must be a positive integer, got '0'");
  check_refusal(run(folder, kMoe + "short 1e3"), "STEPS must be a positive integer, got '1e3'");
}

TEST_SUITE_END();

}  // namespace tenon::test
