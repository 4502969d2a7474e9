#include <chrono>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <thread>

#include "checks.h"
#include "core/src/profiler/profile_log.h"

namespace tenon::test {
namespace {

using Rows = std::map<std::string, Profiler::Row>;

// By name, followed by the shapes if there are any.
Rows rows_of(const Profiler& profiler, const ProfileRowOptions& options = {}) {
  Rows rows;
  for (const Profiler::Row& row : profiler.rows(options)) rows[row.name + row.shapes] = row;
  return rows;
}

void take_two_milliseconds() { std::this_thread::sleep_for(std::chrono::milliseconds(2)); }

struct Doubled : autograd::Function<Doubled> {
  static Tensor forward(autograd::AutogradContext* /*context*/, const Tensor& x) { return x * 2; }
  static autograd::variable_list backward(autograd::AutogradContext* /*context*/,
                                          autograd::variable_list grads) {
    return {grads[0] * 2};
  }
};

nlohmann::json trace_of(const Profiler& profiler) {
  const TempFolder folder;
  profiler.save_trace(folder / "trace.json");
  return nlohmann::json::parse(read_file(folder / "trace.json")).at("traceEvents");
}

}  // namespace

TEST_SUITE_BEGIN("core");

TEST_CASE("the profiler counts calls, and separates self time from total") {
  const Tensor x = variable({4});
  const Profiler profiler;
  (x.mean() + x.mean()).backward();
  const Rows rows = rows_of(profiler);
  CHECK(rows.at("mean").calls == 2);
  CHECK(rows.at("sum (backward)").calls == 2);
  CHECK(rows.at("mean").total_seconds - rows.at("mean").self_seconds >= rows.at("sum").total_seconds);
  CHECK(rows.at("mean").longest_seconds >= rows.at("mean").total_seconds / 2);
  CHECK(rows.at("mean").longest_seconds < rows.at("mean").total_seconds);
  CHECK(profiler.table().find("add (backward)") != std::string::npos);
}

TEST_CASE("the profiler splits rows by shapes, and counts the memory that each operator allocates") {
  const Tensor small = ones({3});
  const Tensor large = ones({5, 3});
  const Profiler profiler;
  {
    const ProfileRange range("step");
    (small + large).add_(small).t();
    small + small;
    empty({100});
  }
  CHECK(rows_of(profiler).at("add").allocated_bytes == 4 * 18);
  const Rows rows = rows_of(profiler, {.by_shapes = true});
  CHECK(rows.at("add[3] [5, 3]").allocated_bytes == 4 * 15);
  CHECK(rows.at("add[3] [3]").calls == 1);
  CHECK(rows.at("add_[5, 3] [3]").allocated_bytes == 0);
  CHECK(rows.at("step").allocated_bytes == 400);
  CHECK(profiler.table({.by_shapes = true}).find("[3] [5, 3]\n") != std::string::npos);
  CHECK(profiler.table().find("[3]") == std::string::npos);
}

TEST_CASE("products and convolutions state their FLOPs, and their callers add them up") {
  const Profiler profiler;
  linear(variable({2, 3, 5}), variable({7, 5})).sum().backward();
  bmm(ones({2, 3, 4}), ones({2, 4, 5}));
  const Tensor images = ones({2, 4, 7, 7}).requires_grad_();
  conv2d(images, ones({6, 2, 3, 3}).requires_grad_(), {}, 2, 0, 1, 2).sum().backward();
  const Rows rows = rows_of(profiler);
  CHECK(rows.at("linear").flops == 2 * 6 * 5 * 7);
  CHECK(rows.at("linear (backward)").flops == 2 * rows.at("linear").flops);
  CHECK(rows.at("bmm").flops == 2 * 2 * 3 * 4 * 5);
  for (const char* name : {"conv2d", "conv2d_input_grad", "conv2d_weight_grad"}) {
    CHECK(rows.at(name).flops == 2 * (2 * 6 * 3 * 3) * (2 * 3 * 3));
  }
  CHECK(rows.at("sum").flops == 0);
}

TEST_CASE("the profiler sees a user's operators and Functions, and the tasks of their long calls") {
  static const Op<Tensor(const Tensor&, int64_t)> slow({
      .name = "profiled::slow",
      .arguments = {"x", "tasks"},
      .shape = [](const Tensor& x, int64_t /*tasks*/) { return TensorSpec::like(x); },
      .reference =
          [](const Tensor& x, int64_t tasks) {
            parallel_for(0, tasks, 1, [](int64_t first, int64_t /*last*/) {
              parallel_for(0, 9, 1, [](int64_t /*first*/, int64_t /*last*/) {});
              if (first == 0) std::this_thread::sleep_for(std::chrono::milliseconds(50));
            });
            return x.clone();
          },
      .gradient = kNotDifferentiable,
      .flops = [](const Tensor& x, int64_t tasks) { return x.numel() * tasks; },
  });
  const Profiler profiler;
  for (const int64_t tasks : {40, 5, 33}) slow(ones({2}), tasks);
  Doubled::apply(variable({3})).sum().backward();
  {
    const ProfileRange range("serial");
    take_two_milliseconds();
  }
  const Rows rows = rows_of(profiler);
  CHECK(rows.at("profiled::slow").tasks == 78);
  CHECK(rows.at("profiled::slow").fewest_tasks == 5);
  CHECK(rows.at("profiled::slow").flops == 2 * 78);
  CHECK(rows.at("serial").fewest_tasks == 1);
  const std::string function = detail::type_name(typeid(Doubled));
  CHECK(rows.at(function).calls == 1);
  CHECK(rows.at(function + " (backward)").calls == 1);
}

TEST_CASE("ranges may nest in their own name, end out of order, throw, and outlive the profiler") {
  auto profiler = std::make_unique<Profiler>();
  auto outer = std::make_unique<ProfileRange>("range");
  auto inner = std::make_unique<ProfileRange>("range");
  CHECK_ERROR(ones({2}) + ones({3}), "add:");
  outer.reset();
  const ProfileRange open("open");
  inner.reset();
  Rows rows = rows_of(*profiler);
  CHECK(rows.at("range").calls == 2);
  CHECK(rows.at("range").total_seconds == rows.at("range").longest_seconds);
  CHECK(rows.at("add").calls == 1);
  CHECK(!rows.contains("open"));

  std::thread([] { ones({2}).neg(); }).join();
  profiler->stop();
  ones({2}).neg();
  rows = rows_of(*profiler);
  CHECK(rows.contains("open"));
  CHECK(!rows.contains("neg"));
  profiler.reset();
}

TEST_CASE("the trace has a complete event for each call, inside the one that made it") {
  const Tensor x = variable({2, 3});
  const Profiler profiler;
  const ProfileRange range("a \"step\"\n\xff");
  mm(x, x.t()).sum().backward();
  std::map<std::string, nlohmann::json> events;
  for (const nlohmann::json& event : trace_of(profiler)) events.try_emplace(event.at("name"), event);
  const nlohmann::json& step = events.at("a \"step\"\n\xef\xbf\xbd");
  const nlohmann::json& product = events.at("mm");
  CHECK(step.at("cat") == "range");
  CHECK(events.at("mm (backward)").at("cat") == "backward");
  CHECK(product.at("ph") == "X");
  CHECK(product.at("args").at("shapes") == "[2, 3] [3, 2]");
  CHECK(product.at("args").at("flops") == 24);
  const auto end_of = [](const nlohmann::json& event) {
    return event.at("ts").get<double>() + event.at("dur").get<double>();
  };
  CHECK(step.at("ts") < product.at("ts"));
  CHECK(end_of(product) < end_of(step));
  CHECK_ERROR(profiler.save_trace("no/such/folder/trace.json"), "no/such/folder", "cannot create");
}

TEST_CASE("a long profile has a bounded trace and rows, and still counts every call") {
  const Profiler profiler({.max_trace_events = 10});
  const int64_t calls = detail::ProfileLog::kMaxRows + 50;
  for (int64_t i = 0; i < calls; ++i) empty({i}, kMeta).neg();
  CHECK(rows_of(profiler).at("neg").calls == calls);
  CHECK(rows_of(profiler, {.by_shapes = true}).at("neg(other shapes)").calls == 50);
  CHECK(profiler.dropped_trace_events() == calls - 10);
  const nlohmann::json events = trace_of(profiler);
  CHECK(events.size() == 12);
  CHECK(events.back().at("args").at("dropped_events") == calls - 10);
  CHECK_ERROR(Profiler({.max_trace_events = -1}), "max_trace_events", "-1");
}

TEST_SUITE_END();

}  // namespace tenon::test
