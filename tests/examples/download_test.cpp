// scripts/download, against a server of the test's own.

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "digits.h"
#include "programs.h"

namespace tenon::test {
namespace {

constexpr size_t kAll = std::string::npos;

// How a server misbehaves.
struct Faults {
  /// The bytes after which it drops each of its first connections.
  std::vector<size_t> drops_after = {};
  /// Those first connections get this status instead, if there is one.
  std::string status = {};
  /// After so many connections, it no longer has any file.
  size_t vanishes_after = kAll;
  bool resumes = true;
};

// Serves the files of a folder over HTTP, on a free port of the loopback interface.
class Mirror {
 public:
  explicit Mirror(std::string folder, Faults faults = {})
      : folder_(std::move(folder)), faults_(std::move(faults)) {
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
  size_t sent_bytes() const { return sent_bytes_; }

 private:
  void serve() {
    for (int client = 0; (client = accept(listener_, nullptr, nullptr)) >= 0; close(client)) {
      std::string request(4096, '\0');
      if (recv(client, request.data(), request.size(), 0) <= 0) continue;
      const std::string reply = reply_to(request, connections_++);
      send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
    }
  }

  std::string reply_to(const std::string& request, size_t connection) {
    const auto head = [](const std::string& lines) { return "HTTP/1.0 " + lines + "\r\n\r\n"; };
    const std::string path = folder_ + request.substr(4, request.find(' ', 4) - 4);
    if (!std::filesystem::is_regular_file(path) || connection >= faults_.vanishes_after)
      return head("404 Not Found");
    const bool fails = connection < faults_.drops_after.size();
    if (fails && !faults_.status.empty()) return head(faults_.status);

    const std::string file = read_file(path);
    const size_t range = faults_.resumes ? request.find("bytes=") : std::string::npos;
    const size_t first = range == std::string::npos ? 0 : std::stoul(request.substr(range + 6));
    if (first >= file.size()) return head("416 Range Not Satisfiable");
    const std::string status = first == 0
                                   ? "200 OK"
                                   : detail::message("206 Partial Content\r\nContent-Range: bytes {}-{}/{}",
                                                     {first, file.size() - 1, file.size()});
    const std::string body = file.substr(first, fails ? faults_.drops_after[connection] : kAll);
    sent_bytes_ += body.size();
    return head(status + "\r\nContent-Length: " + std::to_string(file.size() - first)) + body;
  }

  std::string folder_;
  Faults faults_;
  size_t connections_ = 0;
  std::atomic<size_t> sent_bytes_ = 0;
  std::string url_;
  int listener_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::thread server_;
};

const std::string kHelloSum = "5891b5b522d5df086d0ff0b110fbd9d21bb4fc7163af34d08286a2e846f6be03";

// Fetches a file that holds "hello\n".
struct Hello {
  Hello() {
    write_file(served / "remote", "hello\n");
    write_file(home / "sums", kHelloSum + "  local  remote\n");
  }
  int fetch(const Mirror& mirror) const {
    return run(home,
               "no_proxy=127.0.0.1 '" TENON_SOURCE_DIR "/scripts/download' " + mirror.url() + " sums cache")
        .status;
  }
  /// Returns how many of the file's bytes the server had to send.
  size_t check_arrives(const Faults& faults) const {
    const Mirror mirror(served.path(), faults);
    CHECK(fetch(mirror) == 0);
    CHECK(read_file(home / "cache/local") == "hello\n");
    CHECK(!std::filesystem::exists(partial));
    std::filesystem::remove(home / "cache/local");
    return mirror.sent_bytes();
  }

  TempFolder served;
  TempFolder home;
  std::string partial = home / ("cache/" + kHelloSum + ".partial");
};

}  // namespace

TEST_SUITE_BEGIN("examples");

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
  const Hello hello;
  hello.check_arrives({});
  write_file(hello.served / "remote", "goodbye\n");
  CHECK(hello.fetch(Mirror(hello.served.path())) == 1);
  CHECK(std::filesystem::is_empty(hello.home / "cache"));
}

TEST_CASE("a language model is listed once, fetched with either kind of checksum, and then needs no hub") {
  const TempFolder served;
  const TempFolder home;
  std::filesystem::create_directories(served / "api/models/maker/tiny/tree");
  std::filesystem::create_directories(served / "maker/tiny/resolve/main");
  for (const std::string name : {"config.json", "model.safetensors"})
    write_file(served / ("maker/tiny/resolve/main/" + name), "hello\n");
  write_file(
      served / "api/models/maker/tiny/tree/main",
      R"([{"path": "config.json", "oid": "ce013625030ba8dba906f756967f9e9ca394464a"}, {"path": "../model.safetensors", "oid": "00"},
                 {"path": "model.safetensors", "oid": "00", "lfs": {"oid": ")" +
          kHelloSum + R"("}}])");
  const auto fetch = [&](const std::string& url, const std::string& name) {
    return run(home, "no_proxy=127.0.0.1 HF_TOKEN= HF_ENDPOINT=" + url +
                         " '" TENON_SOURCE_DIR "/scripts/fetch-model' " + name + " cache");
  };
  const Mirror mirror(served.path());
  CHECK(fetch(mirror.url(), "maker/other").errors.find("does not list such a model") != std::string::npos);
  REQUIRE(fetch(mirror.url(), "maker/tiny").status == 0);
  CHECK(read_file(home / "cache/config.json") == "hello\n");
  CHECK(read_file(home / "cache/model.safetensors") == "hello\n");
  CHECK(fetch(mirror.url() + "/gone", "maker/tiny").status == 0);
}

TEST_CASE("a download goes on after dropped connections and a busy server") {
  const Hello hello;
  CHECK(hello.check_arrives({.drops_after = {1, 1, 1, 1, 1}}) == 6);
  CHECK(hello.check_arrives({.drops_after = {0}, .status = "503 Service Unavailable"}) == 6);
  hello.check_arrives({.drops_after = {2}, .resumes = false});
}

TEST_CASE("a later run keeps the bytes of a failed one, unless they turn out to be wrong") {
  const Hello hello;
  CHECK(hello.fetch(Mirror(hello.served.path(), {.drops_after = {4}, .vanishes_after = 1})) == 2);
  CHECK(read_file(hello.partial) == "hell");
  CHECK(hello.check_arrives({}) == 2);
  write_file(hello.partial, "hello\n");
  CHECK(hello.check_arrives({}) == 0);
  for (const char* damaged : {"jel", "hello, and more\n"}) {
    write_file(hello.partial, damaged);
    hello.check_arrives({});
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
