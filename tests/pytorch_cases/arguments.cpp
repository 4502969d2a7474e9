#include "arguments.h"

#include <tenon/ops.h>

#include <cstdlib>
#include <map>
#include <nlohmann/json.hpp>

namespace tenon::cases {
namespace {

bool is_tensor(const Json& json) { return json.is_object() && json.contains("values"); }

std::optional<int64_t> bound_from(const Json& bound) {
  return bound.is_null() ? std::nullopt : std::optional(bound.get<int64_t>());
}

}  // namespace

Device device_under_test() {
  const char* name = std::getenv("TENON_CASES_DEVICE");
  return name != nullptr ? Device(name) : kCPU;
}

Dtype dtype_from(const Json& name) {
  for (int i = 0; i < detail::kDtypeCount; ++i) {
    if (name == to_string(static_cast<Dtype>(i))) return static_cast<Dtype>(i);
  }
  throw std::invalid_argument("no dtype is called " + name.dump());
}

double real_from(const Json& number) {
  return number.is_string() ? std::stod(number.get<std::string>()) : number.get<double>();
}

Tensor tensor_from(const Json& values, Dtype dtype) {
  const Tensor wide = empty({std::ssize(values)}, is_floating_point(dtype) ? kFloat64 : kInt64);
  for (size_t i = 0; i < values.size(); ++i) {
    if (wide.is_floating_point()) {
      wide.data_ptr<double>()[i] = real_from(values[i]);
    } else {
      wide.data_ptr<int64_t>()[i] = values[i].get<int64_t>();
    }
  }
  return wide.to(dtype);
}

Arguments::Arguments(const Json& call, bool in_place) {
  for (size_t i = 1; i < call.size(); ++i) {
    Argument& argument = items.emplace_back(Argument{&call[i], {}});
    if (is_tensor(call[i])) argument.tensors.push_back(build(call[i], in_place && i == 1));
    if (!call[i].is_array()) continue;
    for (const Json& item : call[i]) {
      if (is_tensor(item)) argument.tensors.push_back(build(item, false));
    }
  }
}

Tensor Arguments::build(const Json& spec, bool written) {
  const auto sizes = spec.at("sizes").get<std::vector<int64_t>>();
  const auto laid_out = [&](const Tensor& storage) {
    if (!spec.contains("strides")) return storage;
    return storage.as_strided(sizes, spec["strides"].get<std::vector<int64_t>>(), spec.value("offset", 0));
  };
  Tensor storage = tensor_from(spec.at("values"), dtype_from(spec.at("dtype"))).to(device_under_test());
  if (!spec.contains("strides")) storage = storage.view(sizes).detach();
  const Tensor leaf = (written ? storage : laid_out(storage)).detach().requires_grad_(spec.contains("grad"));
  if (written) storage = leaf.clone();
  if (leaf.requires_grad()) leaves.push_back(leaf);
  specs.push_back(&spec);
  storages.push_back(storage);
  return tensors.emplace_back(written ? laid_out(storage) : leaf);
}

bool is_absent(const Argument& argument) { return argument.json->is_null(); }

#define READER(Type) \
  template <>        \
  Type read_present<Type>(const Argument& argument)

READER(Tensor) { return argument.tensors.at(0); }
READER(TensorList) { return argument.tensors; }
READER(bool) { return argument.json->get<bool>(); }
READER(int64_t) { return argument.json->get<int64_t>(); }
READER(double) { return real_from(*argument.json); }
READER(std::string_view) { return argument.json->get_ref<const std::string&>(); }
READER(std::string) { return argument.json->get<std::string>(); }
READER(Dtype) { return dtype_from(*argument.json); }
READER(Generator) { return Generator(argument.json->at("seed").get<uint64_t>()); }
READER(IntArrayRef) { return argument.integers = argument.json->get<std::vector<int64_t>>(); }

READER(OptionalIntArrayRef) {
  if (is_absent(argument)) return std::nullopt;
  return read_present<IntArrayRef>(argument);
}

READER(ArrayRef<double>) {
  argument.reals.clear();
  for (const Json& number : *argument.json) argument.reals.push_back(real_from(number));
  return argument.reals;
}

READER(PerAxis<int64_t>) {
  return is_absent(argument) ? PerAxis<int64_t>() : PerAxis(read_present<IntArrayRef>(argument));
}

READER(PerAxis<double>) {
  return is_absent(argument) ? PerAxis<double>() : PerAxis(read_present<ArrayRef<double>>(argument));
}

READER(Scalar) {
  const Json& json = *argument.json;
  if (json.is_boolean()) return json.get<bool>();
  return json.is_number_integer() ? Scalar(json.get<int64_t>()) : Scalar(real_from(json));
}

READER(MemoryFormat) {
  if (*argument.json == "channels_last") return MemoryFormat::ChannelsLast;
  return *argument.json == "preserve_format" ? MemoryFormat::Preserve : MemoryFormat::Contiguous;
}

READER(Reduction) {
  if (*argument.json == "batchmean") return Reduction::BatchMean;
  if (*argument.json == "none") return Reduction::None;
  return *argument.json == "mean" ? Reduction::Mean : Reduction::Sum;
}

READER(TensorOptions) {
  const TensorOptions options = requires_grad(argument.json->contains("requires_grad"));
  return argument.json->contains("dtype") ? options.dtype(dtype_from(argument.json->at("dtype"))) : options;
}

READER(std::vector<indexing::TensorIndex>) {
  std::vector<indexing::TensorIndex> items;
  size_t next_tensor = 0;
  for (const Json& item : *argument.json) {
    if (item.is_null()) {
      items.emplace_back(indexing::None);
    } else if (item.is_string()) {
      items.emplace_back(indexing::Ellipsis);
    } else if (item.is_boolean()) {
      items.emplace_back(item.get<bool>());
    } else if (item.is_number()) {
      items.emplace_back(item.get<int64_t>());
    } else if (is_tensor(item)) {
      items.emplace_back(argument.tensors.at(next_tensor++));
    } else {
      const Json& bounds = item.at("slice");
      items.emplace_back(
          indexing::Slice(bound_from(bounds[0]), bound_from(bounds[1]), bound_from(bounds[2])));
    }
  }
  return items;
}

}  // namespace tenon::cases
