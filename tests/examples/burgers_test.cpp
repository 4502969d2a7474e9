#include "programs.h"

namespace tenon::test {

TEST_SUITE_BEGIN("examples");

TEST_CASE("burgers lowers the equation's error, and draws the solution") {
  const TempFolder folder;
  const Outcome outcome = run(folder, "'" TENON_BURGERS_PROGRAM "' u.svg 8");
  REQUIRE_MESSAGE(outcome.status == 0, outcome.errors);
  const double last_loss = std::stod(outcome.output.substr(outcome.output.rfind("loss ") + 5));
  CHECK(last_loss < 0.8 * std::stod(outcome.output.substr(5)));
  CHECK(read_file(folder / "u.svg").find(">exact<") != std::string::npos);
  CHECK(run(folder, "'" TENON_BURGERS_PROGRAM "' missing/u.svg").errors.starts_with("error: cannot write"));
}

TEST_SUITE_END();

}  // namespace tenon::test
