// The MNIST program, run as a user runs it.

#include <algorithm>
#include <cstdlib>

#include "digits.h"
#include "programs.h"

namespace tenon::test {
namespace {

Outcome run_mnist(const TempFolder& folder, const std::string& flags) {
  return run(folder, "TENON_DATA= '" TENON_MNIST_PROGRAM "' " + flags);
}

}  // namespace

TEST_SUITE_BEGIN("examples");

TEST_CASE("mnist learns, prints a line an epoch, and saves the same file at any thread count") {
  const TempFolder folder;
  write_digit_files(folder.path());
  for (const std::string model : {"cnn", "mlp"}) {
    const std::string flags = "--data . --epochs 2 --batch-size 16 --lr 0.01 --save weights --model " + model;
    const Outcome outcome = run_mnist(folder, flags + " --threads 1 --export model.onnx");
    INFO(outcome.output, outcome.errors);
    REQUIRE(outcome.status == 0);
    CHECK(std::ranges::count(outcome.output, '\n') == 4);
    CHECK(outcome.output.find('\r') == std::string::npos);
    CHECK(outcome.output.ends_with("\ntest accuracy 100.00%\n"));
    CHECK(load(folder / "weights").contains(model == "cnn" ? "12.bias" : "5.bias"));
    CHECK(read_file(folder / "model.onnx").find(model == "cnn" ? "12.bias" : "5.bias") != std::string::npos);

    const std::string weights = read_file(folder / "weights");
    for (const char* more : {" --threads 2", " --threads 5", " --seed 1"}) {
      REQUIRE(run_mnist(folder, flags + more).status == 0);
      CHECK((read_file(folder / "weights") == weights) == (more != std::string(" --seed 1")));
    }
  }
}

TEST_CASE("mnist --profile prints a table before the accuracy, and writes a trace if given a file") {
  const TempFolder folder;
  write_digit_files(folder.path());
  for (const std::string file : {"", "trace.json"}) {
    const Outcome outcome = run_mnist(folder, "--data . --profile " + file + " --epochs 1 --model mlp");
    INFO(outcome.output, outcome.errors);
    REQUIRE(outcome.status == 0);
    CHECK(outcome.output.find("\nlinear (backward) ") != std::string::npos);
    CHECK(outcome.output.find("\ntest accuracy") == outcome.output.rfind('\n', outcome.output.size() - 2));
    CHECK(std::filesystem::exists(folder / "trace.json") == !file.empty());
  }
  CHECK(read_file(folder / "trace.json").find(R"("name":"linear")") != std::string::npos);
}

TEST_CASE("mnist ends on bad input with one clear line, before it trains") {
  const TempFolder folder;
  write_digit_files(folder.path());
  const auto check = [&](const std::string& flags, const std::string& cause) {
    const Outcome outcome = run_mnist(folder, flags);
    INFO(flags, ": ", outcome.errors);
    check_refusal(outcome, cause);
    CHECK(outcome.output.empty());
    CHECK(std::ranges::count(outcome.errors, '\n') == 1);
  };
  check("", "--data");
  check("--data absent", "absent is not a folder");
  check("--data . --model rnn", "--model");
  check("--data . --epochs 0", "--epochs");
  check("--data . --batch-size 1.5", "--batch-size");
  check("--data . --lr nan", "--lr");
  check("--data . --threads -2", "--threads");
  check("--data . --device cuda:99", "is not available");
  check("--data . --device meta", "meta");
  check("--data . --save absent/weights", "--save");
  check("--data . --export weights.safetensors", "must end in .onnx");
  check("--data . --profile absent/trace.json", "--profile: cannot write");
  check("--data . --colour", "--colour");
  std::filesystem::resize_file(folder / "t10k-images-idx3-ubyte.gz", 1000);
  check("--data .", "t10k-images-idx3-ubyte.gz: its gzip data is cut short");
}

TEST_SUITE_END();

}  // namespace tenon::test
