// scripts/gpu-check and the build's choice of GPU architectures, with stand-ins for the programs that they
// call.

#include "programs.h"

namespace tenon::test {
namespace {

struct Machine {
  TempFolder folder;

  void add_program(const std::string& name, const std::string& script) const {
    const std::filesystem::path path = folder / name;
    std::filesystem::create_directories(path.parent_path());
    write_file(path, "#!/bin/sh\n" + script + "\n");
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  }

  Outcome run_here(const std::string& command) const {
    return run(folder,
               "PATH=\"$PWD/bin:$PATH\" TENON_BUILD_DIR=\"$PWD/build\" TENON_DATA= PYTHON=false " + command);
  }

  // The verdicts, without their times.
  std::string check(const std::string& arguments, int expected_status) const {
    CHECK(run_here("'" TENON_SOURCE_DIR "/scripts/gpu-check' " + arguments).status == expected_status);
    return run_here("sed 's/ (.*//' build/summary.txt").output;
  }
};

}  // namespace

TEST_SUITE_BEGIN("examples");

TEST_CASE("gpu-check stops after a failed build, and passes no stage that could not run") {
  const Machine machine;
  machine.add_program("bin/cmake", "exit 1");
  machine.add_program("build/tests/cuda/count_gpus", "echo 0");
  CHECK(machine.check("build moe", 1) == "build: FAILED\nmoe: SKIPPED, since the build did not pass\n");
  CHECK(machine.check("tests", 1) == "tests: SKIPPED\n");

  machine.add_program("build/tests/cuda/count_gpus", "echo 1");
  machine.add_program("bin/ctest", "echo '4 - gpu_cudnn (Skipped)'");
  CHECK(machine.check("tests mnist", 1) == "tests: FAILED\nmnist: SKIPPED\n");
  machine.add_program("bin/ctest", "echo '100% tests passed'");
  CHECK(machine.check("tests", 0) == "tests: passed\n");
}

TEST_CASE("gpu-check fails if one sanitizer does, even before the others end") {
  const Machine machine;
  machine.add_program("build/tests/cuda/count_gpus", "echo 1");
  machine.add_program("bin/compute-sanitizer", "[ $2 != initcheck ] && sleep 0.5");
  CHECK(machine.check("sanitize", 1) == "sanitize: FAILED\n");
  machine.add_program("bin/compute-sanitizer", "true");
  CHECK(machine.check("sanitize", 0) == "sanitize: passed\n");
}

TEST_CASE("gpu-check tells a time-out from a failure, and keeps what a stage printed") {
  const Machine machine;
  machine.add_program("build/tests/cuda/count_gpus", "echo 1");
  machine.add_program("build/examples/moe", "echo started; exec sleep 60");
  CHECK(machine.check("--seconds 3 moe tests", 1) ==
        "moe: TIMED OUT\ntests: SKIPPED, since no time was left\n");
  CHECK(read_file(machine.folder / "build/moe.log") == "started\n");
}

TEST_CASE("the build is for the machine's own GPUs, or for all if it has none that nvcc and Tenon know") {
  const Machine machine;
  machine.add_program("bin/nvcc", R"(printf 'sm_75\nsm_80\nsm_86\nsm_90\nsm_120\n')");
  write_file(machine.folder / "ask.cmake", "include(\"" TENON_SOURCE_DIR R"(/cmake/CudaArchitectures.cmake")
      tenon_default_architectures(found)
      message("${found}"))");
  const auto chosen_with = [&](const std::string& nvidia_smi) {
    machine.add_program("bin/nvidia-smi", nvidia_smi);
    return machine.run_here("cmake -DCMAKE_CUDA_COMPILER=nvcc -P ask.cmake").errors;
  };
  CHECK(chosen_with(R"(printf '8.6\n12.0\n8.6\n')") == "86-real;120-real\n");
  for (const char* unusable : {"echo 7.5", "echo 13.0", "echo 'No devices were found'; exit 6"})
    CHECK(chosen_with(unusable) == "80;90-real\n");
}

TEST_SUITE_END();

}  // namespace tenon::test
