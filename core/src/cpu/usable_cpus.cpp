#include "usable_cpus.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <sstream>

namespace tenon::detail {
namespace {

bool lists_cpu(const std::string& names) { return ("," + names + ",").find(",cpu,") != std::string::npos; }

// The kernel writes a space in a path as \040, and likewise a tab, a newline and a backslash.
std::string unescaped(std::string path) {
  for (size_t at = 0; (at = path.find('\\', at)) != std::string::npos; ++at)
    path.replace(at, 4, 1, static_cast<char>(std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8)));
  return path;
}

// A container's mount shows only the groups under `root`.
std::optional<std::string> path_below(std::string root, const std::string& group) {
  if (root.ends_with('/')) root.pop_back();
  if (!(group + "/").starts_with(root + "/")) return std::nullopt;
  return group.substr(root.size());
}

// Each line reads: id, parent, device, root, folder, any number of options, "-", type, source, options.
int limit_in_mounts(const std::string& mounts_path, bool version_2, const std::string& group) {
  int limit = INT_MAX;
  std::ifstream mounts(mounts_path);
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream fields(line);
    std::string skipped, root, folder, type, options;
    fields >> skipped >> skipped >> skipped >> root >> folder;
    while (fields >> skipped && skipped != "-") {
    }
    fields >> type >> skipped >> options;
    if (version_2 ? type != "cgroup2" : type != "cgroup" || !lists_cpu(options)) continue;
    if (const auto path = path_below(unescaped(root), group))
      limit = std::min(limit, cgroup_cpu_limit(unescaped(folder), *path));
  }
  return limit;
}

}  // namespace

int cgroup_cpu_limit(const std::string& mount, std::string group) {
  int64_t limit = INT_MAX;
  while (true) {
    const std::string folder = mount + group;
    // Version 2 keeps both numbers in one file. "max" and -1 mean that there is no quota.
    int64_t quota = 0;
    int64_t period = 0;
    if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
      std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
      std::ifstream(folder + "/cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) limit = std::min(limit, (quota + period - 1) / period);
    const size_t slash = group.rfind('/');
    if (slash == std::string::npos) return static_cast<int>(limit);
    group.resize(slash);
  }
}

int process_cpu_limit(const std::string& process_folder) {
  int limit = INT_MAX;
  // Each line reads id:controllers:group. Version 2 lists no controllers.
  std::ifstream groups(process_folder + "/cgroup");
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);) {
    if (controllers.empty() || lists_cpu(controllers))
      limit = std::min(limit, limit_in_mounts(process_folder + "/mountinfo", controllers.empty(), group));
  }
  return limit;
}

int usable_cpus() {
  cpu_set_t mask;
  const int cpus = sched_getaffinity(0, sizeof mask, &mask) == 0
                       ? CPU_COUNT(&mask)
                       : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  return std::max(std::min(cpus, process_cpu_limit("/proc/self")), 1);
}

}  // namespace tenon::detail
