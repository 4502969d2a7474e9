#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <limits>

#include "checks.h"

namespace tenon::test {
namespace {

using Lines = std::vector<std::string>;
using Body = std::function<void(std::FILE*)>;

const std::string kErase = "\r\x1b[K";

Lines split(const std::string& text, const std::string& separator) {
  Lines lines;
  size_t start = 0;
  for (size_t end = 0; (end = text.find(separator, start)) != std::string::npos;
       start = end + separator.size()) {
    lines.push_back(text.substr(start, end - start));
  }
  lines.push_back(text.substr(start));
  return lines;
}

std::string written_to_file(const Body& body) {
  const TempFolder folder;
  std::FILE* file = std::fopen((folder / "log").c_str(), "w");
  REQUIRE(file != nullptr);
  body(file);
  // The file is read while it is still open, because each report must be flushed.
  std::string text = read_file(folder / "log");
  std::fclose(file);
  return text;
}

std::string written_to_terminal(uint16_t columns, const Body& body) {
  const int screen = posix_openpt(O_RDWR | O_NOCTTY);
  REQUIRE((screen >= 0 && grantpt(screen) == 0 && unlockpt(screen) == 0));
  const winsize size{24, columns, 0, 0};
  REQUIRE(ioctl(screen, TIOCSWINSZ, &size) == 0);
  std::FILE* terminal = fdopen(open(ptsname(screen), O_WRONLY | O_NOCTTY), "w");
  REQUIRE(terminal != nullptr);
  body(terminal);
  std::fclose(terminal);
  std::string text;
  for (char byte = 0; read(screen, &byte, 1) == 1;) text += byte;
  close(screen);
  return text;
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("ProgressBar writes one plain line a report to a file, with the loss weighted by batch size") {
  const std::string text = written_to_file([](std::FILE* file) {
    auto progress = ProgressBar::of_epochs(3, 4, "%s{}", file);
    progress.skip(4);
    progress.report();
    progress.advance(3, 1);
    progress.advance(0, NAN);
    progress.advance(1, 5);
    progress.report();
    progress.report();
    progress.advance(4, 0.25);
    progress.report();
  });
  const Lines lines = split(text, "\n");
  REQUIRE_MESSAGE(lines.size() == 3, text);
  CHECK(lines[0].starts_with("epoch 2/3  loss 2.0000  "));
  CHECK(lines[0].find(" %s{}/s  ") != std::string::npos);
  CHECK(lines[1].starts_with("epoch 3/3  loss 0.2500  "));
  CHECK(text.find('\r') == std::string::npos);
}

TEST_CASE("ProgressBar draws a bar on a terminal, and the report replaces it") {
  const std::string text = written_to_terminal(120, [](std::FILE* terminal) {
    auto progress = ProgressBar::of_steps(3, 8, "tokens", terminal);
    progress.advance(8, 0.5);
    progress.report();
  });
  const Lines shown = split(text, kErase);
  REQUIRE(shown.size() == 2);
  CHECK(shown[0].starts_with("step 1/3  [##########....................]  loss 0.5000  "));
  CHECK(shown[1].starts_with("step 1/3  loss 0.5000  "));
}

TEST_CASE("ProgressBar fits a narrow terminal, and erases a bar that was never reported") {
  const std::string text = written_to_terminal(
      20, [](std::FILE* terminal) { ProgressBar::of_steps(3, 8, "tokens", terminal).advance(8, 0.5); });
  CHECK(text == "step 1/3  []  loss " + kErase);
}

TEST_CASE("ProgressBar stays full when a run goes on for longer than it announced") {
  const std::string text = written_to_terminal(
      120, [](std::FILE* terminal) { ProgressBar::of_steps(1, 8, "tokens", terminal).advance(80, 0.5); });
  CHECK(text.starts_with("step 10/1  [" + std::string(30, '#') + "]"));
  CHECK(text.ends_with("0:00 left" + kErase));
}

TEST_CASE("ProgressBar refuses counts that make no sense") {
  CHECK_ERROR(ProgressBar::of_epochs(0, 5, "images"), "ProgressBar", "epochs", "0 and 5");
  CHECK_ERROR(ProgressBar::of_steps(5, 0, "tokens"), "ProgressBar", "steps", "5 and 0");
  CHECK_ERROR(ProgressBar::of_steps(5, 5, "tokens", nullptr), "ProgressBar", "null");
  auto progress = ProgressBar::of_steps(5, 5, "tokens");
  CHECK_ERROR(progress.advance(-1, 0), "ProgressBar", "negative", "-1");
  progress.skip(1);
  CHECK_ERROR(progress.skip(std::numeric_limits<int64_t>::max()), "ProgressBar", "overflows");
}

TEST_SUITE_END();

}  // namespace tenon::test
