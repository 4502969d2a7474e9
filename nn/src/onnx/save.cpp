// Decides which calls of the model to trace, and then translates, merges and writes them.

#include <algorithm>
#include <set>

#include "autograd/src/call/autocasting.h"
#include "batch_formula.h"
#include "core/src/tensor/raw_tensor.h"
#include "merge.h"
#include "model_file.h"
#include "tenon/grad_mode.h"
#include "tenon/ops.h"
#include "translate.h"

namespace tenon::onnx {
namespace {

using detail::TracedRouting;
using BatchDims = std::vector<std::optional<int64_t>>;

// A large batch shows what small ones hide, such as a limit or a rounding. The first of these sizes is traced
// whose call would allocate no more than the budget in all, or else the last.
constexpr int64_t kLargeBatches[] = {257, 67, 19, 7};
constexpr int64_t kBudgetBytes = int64_t{256} << 20;

BatchDims batch_dims_of(TensorList examples, const SaveOptions& options) {
  TENON_CHECK(options.dynamic_batch || options.batch_dims.empty(),
              "batch_dims has no effect without dynamic_batch");
  if (!options.dynamic_batch) return BatchDims(examples.size());
  BatchDims dims = options.batch_dims;
  TENON_CHECK(dims.empty() || dims.size() == examples.size(), "batch_dims has {} entries for {} examples",
              dims.size(), examples.size());
  dims.resize(examples.size());
  std::optional<int64_t> batch;
  for (size_t i = 0; i < dims.size(); ++i) {
    const Tensor& example = examples[i];
    if (options.batch_dims.empty() && example.dim() > 0 && example.size(0) == batch.value_or(example.size(0)))
      dims[i] = 0;
    if (!dims[i]) continue;
    TENON_CHECK(*dims[i] >= -example.dim() && *dims[i] < example.dim(),
                "example {} of shape {} has no batch dimension {}", i, example.sizes(), *dims[i]);
    const int64_t size = example.size(*dims[i]);
    TENON_CHECK(size > 0 && size == batch.value_or(size),
                "the examples must have one batch size, of at least 1, but example {} has shape {}", i,
                example.sizes());
    batch = size;
  }
  TENON_CHECK(batch, "dynamic_batch needs an example with a batch dimension");
  return dims;
}

void complete_names(std::vector<std::string>& names, size_t count, const char* kind) {
  TENON_CHECK(names.empty() || names.size() == count, "{}_names has {} entries, but the model has {} {}s",
              kind, names.size(), count, kind);
  while (names.size() < count)
    names.push_back(count == 1 ? kind : detail::message("{}_{}", {kind, names.size()}));
}

class Exporter {
 public:
  Exporter(const detail::TensorFunction& function, TensorList examples, BatchDims dims)
      : function_(function), examples_(examples), dims_(std::move(dims)) {
    for (size_t i = dims_.size(); i-- > 0;) {
      if (!dims_[i]) continue;
      source_ = {i, *dims_[i]};
      example_batch_ = examples[i].size(*dims_[i]);
    }
  }

  Graph run() {
    // The first call is not used, since it may fill the model's caches.
    const int64_t allocated = detail::bytes_allocated_by_thread();
    graph_at(example_batch_, TracedRouting::AllToLast, true);
    bytes_for_each_ =
        (detail::bytes_allocated_by_thread() - allocated) / std::max<int64_t>(example_batch_, 1);
    if (!has_routed_) return merged(TracedRouting::AllToLast, TracedRouting::AllToLast);
    const std::vector<Tensor> plain = function_(inputs_for(example_batch_));
    try {
      check_outputs(plain, /*compares_values*/ false);
      return merged(TracedRouting::Evenly, TracedRouting::AllToLast);
    } catch (const Error&) {
      // Something other than grouped_linear, such as a list of experts, may have used the made-up offsets.
      trace(example_batch_, TracedRouting::Padded);
      check_outputs(plain, /*compares_values*/ true);
      return merged(TracedRouting::Padded, TracedRouting::Padded);
    }
  }

 private:
  // Copies of the examples, with their samples repeated or cut to `batch`.
  std::vector<Tensor> inputs_for(int64_t batch) const {
    std::vector<Tensor> inputs;
    for (size_t i = 0; i < examples_.size(); ++i) {
      Tensor input = examples_[i];
      if (dims_[i]) input = input.index_select(*dims_[i], arange(batch, input.device()) % example_batch_);
      inputs.push_back(input.clone(MemoryFormat::Contiguous));
    }
    return inputs;
  }

  detail::CallGraph trace(int64_t batch, TracedRouting routing) {
    const auto keeps = [&](const Operator& op, ArrayRef<Value> arguments) {
      has_routed_ = has_routed_ || op.name() == "tenon::moe_sort";
      return has_rule(op, arguments);
    };
    return detail::trace([&](TensorList inputs) { return last_outputs_ = function_(inputs.vec()); },
                         inputs_for(batch), {.keeps = keeps, .freezes_state = true, .routing = routing});
  }

