// Puts every built-in operator through check_op, one check at a time.

#include <algorithm>

#include "checks.h"
#include "sealed_device.h"

namespace tenon::test {
namespace {

// Tests declare operators of their own, under other namespaces.
std::vector<const Operator*> builtins() {
  std::vector<const Operator*> all = list_operators();
  std::erase_if(all, [](const Operator* op) { return !op->name().starts_with("tenon::"); });
  return all;
}

void check_builtins(OpCheck check, std::optional<Device> device = std::nullopt) {
  for (const auto& [name, entry] : builtin_samples()) {
    const CheckOpResult result =
        check_op(find_operator(name), entry.samples,
                 {.reads_strides = entry.reads_strides, .device = device, .only = check});
    report(result && result.skipped.empty() ? "" : to_string(result), __FILE__, __LINE__);
  }
}

}  // namespace

TEST_SUITE_BEGIN("registry_walk");

TEST_CASE("every operator has samples, and a gradient or a declared lack of one") {
  for (const Operator* op : builtins()) {
    CAPTURE(op->name());
    CHECK(builtin_samples().contains(op->name()));
  }
  CHECK(builtins().size() == builtin_samples().size());
  check_builtins(OpCheck::Coverage);
}

TEST_CASE("kernels agree with the float64 reference, in every dtype and on every SIMD target") {
  on_each_simd_target([] { check_builtins(OpCheck::Values); });
}

TEST_CASE("references give the kernels' dtypes, and leave their inputs alone") {
  check_builtins(OpCheck::Effects);
}

TEST_CASE("strides change neither results nor gradients") { check_builtins(OpCheck::Strides); }

TEST_CASE("first and second derivatives match finite differences") { check_builtins(OpCheck::Derivatives); }

TEST_CASE("float32 gradients, which run on the fast kernels, match float64's") {
  on_each_simd_target([] { check_builtins(OpCheck::Float32Gradients); });
}

TEST_CASE("forward mode and batched gradients match finite differences") {
  check_builtins(OpCheck::ForwardMode);
}

TEST_CASE("vmap gives the results and gradients of a loop") { check_builtins(OpCheck::Batching); }

TEST_CASE("every operator runs under vmap without a loop over the examples") {
  for (const Operator* op : builtins()) {
    if (op->name() == "tenon::arange") continue;  // it takes no tensor
    CAPTURE(op->name());
    const bool is_pointwise = op->traits().pointwise && !op->traits().random;
    CHECK((op->has_reference() || op->traits().view || is_pointwise || op->record().batch_rule != nullptr));
  }
}

TEST_CASE("kMeta gives the CPU's shapes, strides and dtypes, forward and backward") {
  check_builtins(OpCheck::Meta);
}

TEST_CASE("every reference ends in the primitives: a device with those alone matches the CPU") {
  check_builtins(OpCheck::OtherDevice, sealed_device());
}

TEST_CASE("the manual lists exactly the primitives") {
  const std::string manual = read_file(TENON_SOURCE_DIR "/docs/backends.md");
  const size_t start = manual.find("The primitives are");
  REQUIRE(start != std::string::npos);
  const std::string paragraph = manual.substr(start, manual.find('.', start) - start);
  int64_t primitives = 0;
  for (const Operator* op : builtins()) {
    // Every back end gets copy, to and fill from its Backend, so kMeta has those too.
    if (op->has_reference() || op->traits().view || op->has_kernel(kMeta, kFloat32)) continue;
    if (op->name().starts_with("tenon::linalg_")) continue;  // it goes by way of the host
    CAPTURE(op->name());
    CHECK(paragraph.find("`" + op->name().substr(7) + "`") != std::string::npos);
    ++primitives;
  }
  CHECK(std::ranges::count(paragraph, '`') == 2 * primitives);
}

TEST_SUITE_END();

}  // namespace tenon::test
