// The MNIST program and the script that downloads its data, run as a user runs them.

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "digits.h"
#include "programs.h"

namespace tenon::test {
namespace {

Outcome run_mnist(const TempFolder& folder, const std::string& flags) {
  return run(folder, "TENON_DATA= '" TENON_MNIST_PROGRAM "' " + flags);
}

// Serves the files of a folder over HTTP, on a free port of the loopback interface.
class Mirror {
 public:
  explicit Mirror(std::string folder) : folder_(std::move(folder)) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    REQUIRE((bind(listener_, generic, size) == 0 && listen(listener_, 4) == 0 &&
             getsockname(listener_, generic, &size) == 0));
    url_ = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    server_ = std::thread([this] { serve(); });
  }
  Mirror(const Mirror&) = delete;
  Mirror& operator=(const Mirror&) = delete;
  ~Mirror() {
    shutdown(listener_, SHUT_RDWR);
    server_.join();
    close(listener_);
  }

  const std::string& url() const { return url_; }

 private:
  void serve() const {
    for (int client = 0; (client = accept(listener_, nullptr, nullptr)) >= 0; close(client)) {
      std::string request(4096, '\0');
      if (recv(client, request.data(), request.size(), 0) <= 0) continue;
      const std::string path = folder_ + request.substr(4, request.find(' ', 4) - 4);
      const std::string reply = std::filesystem::is_regular_file(path)
                                    ? "HTTP/1.0 200 OK\r\n\r\n" + read_file(path)
                                    : "HTTP/1.0 404 Not Found\r\n\r\n";
      send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
    }
  }

  std::string folder_;
  std::string url_;
  int listener_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::thread server_;
};

}  // namespace

TEST_SUITE_BEGIN("examples");

TEST_CASE("mnist learns, prints a line an epoch, and saves the same file at any thread count") {
  const TempFolder folder;
  write_digit_files(folder.path());
  for (const std::string model : {"cnn", "mlp"}) {
    const std::string flags = "--data . --epochs 2 --batch-size 16 --lr 0.01 --save weights --model " + model;
    const Outcome outcome = run_mnist(folder, flags + " --threads 1");
    INFO(outcome.output, outcome.errors);
    REQUIRE(outcome.status == 0);
    CHECK(std::ranges::count(outcome.output, '\n') == 4);
    CHECK(outcome.output.find('\r') == std::string::npos);
    CHECK(outcome.output.ends_with("\ntest accuracy 100.00%\n"));
    CHECK(load(folder / "weights").contains(model == "cnn" ? "12.bias" : "5.bias"));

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
  check("--data . --profile absent/trace.json", "--profile: cannot write");
  check("--data . --colour", "--colour");
  std::filesystem::resize_file(folder / "t10k-images-idx3-ubyte.gz", 1000);
  check("--data .", "t10k-images-idx3-ubyte.gz: its gzip data is cut short");
}

TEST_CASE("the download script verifies what it fetches, and fetches it once") {
  const TempFolder served;
  const TempFolder home;
  write_gzipped(served / "greeting.gz", "hello\n");
  write_file(home / "sums", "b1946ac92492d2347c6235b4d2611184  greeting\n");
  const auto fetch = [&](const std::string& url) {
    return run(home, "no_proxy=127.0.0.1 '" TENON_SOURCE_DIR "/scripts/download' " + url + " sums cache");
  };
  std::string url;
  {
    const Mirror mirror(served.path());
    url = mirror.url();
    CHECK(fetch(url + "/elsewhere").status == 2);
    REQUIRE(fetch(url + "/").status == 0);
    CHECK(read_file(home / "cache/greeting.gz") == read_file(served / "greeting.gz"));

    write_gzipped(served / "greeting.gz", "goodbye\n");
    CHECK(fetch(url).status == 0);
    std::filesystem::resize_file(home / "cache/greeting.gz", 5);
    const Outcome tampered = fetch(url);
    CHECK(tampered.status == 1);
    CHECK(tampered.errors.find("checksum") != std::string::npos);
  }
  CHECK(fetch(url).status == 2);
  CHECK(std::filesystem::is_empty(home / "cache"));
}

TEST_CASE("the download script fetches a model's files by their paths") {
  const TempFolder served;
  const TempFolder home;
  const Mirror mirror(served.path());
  write_file(home / "sums",
             "5891b5b522d5df086d0ff0b110fbd9d21bb4fc7163af34d08286a2e846f6be03  local  remote\n");
  for (const std::string text : {"goodbye\n", "hello\n"}) {
    write_file(served / "remote", text);
    const Outcome outcome = run(
        home, "no_proxy=127.0.0.1 '" TENON_SOURCE_DIR "/scripts/download' " + mirror.url() + " sums cache");
    CHECK(outcome.status == (text == "hello\n" ? 0 : 1));
  }
  CHECK(read_file(home / "cache/local") == "hello\n");
}

TEST_SUITE_END();

}  // namespace tenon::test
