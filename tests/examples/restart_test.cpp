// --checkpoint, --log and --plot. scripts/check_restarts.py kills full-sized runs at random moments.

#include <csignal>

#include "digits.h"
#include "programs.h"

namespace tenon::test {
namespace {

void check_restarts(const TempFolder& folder, const std::string& program, const std::string& cue) {
  const auto command = [&](const std::string& name) {
    return program + " --checkpoint " + name + ".run --save " + name + ".weights --plot " + name +
           ".svg --log " + name;
  };
  REQUIRE(run(folder, command("whole") + " --threads 1").status == 0);

  const Outcome interrupted = run_until(folder, command("broken"), cue, SIGINT);
  REQUIRE_MESSAGE(interrupted.status == 128 + SIGINT, interrupted.output);
  const double saved = number_after("interrupted: step", interrupted);
  const Outcome killed = run_until(folder, command("broken"), "resuming", SIGKILL);
  CHECK(number_after("resuming from step", killed) == saved);
  CHECK(number_after("resuming from step", run(folder, command("broken"))) >= saved);
  // A finished run only evaluates again.
  CHECK(run(folder, command("broken")).status == 0);
  for (const std::string file : {".run", ".weights", ".svg"}) {
    CHECK(read_file(folder / ("broken" + file)) == read_file(folder / ("whole" + file)));
  }
  CHECK(!std::filesystem::is_empty(folder / "broken"));
  check_refusal(run(folder, command("whole") + " --lr 0.5"), "--lr was '0.001', but is '0.5' here");
  check_refusal(run(folder, program + " --checkpoint same --save ./same"), "a file of its own");
}

}  // namespace

TEST_SUITE_BEGIN("examples");

TEST_CASE("mnist ends with the same files after Ctrl-C and a kill") {
  const TempFolder folder;
  write_digit_files(folder.path());
  const std::string mnist = "'" TENON_MNIST_PROGRAM "' --data . --model mlp --batch-size 4 --epochs 12";
  check_restarts(folder, mnist, "epoch 1/");
  check_refusal(run(folder, mnist + " --checkpoint whole.run --model cnn"),
                "--model was 'mlp', but is 'cnn' here");
  check_refusal(run(folder, mnist + " --checkpoint whole.run --epochs 1"), "this run has only");
  CHECK(run(folder, mnist + " --checkpoint whole.run --epochs 13").output.find("\nepoch 13/13") !=
        std::string::npos);
}

TEST_CASE("moe does too, and its plot escapes names") {
  const TempFolder folder;
  write_file(folder / "a<b>&\xFF\x01.txt", std::string(500, 'a') + std::string(500, 'b'));
  check_restarts(folder,
                 "'" TENON_MOE_PROGRAM
                 "' --data a*.txt --layers 1 --width 16 --expert-width 8 --context 8 --steps 1200",
                 "step 200/");
  const std::string plot = read_file(folder / "whole.svg");
  for (const char* text :
       {"a&#60;b&#62;&#38;\uFFFD .txt<", ">validation<", ">shares in layer 1<", ">expert 8<"}) {
    CHECK_MESSAGE(plot.find(text) != std::string::npos, text);
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
