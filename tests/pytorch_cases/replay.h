// Runs recorded cases through a table, and gathers what differs from PyTorch.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "compare.h"
#include "table.h"

namespace tenon::cases {

/// Calls `visit` with each line of a gzipped file.
void for_each_line(const std::string& path, const std::function<void(const std::string&)>& visit);

class Replay {
 public:
  explicit Replay(Table table) : table_(std::move(table)) {}

  /// Runs the case on one line of a set, in every spelling.
  void run(const std::string& line);

  /// The number of mismatching cases, by overload and kind.
  std::map<std::pair<std::string, std::string>, int> mismatch_counts() const;
  /// Each overload and kind with its smallest reproducer; empty if nothing differs.
  std::string mismatch_report() const;
  /// The entries through which no case has succeeded; empty if there are none.
  std::string unproven_entries() const;
  /// The numbers of cases, and of those that each deliberate difference excused.
  std::string summary() const;

 private:
  struct Group {
    int count = 0;
    std::string detail;
    std::string call;
  };

  void note(const Json& recorded, const Fault& fault);

  Table table_;
  std::map<std::pair<std::string, std::string>, Group> mismatches_;
  std::map<std::string, int> tallies_;
  std::set<const Entry*> proven_;
};

}  // namespace tenon::cases
