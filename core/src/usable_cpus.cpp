#include "usable_cpus.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>

namespace tenon::detail {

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

int usable_cpus() {
  cpu_set_t mask;
  int cpus = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask)
                                                           : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  // Each line reads id:controllers:group. Version 2 lists no controllers.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);) {
    if (controllers.empty() || controllers == "cpu" || controllers.starts_with("cpu,")) {
      cpus = std::min(cpus, cgroup_cpu_limit("/sys/fs/cgroup/" + controllers, group));
    }
  }
  return std::max(cpus, 1);
}

}  // namespace tenon::detail
