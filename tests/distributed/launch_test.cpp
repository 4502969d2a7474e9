// The examples under mpirun, and what happens when a rank fails.

#include <algorithm>
#include <csignal>

#include "digits.h"
#include "programs.h"

namespace tenon::test {
namespace {

std::string on_ranks(int ranks, const std::string& command) {
  return "'" TENON_SOURCE_DIR "/scripts/launch' " + std::to_string(ranks) + " " + command;
}

void check_close_files(const std::string& actual, const std::string& expected, double tolerance) {
  const StateDict weights = load(actual);
  for (const auto& [name, values] : load(expected)) {
    INFO(actual, ": ", name);
    CHECK_CLOSE(weights.at(name), values, tolerance);
  }
}

const std::string kMnist = "'" TENON_MNIST_PROGRAM "' --data . --model mlp --batch-size 8";
const std::string kMoe =
    "'" TENON_MOE_PROGRAM "' --data text --layers 2 --width 16 --expert-width 8 --context 8 --experts 12";

}  // namespace

TEST_SUITE_BEGIN("launches");

TEST_CASE("mnist on three ranks prints once, and follows one process") {
  const TempFolder folder;
  write_digit_files(folder.path());
  const Outcome alone = run(folder, kMnist + " --epochs 1 --save alone");
  const Outcome shared = run(folder, on_ranks(3, kMnist + " --epochs 1 --ranks 3 --save shared"));
  CHECK(number_after("loss", shared) == number_after("loss", alone));
  CHECK(std::ranges::count(shared.output, '\n') == 3);
  check_close_files(folder / "shared", folder / "alone", 1e-4);
  check_refusal(run(folder, kMnist + " --ranks 2"), "./run, mpirun or srun");
}

TEST_CASE("moe with its experts spread follows one process, and its checkpoint goes on with other ranks") {
  const TempFolder folder;
  write_file(folder / "text", read_file(fixture_path("tiny-gpt2/vocab.json")));
  const double expected = number_after("validation loss", run(folder, kMoe + " --steps 20 --save alone"));
  for (const char* flags : {" --expert-parallel", " --expert-parallel 2 --shard-optimizer"}) {
    const Outcome outcome = run(folder, on_ranks(4, kMoe + " --steps 20 --save shared" + flags));
    CHECK(std::abs(number_after("validation loss", outcome) - expected) < 2e-4);
    check_close_files(folder / "shared", folder / "alone", 1e-4);
  }
  REQUIRE(run(folder, on_ranks(3, kMoe + " --steps 10 --expert-parallel --shard-optimizer --checkpoint run"))
              .status == 0);
  CHECK(number_after("from step",
                     run(folder, on_ranks(2, kMoe + " --steps 15 --expert-parallel --checkpoint run"))) ==
        10);
  const Outcome last = run(folder, kMoe + " --steps 20 --checkpoint run");
  CHECK(number_after("from step", last) == 15);
  // Each longer run has another schedule, so one process must take the same three legs.
  Outcome alone{};
  for (const char* steps : {"10", "15", "20"})
    alone = run(folder, kMoe + " --checkpoint alone.run --steps " + steps);
  CHECK(std::abs(number_after("validation loss", last) - number_after("validation loss", alone)) < 2e-4);
}

TEST_CASE("a rank that fails or is killed ends the job, and the last checkpoint resumes") {
  const TempFolder folder;
  write_digit_files(folder.path());
  // Only rank 1 gets these flags.
  const auto with_odd_rank = [&](const std::string& flags) {
    return run(folder, "timeout 100 " + on_ranks(1, kMnist + " : -n 1 " + kMnist + flags));
  };
  check_refusal(with_odd_rank(" --data absent"), "error on rank 1: mnist: absent is not a folder");
  check_refusal(with_odd_rank(" --model cnn"), "the ranks disagree");
  check_refusal(with_odd_rank(" --epochs 1"), "the ranks disagree");

  write_file(folder / "text", std::string(1000, 'a'));
  const std::string spread = kMoe + " --expert-parallel";
  check_refusal(run(folder, "timeout 100 " + on_ranks(1, spread + " : -n 1 " + spread + " --layers 1")),
                "the ranks disagree");

  const Outcome interrupted =
      run_until(folder, on_ranks(2, kMnist + " --epochs 1000 --checkpoint paused"), "epoch 1/", SIGINT);
  CHECK(interrupted.status == 128 + SIGINT);
  CHECK(number_after("interrupted: step", interrupted) ==
        load(folder / "paused").at("step.value").item<double>());

  // Rank 1 is killed as soon as there is a checkpoint.
  write_file(folder / "fragile",
             "[ $OMPI_COMM_WORLD_RANK = 0 ] || (until [ -e run ]; do sleep 0.05; done; kill -9 $$) &\n"
             "exec \"$@\"\n");
  const std::string endless = kMnist + " --epochs 100000 --checkpoint run";
  CHECK(run(folder, "timeout 100 " + on_ranks(2, "sh fragile " + endless)).status == 128 + SIGKILL);
  const auto step = load(folder / "run").at("step.value").item<int>();
  const Outcome resumed = run(folder, on_ranks(2, endless + " --epochs " + std::to_string(step / 42 + 1)));
  CHECK(resumed.status == 0);
  CHECK(number_after("resuming from step", resumed) == step);
}

TEST_SUITE_END();

}  // namespace tenon::test
