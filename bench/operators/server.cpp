// Tenon's side of the comparison. pytorch_server.py is its counterpart.

#include <tenon/parallel.h>
#include <tenon/profiler.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "modes.h"
#include "trial.h"
#include "workloads.h"

namespace tenon::bench {
namespace {

using Json = nlohmann::json;

/// Numbers each variant by its case's place and its own, which is how a later request names it.
Json list_variants() {
  Json listed = Json::array();
  for (size_t i = 0; i < all_cases().size(); ++i) {
    const Case& entry = *all_cases()[i];
    size_t j = 0;
    for (const Variant& variant : variants_of(entry)) {
      listed.push_back({i, j++, entry.name, to_string(variant.dtype), variant.large ? "large" : "small",
                        variant.strided ? "strided" : "contiguous",
                        variant.backward ? "backward" : "forward"});
    }
  }
  return listed;
}

/// Appends the elements in row-major order, and returns what is needed to rebuild the tensor.
Json write_tensor(std::ostream& file, const Tensor& tensor) {
  constexpr std::streamoff kAlignment = 64;
  const std::streamoff offset = (file.tellp() + (kAlignment - 1)) / kAlignment * kAlignment;
  const Tensor values = tensor.detach().cpu().contiguous();
  file.seekp(offset).write(static_cast<const char*>(values.data_ptr()), values.nbytes());
  return {{"offset", offset},
          {"dtype", to_string(tensor.dtype())},
          {"sizes", tensor.sizes().vec()},
          {"strides", tensor.strides().vec()},
          {"requires_grad", tensor.requires_grad()}};
}

/// Runs the trial once, and describes it so that PyTorch can repeat it on the same inputs and compare.
Json describe(const Case& entry, const Trial& trial, const std::string& tensor_path) {
  // Opening it for reading too keeps the file's pages, which is much faster than truncating it.
  std::fstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(tensor_path, std::ios::in | std::ios::out | std::ios::binary);
  Json reply = {{"pytorch", entry.pytorch},
                {"exact_pytorch", entry.exact_pytorch},
                {"prepares", entry.tenon.prepare != nullptr},
                {"any_order", (entry.traits & kAnyOrder) != 0},
                {"random", (entry.traits & kRandom) != 0},
                {"weight_bytes", (entry.traits & kReadsWeights) != 0 ? trial.inputs()[1].nbytes() : 0},
                {"flops", 0}};
  for (const Tensor& input : trial.inputs()) {
    if (input.defined()) reply["inputs"].push_back(write_tensor(file, input));
  }
  if (trial.output_gradient().defined())
    reply["output_gradient"] = write_tensor(file, trial.output_gradient());
  const Profiler profiler;
  const std::vector<Tensor> results = [&] {
    const ProfileRange range("case");
    return trial.results();
  }();
  for (const Profiler::Row& row : profiler.rows()) {
    if (row.name == "case" && (entry.traits & kComputeBound) != 0) reply["flops"] = row.flops;
  }
  for (const Tensor& result : results) reply["results"].push_back(write_tensor(file, result));
  file.close();
  return reply;
}

/// The median seconds of a call, in a burst of about `seconds`. Calls are timed in batches, which double
/// until reading the clock, and waiting for a GPU, no longer matter.
double time_burst(const Trial& trial, Device device, double seconds, double shortest_batch_seconds) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  int batch = 1;
  if (device != kCPU) cuda::synchronize();
  for (double spent = 0; spent < seconds;) {
    const auto start = Clock::now();
    for (int call = 0; call < batch; ++call) trial.run();
    if (device != kCPU) cuda::synchronize();
    const double elapsed = std::chrono::duration<double>(Clock::now() - start).count();
    times.push_back(elapsed / batch);
    spent += elapsed;
    if (elapsed < shortest_batch_seconds) batch *= 2;
  }
  std::ranges::sort(times);
  return times[(times.size() - 1) / 2];
}

}  // namespace

void serve(const std::string& tensor_path, Device device) {
  std::optional<Trial> trial;
  const auto answer = [&](const Json& request) -> Json {
    const std::string action = request.at("action");
    if (action == "list") return {{"variants", list_variants()}};
    if (action == "peak") return {{"gflops", measure_peak_gflops(get_num_threads())}};
    if (action == "time") {
      return {
          {"seconds", time_burst(trial.value(), device, request.at("seconds"), request.at("batch_seconds"))}};
    }
    if (action != "prepare") throw std::invalid_argument("There is no action '" + action + "'.");
    const Case& entry = *all_cases().at(request.at("case"));
    trial.emplace(entry, variants_of(entry).at(request.at("variant")), device);
    return trial->can_run() ? describe(entry, *trial, tensor_path) : Json{{"no_gradient", true}};
  };
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply = answer(Json::parse(line));
    } catch (const std::exception& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply << '\n' << std::flush;
  }
}

}  // namespace tenon::bench
