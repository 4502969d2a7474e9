#include <fmt/format.h>
#include <tenon/operator.h>
#include <tenon/profiler.h>

#include <set>

#include "modes.h"
#include "trial.h"

namespace tenon::bench {
namespace {

/// Only the timed part counts, so an operator that merely draws the inputs is not covered.
void add_reached(const Trial& trial, std::set<std::string>& reached) {
  const Profiler profiler;
  trial.run();
  for (const Profiler::Row& row : profiler.rows()) reached.insert(row.name);
}

}  // namespace

bool check_coverage() {
  bool passed = true;
  std::set<std::string> reached;
  for (const Case* entry : all_cases()) {
    for (const Variant& variant : variants_of(*entry)) {
      if (variant.large) continue;
      try {
        const Trial trial(*entry, variant);
        if (trial.can_run()) add_reached(trial, reached);
      } catch (const std::exception& error) {
        fmt::print("The case {} fails in {}: {}\n", entry->name, to_string(variant.dtype), error.what());
        passed = false;
      }
    }
  }
  const std::vector<const Operator*> operators = list_operators();
  for (const Operator* op : operators) {
    // The profiler goes by an operator's label, and marks an in-place call with an underscore.
    const std::string label(op->record().label);
    if (reached.contains(label) || reached.contains(label + "_")) continue;
    fmt::print("No case reaches {}. Add one to a table in bench/operators/cases.\n", op->name());
    passed = false;
  }
  if (passed) fmt::print("{} cases reach all {} operators.\n", all_cases().size(), operators.size());
  return passed;
}

}  // namespace tenon::bench
