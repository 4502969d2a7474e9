#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "dispatch.h"
#include "tenon/detail/type_name.h"
#include "tenon/operator.h"

namespace tenon {
namespace {

constexpr std::string_view kBuiltinPrefix = "tenon::";

// Never destroyed, and its entries never move.
struct Registry {
  std::recursive_mutex mutex;
  std::map<std::string, Operator, std::less<>> operators;
  bool declaring_builtins = false;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

std::atomic<bool> builtins_declared = false;

void check_declaration(const detail::OperatorRecord& record, size_t argument_count) {
  const size_t separator = record.name.find("::");
  TENON_CHECK(separator != std::string::npos && separator > 0 && !record.name.ends_with(':'),
              "the name needs a namespace, as in 'mine::swish'");
  TENON_CHECK(!registry().operators.contains(record.name), "an operator of that name is already declared");
  TENON_CHECK(
      registry().declaring_builtins || !record.name.starts_with(kBuiltinPrefix),
      "the namespace 'tenon' is reserved for the built-in operators; choose another, as in 'mine::swish'");
  TENON_CHECK(record.arguments.size() == argument_count,
              "the signature has {} arguments, but {} are named; the declaration must name each argument",
              argument_count, record.arguments.size());
  const bool through_reference = record.gradient_kind == GradientKind::ThroughReference;
  TENON_CHECK(
      record.reference || !through_reference,
      "the gradient is declared to come from the reference implementation, but the operator has none");
  TENON_CHECK(record.shape || through_reference,
              "the operator needs a shape rule, unless both its result and its gradient come from its "
              "reference implementation");
}

}  // namespace

void detail::ensure_builtins() {
  if (builtins_declared.load(std::memory_order_acquire)) return;
  const std::lock_guard lock(registry().mutex);
  if (builtins_declared || registry().declaring_builtins) return;
  registry().declaring_builtins = true;
  declare_builtins();
  registry().declaring_builtins = false;
  builtins_declared = true;
}

Operator& detail::register_operator(OperatorRecord record, size_t argument_count) {
  ensure_builtins();
  const std::lock_guard lock(registry().mutex);
  const std::string name = record.name;
  try {
    check_declaration(record, argument_count);
    for (const std::string& written : record.traits.writes) {
      const auto found = std::ranges::find(record.arguments, written);
      TENON_CHECK(found != record.arguments.end(),
                  "the declaration says that the operator writes to '{}', but no argument has that name",
                  written);
      record.written_arguments |= uint64_t{1} << (found - record.arguments.begin());
    }
  } catch (...) {
    rethrow_in(message("declaring '{}'", {name}));
  }
  Operator& op = registry().operators.try_emplace(name, std::move(record)).first->second;
  op.record().label =
      std::string_view(op.name()).substr(registry().declaring_builtins ? kBuiltinPrefix.size() : 0);
  return op;
}

void detail::register_kernel(Operator& op, DeviceType device, DtypeSet dtypes, ErasedFunction kernel) {
  const std::lock_guard lock(registry().mutex);
  TENON_CHECK(op.record().shape && !op.traits().view,
              "{}: a kernel can be registered only for an operator that has a shape rule and is not a view",
              op.name());
  TENON_CHECK(kernel && static_cast<int>(device) < kMaxDeviceTypes,
              "{}: registering a kernel needs a function that is not null and a valid device type",
              op.name());
  auto kernels = op.record().kernels[static_cast<int>(device)];
  for (int i = 0; i < kDtypeCount; ++i) {
    const auto dtype = static_cast<Dtype>(i);
    if (!dtypes.contains(dtype)) continue;
    TENON_CHECK(!kernels[i], "{}: there is already a kernel for {} on {}", op.name(), dtype, device);
    kernels[i] = kernel;
  }
  op.record().kernels[static_cast<int>(device)] = kernels;
}

std::vector<const Operator*> list_operators() {
  detail::ensure_builtins();
  const std::lock_guard lock(registry().mutex);
  std::vector<const Operator*> all;
  all.reserve(registry().operators.size());
  for (const auto& entry : registry().operators) all.push_back(&entry.second);
  return all;
}

const Operator& find_operator(std::string_view name) {
  detail::ensure_builtins();
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().operators.find(name);
  TENON_CHECK(found != registry().operators.end(),
              "find_operator: no operator is named '{}'; names are qualified, as in 'tenon::add'", name);
  return found->second;
}

Operator& detail::find_operator(std::string_view name, const std::type_info& signature) {
  const Operator& op = tenon::find_operator(name);
  TENON_CHECK(*op.record().signature == signature,
              "Op::find: the signature of '{}' is {}, but {} was asked for", name,
              demangled(op.record().signature->name()), demangled(signature.name()));
  return const_cast<Operator&>(op);
}

bool Operator::has_kernel(DeviceType device, Dtype dtype) const {
  return static_cast<int>(device) < detail::kMaxDeviceTypes &&
         record_.kernels[static_cast<int>(device)][static_cast<int>(dtype)] != nullptr;
}

std::vector<Tensor> Operator::call(const std::vector<Value>& arguments) const {
  return record_.call_boxed(*this, arguments, false);
}

std::vector<Tensor> Operator::call_reference(const std::vector<Value>& arguments) const {
  TENON_CHECK(
      has_reference(),
      "{}: call_reference needs a reference implementation, but this operator is a primitive and has none",
      record_.label);
  return record_.call_boxed(*this, arguments, true);
}

}  // namespace tenon
