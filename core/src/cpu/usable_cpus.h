#pragma once

#include <string>

namespace tenon::detail {

/// How many CPUs the process can keep busy, given its affinity mask and its cgroups' quotas.
int usable_cpus();

/// Divides the default number of threads among so many processes. A number that the user chose stays.
void share_cpus_among(int processes);

/// The tightest CPU quota, rounded up, from `group` under `mount` up to the root; INT_MAX if there is none.
int cgroup_cpu_limit(const std::string& mount, std::string group);

/// The same over all cgroups of a process, whose files `cgroup` and `mountinfo` are in that folder.
int process_cpu_limit(const std::string& process_folder);

}  // namespace tenon::detail
