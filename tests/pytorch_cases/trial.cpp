#include "trial.h"

#include <fmt/format.h>
#include <tenon/autograd.h>

#include <nlohmann/json.hpp>

namespace tenon::cases {
namespace {

bool is_in_place(const Json& call) {
  const auto key = call.at(0).get<std::string>();
  return key.substr(0, key.find('.')).ends_with('_');
}

// Only strides that are ever stepped along matter.
bool has_strides(const Tensor& tensor, const Json& strides) {
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    if (tensor.numel() > 0 && tensor.size(d) > 1 && tensor.stride(d) != strides.at(d)) return false;
  }
  return true;
}

Tensor shaped_like(const Tensor& like, const Json& values) {
  return tensor_from(values, like.dtype()).view(like.sizes()).to(like.device()).detach();
}

// A GPU reports a bad index only at the next wait, which must not be the next case's.
void run_to_the_end(const std::function<void()>& work) {
  if (!device_under_test().is_cuda()) return work();
  try {
    work();
  } catch (const Error&) {
    cuda::synchronize();
    throw;
  }
  cuda::synchronize();
}

class Trial {
 public:
  explicit Trial(const Json& recorded)
      : recorded_(recorded), arguments_(recorded.at("call"), is_in_place(recorded["call"])) {}

  std::vector<Fault> run(const Entry& entry) && {
    try {
      check_call(entry);
    } catch (const std::exception& error) {
      faults_.push_back({"foreign exception", error.what()});
    }
    return std::move(faults_);
  }

 private:
  // Whether both Tenon and PyTorch did `work`. `refusal` is PyTorch's message, if it has one.
  bool both_do(const std::string& stage, const Json& refusal, const std::function<void()>& work) {
    try {
      run_to_the_end(work);
    } catch (const Error& error) {
      if (!refusal.is_string()) faults_.push_back({stage + "refused", error.what()});
      return false;
    }
    if (refusal.is_string()) faults_.push_back({stage + "accepted", "PyTorch says " + refusal.dump()});
    return !refusal.is_string();
  }

  void check_tensor(const std::string& stage, size_t index, const Tensor& actual, const Json& expected) {
    if (const auto fault = compare(actual.detach().cpu(), expected)) {
      faults_.push_back({stage + fault->kind, fmt::format("{}tensor {}: {}", stage, index, fault->detail)});
    }
  }

  void check_call(const Entry& entry) {
    const auto call = [&] { outputs_ = entry.call(arguments_.items.data()); };
    if (!both_do("", recorded_.value("refusal", Json()), call)) return;
    const Json& expected = recorded_.at("outputs");
    if (outputs_.size() != expected.size()) {
      faults_.push_back(
          {"shape", fmt::format("{} outputs, in PyTorch {}", outputs_.size(), expected.size())});
      return;
    }
    bool differentiable = recorded_.contains("gradients");
    for (size_t i = 0; i < outputs_.size(); ++i) differentiable &= check_output(i, expected[i]);
    check_storages();
    if (differentiable) check_gradients();
  }

  // Returns whether the recorded cotangent fits this output.
  bool check_output(size_t index, const Json& expected) {
    const Tensor& output = outputs_[index];
    check_tensor("", index, output, expected);
    if (output.sizes() != expected["sizes"].get<std::vector<int64_t>>()) return false;

    int view_of = -1;
    for (int i = 0; i < std::ssize(arguments_.tensors); ++i) {
      if (output.is_alias_of(arguments_.tensors[i])) view_of = i;
    }
    const bool moved =
        view_of >= 0 && output.numel() > 0 && output.storage_offset() != expected.value("offset", 0);
    if (view_of != expected.value("view_of", -1)) {
      faults_.push_back({"view", view_of < 0 ? "a copy, in PyTorch a view" : "a view, unlike PyTorch's"});
    } else if (moved || (expected.contains("strides") && !has_strides(output, expected["strides"]))) {
      faults_.push_back({"strides", fmt::format("{} from {}, in PyTorch {} from {}",
                                                to_string(output.strides()), output.storage_offset(),
                                                expected["strides"].dump(), expected.value("offset", 0))});
    }
    if (output.requires_grad() == expected.contains("requires_grad")) return true;
    faults_.push_back({"requires grad", fmt::format("{}, unlike PyTorch's", output.requires_grad())});
    return false;
  }

  void check_storages() {
    const Json writes = recorded_.value("writes", Json::object());
    for (size_t i = 0; i < arguments_.storages.size(); ++i) {
      const Json& spec = *arguments_.specs[i];
      const Tensor& storage = arguments_.storages[i];
      if (const auto written = writes.find(std::to_string(i)); written != writes.end()) {
        if (!written->empty()) check_tensor("", i, storage, *written);
        continue;
      }
      const Json before = {
          {"dtype", spec["dtype"]}, {"sizes", storage.sizes().vec()}, {"values", spec["values"]}};
      check_tensor("input ", i, storage, before);
    }
  }

  // A derivative that PyTorch leaves undefined may be 0. One that it gives must be given, even if it is 0, or
  // autograd::grad would throw.
  void check_derivatives(const std::string& stage, const Outputs& actual, const Outputs& by,
                         const Json& expected) {
    for (size_t i = 0; i < actual.size(); ++i) {
      const Tensor zeros = zeros_like(by[i]);
      if (expected.at(i).is_null()) {
        if (actual[i].defined() && !equal(actual[i], zeros)) {
          faults_.push_back({stage + "values", fmt::format("{}tensor {} is not 0", stage, i)});
        }
      } else if (!actual[i].defined()) {
        faults_.push_back({stage + "missing", fmt::format("for tensor {}", i)});
      } else {
        check_tensor(stage, i, actual[i], expected[i]);
      }
    }
  }

  void check_gradients() {
    const bool twice = recorded_.contains("second");
    Outputs roots;
    Outputs cotangents;
    for (const Tensor& output : outputs_) {
      if (!output.requires_grad()) continue;
      cotangents.push_back(
          shaped_like(output, recorded_["cotangents"].at(roots.size())).requires_grad_(twice));
      roots.push_back(output);
    }
    Outputs gradients;
    const auto derive = [&] {
      gradients = autograd::grad(roots, arguments_.leaves, cotangents, twice, twice, true);
    };
    if (!both_do("gradient ", recorded_["gradients"], derive)) return;
    check_derivatives("gradient ", gradients, arguments_.leaves, recorded_["gradients"]);
    if (twice) check_second_derivatives(gradients, cotangents);
  }

  void check_second_derivatives(const Outputs& gradients, const Outputs& first_cotangents) {
    Outputs roots;
    Outputs cotangents;
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!gradients[i].defined() || !gradients[i].requires_grad()) continue;
      roots.push_back(gradients[i]);
      cotangents.push_back(shaped_like(gradients[i], recorded_["second_cotangents"].at(i)));
    }
    Outputs by = arguments_.leaves;
    by.insert(by.end(), first_cotangents.begin(), first_cotangents.end());
    Outputs second(by.size());
    const auto derive = [&] {
      if (!roots.empty()) second = autograd::grad(roots, by, cotangents, false, false, true);
    };
    if (both_do("second ", {}, derive)) check_derivatives("second ", second, by, recorded_["second"]);
  }

  const Json& recorded_;
  Arguments arguments_;
  Outputs outputs_;
  std::vector<Fault> faults_;
};

}  // namespace

std::vector<Fault> try_case(const Entry& entry, const Json& recorded) { return Trial(recorded).run(entry); }

}  // namespace tenon::cases
