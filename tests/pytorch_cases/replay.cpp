#include "replay.h"

#include <fmt/format.h>
#include <zlib.h>

#include <array>
#include <memory>
#include <nlohmann/json.hpp>

#include "trial.h"

namespace tenon::cases {
namespace {

// The deliberate difference that covers this fault, if any does. An excuse names a kind; for a refusal it
// goes on with a colon and words that Tenon's message must hold.
std::optional<std::string> excuse_for(const Json& recorded, const Fault& fault) {
  if (!recorded.contains("excuses")) return std::nullopt;
  for (const auto& [name, excuses] : recorded["excuses"].items()) {
    for (const std::string excuse : excuses) {
      const size_t colon = excuse.find(':');
      const std::string words = colon == std::string::npos ? "" : excuse.substr(colon + 2);
      if (excuse.substr(0, colon) == fault.kind && fault.detail.find(words) != std::string::npos) return name;
    }
  }
  return std::nullopt;
}

}  // namespace

void for_each_line(const std::string& path, const std::function<void(const std::string&)>& visit) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) throw std::runtime_error("cannot open " + path);
  std::string line;
  for (std::array<char, 4096> part{}; gzgets(file.get(), part.data(), part.size()) != nullptr;) {
    line += part.data();
    if (line.ends_with('\n')) visit(std::exchange(line, {}));
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status != Z_OK || !line.empty()) throw std::runtime_error(path + " is damaged or cut short");
}

void Replay::run(const std::string& line) {
  const Json recorded = Json::parse(line);
  const Json& call = recorded.at("call");
  std::map<std::string, Fault> faults;  // by kind, so that a case counts once however many spellings fail
  bool has_entry = false;
  for (auto [it, end] = table_.equal_range(call.at(0).get<std::string>()); it != end; ++it) {
    const Entry& entry = it->second;
    if (entry.arity + 1 != call.size()) continue;
    has_entry = true;
    const std::vector<Fault> found = try_case(entry, recorded);
    if (found.empty() && !recorded.contains("refusal")) proven_.insert(&entry);
    for (const Fault& fault : found) {
      faults.emplace(fault.kind, Fault{fault.kind, entry.spelling + ": " + fault.detail});
    }
  }
  if (!has_entry) note(recorded, {"no entry", fmt::format("none takes {} arguments", call.size() - 1)});
  for (const auto& [kind, fault] : faults) note(recorded, fault);

  ++tallies_["cases"];
  tallies_["cases that PyTorch refuses"] += recorded.contains("refusal");
  tallies_["cases with gradients"] += recorded.contains("gradients");
  tallies_["cases with second derivatives"] += recorded.contains("second");
}

void Replay::note(const Json& recorded, const Fault& fault) {
  if (const auto excuse = excuse_for(recorded, fault)) {
    ++tallies_["deliberate differences: " + *excuse];
    return;
  }
  Group& group = mismatches_[{recorded["call"][0].get<std::string>(), fault.kind}];
  const std::string call = recorded["call"].dump();
  if (++group.count > 1 && call.size() >= group.call.size()) return;
  group.call = call;
  group.detail = fault.detail;
}

std::map<std::pair<std::string, std::string>, int> Replay::mismatch_counts() const {
  std::map<std::pair<std::string, std::string>, int> counts;
  for (const auto& [where, group] : mismatches_) counts[where] = group.count;
  return counts;
}

std::string Replay::mismatch_report() const {
  std::string text;
  for (const auto& [where, group] : mismatches_) {
    text += fmt::format("\n{}, {}: {} cases\n  {}\n  {}", where.first, where.second, group.count,
                        group.detail, group.call);
  }
  return text;
}

std::string Replay::unproven_entries() const {
  std::string text;
  for (const auto& [key, entry] : table_) {
    if (!proven_.contains(&entry))
      text += fmt::format("\n{}, {} arguments: {}", key, entry.arity, entry.spelling);
  }
  return text;
}

std::string Replay::summary() const {
  std::string text = fmt::format("\n{:7} entries in the table", table_.size());
  for (const auto& [what, count] : tallies_) text += fmt::format("\n{:7} {}", count, what);
  return text;
}

}  // namespace tenon::cases