  bool model_runs_at(int64_t batch) const try {
    function_(inputs_for(batch));
    return true;
  } catch (const std::exception&) {
    return false;
  }

  // Gives nothing if the model need not run at that size, and does not.
  std::optional<Graph> graph_at(int64_t batch, TracedRouting routing, bool is_needed) try {
    return translate(trace(batch, routing));
  } catch (const std::exception& error) {
    if (batch == example_batch_) throw;
    if (!is_needed && !model_runs_at(batch)) return std::nullopt;
    TENON_FAIL(
        "the model fails at batch size {}, and the examples have {}; remove the fixed batch size from the "
        "model, name the batch dimensions in batch_dims, or export without dynamic_batch. The error was: {}",
        batch, example_batch_, error.what());
  }

  // The first trace is routed in one way, and all others in the other.
  Graph merged(TracedRouting first, TracedRouting other) {
    std::vector<Trace> traces;
    const auto add = [&](int64_t batch, bool is_needed = true) {
      std::optional<Graph> graph = graph_at(batch, traces.empty() ? first : other, is_needed);
      if (!graph) return false;
      traces.push_back({batch, *std::move(graph)});
      return true;
    };
    if (example_batch_ == 0) {
      add(0);
      add(0);
      return merge(traces, nullptr, {});
    }
    for (const int64_t batch : std::set<int64_t>{2, 3, example_batch_ <= 3 ? 4 : example_batch_}) add(batch);
    for (const int64_t size : kLargeBatches) {
      const bool is_last = size == std::end(kLargeBatches)[-1];
      if ((is_last || size * bytes_for_each_ <= kBudgetBytes) &&
          add(size == example_batch_ ? size + 1 : size, is_last))
        break;
    }
    const std::optional<Graph> single = graph_at(1, other, false);
    const auto merge_all = [&] {
      std::ranges::sort(traces, {}, &Trace::batch);
      return merge(traces, single ? &*single : nullptr, source_);
    };
    try {
      return merge_all();
    } catch (const NoFormula& shorter) {
      // A rounded share of the batch, such as an expert's capacity, shows only over a whole period. The error
      // of the first attempt is the shorter one.
      const int64_t last = 2 * BatchFormula::kPeriod + 5;
      if (last * bytes_for_each_ > 16 * kBudgetBytes) throw Error(shorter.what());
      for (int64_t batch = 4; batch <= last; batch = batch == BatchFormula::kPeriod + 3 ? last : batch + 1) {
        if (std::ranges::count(traces, batch, &Trace::batch) == 0) add(batch);
      }

      try {
        return merge_all();
      } catch (const NoFormula&) {
        throw Error(shorter.what());
      }
    }
  }

  // A traced Routing has more rows than a plain one, which is right only if the last trace's outputs do not
  // show it.
  void check_outputs(const std::vector<Tensor>& plain, bool compares_values) const {
    const auto is_close = [&](const Tensor& a, const Tensor& b) {
      const double tolerance = a.element_size() == 2 ? 3e-2 : 1e-3;
      return a.sizes() == b.sizes() &&
             (!compares_values || a.to(kFloat64).allclose(b.to(kFloat64), tolerance, tolerance, true));
    };
    TENON_CHECK(
        std::ranges::equal(last_outputs_, plain, is_close),
        "an output depends on how many rows each expert of a Routing has, which an ONNX file cannot follow; "
        "use the rows only between moe::permute and moe::unpermute, and treat each row by itself");
  }

  const detail::TensorFunction& function_;
  TensorList examples_;
  BatchDims dims_;
  BatchSource source_;
  int64_t example_batch_ = 0;  // 0 unless the batch size is dynamic
  int64_t bytes_for_each_ = 0;
  bool has_routed_ = false;
  std::vector<Tensor> last_outputs_;
};

}  // namespace
}  // namespace tenon::onnx

namespace tenon {

void detail::save_onnx(const TensorFunction& function, TensorList examples, const std::string& path,
                       onnx::SaveOptions options) try {
  for (const Tensor& example : examples) {
    TENON_CHECK(example.defined() && !example.is_meta(), "each example must be a tensor with values");
  }

  onnx::complete_names(options.input_names, examples.size(), "input");

  const NoGradGuard no_grad;
  const NoAutocast no_autocast;
  std::vector<Draw> no_draws;
  const RandomTape no_random_numbers(RandomTape::Mode::Refuse, no_draws);
  const onnx::Graph graph = onnx::Exporter(function, examples, onnx::batch_dims_of(examples, options)).run();

  TENON_CHECK(!graph.outputs.empty(), "the model returned no tensors");
  onnx::complete_names(options.output_names, graph.outputs.size(), "output");
  std::set<std::string> seen;
  for (const auto* names : {&options.input_names, &options.output_names}) {
    for (const std::string& name : *names) {
      TENON_CHECK(!name.empty() && seen.insert(name).second,
                  "each input and output needs a name of its own, but '{}' is empty or is used twice", name);
    }
  }
  onnx::write_model(graph, path, options);
} catch (...) {
  rethrow_in("onnx::save: " + path);
}

}  // namespace tenon
