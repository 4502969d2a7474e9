// The OpenCL back end, built as an outsider would build it: against an installed Tenon.

#include "digits.h"
#include "programs.h"

namespace tenon::test {

TEST_SUITE_BEGIN("opencl");

TEST_CASE("the OpenCL back end passes the generic test, and trains") {
  const TempFolder folder;
  const Outcome built = run(folder, "(" TENON_BUILD_OPENCL_EXAMPLE ")");
  REQUIRE_MESSAGE(built.status == 0, built.output, built.errors);
  const Outcome checked = run(folder, "build/check_opencl");
  CHECK_MESSAGE(checked.status == 0, checked.output, checked.errors);
  CHECK(number_after(" of", checked) == static_cast<double>(detail::builtin_samples().size()));
  // The three quantised operators need bfloat16, which this device lacks.
  CHECK(number_after("skipped is", checked) == 3);

  write_digit_files(folder.path());
  const data::LabelledImages digits = make_digits(2000);
  write_gzipped(folder / "train-images-idx3-ubyte.gz", idx_bytes(digits.images));
  write_gzipped(folder / "train-labels-idx1-ubyte.gz", idx_bytes(digits.labels));
  CHECK(number_after("test accuracy", run(folder, "build/train_opencl .")) == 100);
}

TEST_SUITE_END();

}  // namespace tenon::test
