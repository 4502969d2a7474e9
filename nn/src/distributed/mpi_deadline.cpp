#include "mpi_deadline.h"

#include <algorithm>
#include <map>
#include <thread>

#include "core/src/device/collectives.h"

namespace tenon::detail {
namespace {

// A look at the clock and at the reports costs more than a poll, and most waits are over before the first.
constexpr int kPollsPerLook = 32;
constexpr double kSecondsToAnswer = 2;
constexpr size_t kLongestName = 200;

struct Reports {
  MPI_Comm comm = nullptr;
  int rank = 0;
  int size = 0;
  std::string own;
  /// The call that each rank was in when it gave up.
  std::map<int, std::string> heard;
  std::vector<Tensor> abandoned_buffers;
};

// Never destroyed, since it is needed at exit.
Reports& reports() {
  static auto* const instance = new Reports;
  return *instance;
}

// As in "rank 3" and "ranks 0-2, 5".
std::string list_of(const std::vector<int>& ranks) {
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += (first > 0 ? ", " : "") + std::to_string(ranks[first]);
    if (last > first) text += "-" + std::to_string(ranks[last]);
  }
  return text;
}

bool are_complete(std::span<MPI_Request> requests) {
  int done = 0;
  TENON_MPI(MPI_Testall, static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
  return done != 0;
}

// Returns whether any rank has given up.
bool listen_for_reports() {
  const auto lock = enter_mpi();
  while (true) {
    int found = 0;
    MPI_Status status{};
    TENON_MPI(MPI_Iprobe, MPI_ANY_SOURCE, 0, reports().comm, &found, &status);
    if (found == 0) return !reports().heard.empty();
    int length = 0;
    TENON_MPI(MPI_Get_count, &status, MPI_CHAR, &length);
    std::string& text = reports().heard[status.MPI_SOURCE] = std::string(length, ' ');
    TENON_MPI(MPI_Recv, text.data(), length, MPI_CHAR, status.MPI_SOURCE, 0, reports().comm,
              MPI_STATUS_IGNORE);
  }
}

void exchange_reports(const AwaitedCall& call) {
  Reports& all = reports();
  // A short message arrives whole, so receiving it cannot block if its sender stops.
  all.own = all.heard[all.rank] = call.describe().substr(0, 3 * kLongestName);
  std::vector<MPI_Request> sends;
  for (int rank = 0; rank < all.size; ++rank) {
    if (rank == all.rank) continue;
    TENON_MPI(MPI_Isend, all.own.data(), static_cast<int>(all.own.size()), MPI_CHAR, rank, 0, all.comm,
              &sends.emplace_back());
  }
  const auto has_answered = [&](int rank) { return all.heard.contains(rank); };
  for (WaitClock clock; clock.seconds() < kSecondsToAnswer;) {
    listen_for_reports();
    if (are_complete(sends) && std::ranges::all_of(call.ranks, has_answered)) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::string whereabouts_of_missing_ranks(const AwaitedCall& call) {
  std::map<std::string, std::vector<int>> missing;
  for (const int rank : call.ranks) {
    const auto report = reports().heard.find(rank);
    if (report == reports().heard.end()) {
      missing["did not answer"].push_back(rank);
    } else if (report->second != reports().own) {
      missing["waited in " + report->second].push_back(rank);
    }
  }
  std::string text;
  for (const auto& [place, ranks] : missing) text += message("; {} {}", {list_of(ranks), place});
  return text;
}

[[noreturn]] void give_up(const AwaitedCall& call) {
  const auto lock = enter_mpi();
  const std::string cause = listen_for_reports()
                                ? message("rank {} had given up", {reports().heard.begin()->first})
                                : message("the timeout of {} s passed", {collective_timeout_seconds.load()});
  exchange_reports(call);
  TENON_FAIL("gave up waiting in {}, because {}{}", call.describe(), cause,
             whereabouts_of_missing_ranks(call));
}

}  // namespace

std::string AwaitedCall::describe() const {
  return message("'{}' on group {} ({})",
                 {name.substr(0, std::min(name.find('\n'), kLongestName)), group_name, list_of(ranks)});
}

void start_reports() {
  TENON_MPI(MPI_Comm_dup, MPI_COMM_WORLD, &reports().comm);
  TENON_MPI(MPI_Comm_set_errhandler, reports().comm, MPI_ERRORS_RETURN);
  TENON_MPI(MPI_Comm_rank, reports().comm, &reports().rank);
  TENON_MPI(MPI_Comm_size, reports().comm, &reports().size);
}

void await_requests(std::span<MPI_Request> requests, const AwaitedCall& call,
                    std::initializer_list<const Tensor*> buffers) try {
  std::optional<WaitClock> clock;
  for (int64_t polls = 1; !are_complete(requests); ++polls) {
    if (polls % kPollsPerLook != 0) continue;
    if (!clock) clock.emplace();
    if ((call.has_deadline && clock->is_past_deadline()) || listen_for_reports()) give_up(call);
  }
} catch (const Error& error) {
  close_mpi(error.what());
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  for (const Tensor* buffer : buffers) reports().abandoned_buffers.push_back(*buffer);
  throw;
}

}  // namespace tenon::detail
