// The fields that a model needs are spelt out here, under the names that onnx.proto gives them.

#include "model_file.h"

#include <filesystem>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "core/src/io/file.h"
#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"

namespace tenon::onnx {
namespace {

using protozero::pbf_writer;

enum ModelField : uint8_t { kIrVersion = 1, kProducerName = 2, kGraph = 7, kOpsetImport = 8 };
enum OpsetField : uint8_t { kVersion = 2 };
enum GraphField : uint8_t {
  kNode = 1,
  kGraphName = 2,
  kInitializer = 5,
  kGraphInput = 11,
  kGraphOutput = 12
};
enum NodeField : uint8_t { kNodeInput = 1, kNodeOutput = 2, kNodeName = 3, kOpType = 4, kAttribute = 5 };
enum AttributeField : uint8_t { kAttributeName = 1, kF = 2, kI = 3, kS = 4, kInts = 8, kAttributeType = 20 };
enum TensorField : uint8_t {
  kDims = 1,
  kDataType = 2,
  kTensorName = 8,
  kRawData = 9,
  kExternalData = 13,
  kDataLocation = 14
};
enum EntryField : uint8_t { kKey = 1, kValue = 2 };
enum ValueInfoField : uint8_t { kValueName = 1, kType = 2 };
enum TypeField : uint8_t { kTensorType = 1 };
enum TensorTypeField : uint8_t { kElemType = 1, kShape = 2 };
enum ShapeField : uint8_t { kDim = 1 };
enum DimensionField : uint8_t { kDimValue = 1, kDimParam = 2 };

constexpr int64_t kOpset = 20;
constexpr int64_t kIrVersionOfOpset = 9;
// A protocol buffer holds less than 2 GiB.
constexpr int64_t kLargestFile = INT32_MAX;
// Runtimes need the small tensors, such as shapes, before they open the external data. They map the others.
constexpr int64_t kSmallBytes = 1024;
constexpr int64_t kAlignment = 4096;

int64_t size_bytes(const Tensor& tensor) { return tensor.numel() * tensor.element_size(); }

// The start of a field whose bytes are written straight to the file.
std::string field_header(uint32_t field, int64_t length) {
  std::string header;
  protozero::add_varint_to_buffer(
      &header, field << 3U | static_cast<uint32_t>(protozero::pbf_wire_type::length_delimited));
  protozero::add_varint_to_buffer(&header, length);
  return header;
}

void write_elements(detail::AtomicOutputFile& file, const Tensor& tensor) {
  if (tensor.numel() > 0) file.write(bytes_of(detail::contiguous_on_host(tensor, tensor.dtype())));
}

void add_attribute(pbf_writer& node, const Attribute& attribute) {
  constexpr int32_t kTypes[] = {2, 1, 3, 7};  // of AttributeProto, in the order of the variant
  pbf_writer fields(node, kAttribute);
  fields.add_string(kAttributeName, attribute.name);
  fields.add_enum(kAttributeType, kTypes[attribute.value.index()]);
  if (const auto* integer = std::get_if<int64_t>(&attribute.value)) fields.add_int64(kI, *integer);
  if (const auto* real = std::get_if<float>(&attribute.value)) fields.add_float(kF, *real);
  if (const auto* text = std::get_if<std::string>(&attribute.value)) fields.add_string(kS, *text);
  if (const auto* list = std::get_if<std::vector<int64_t>>(&attribute.value)) {
    for (const int64_t integer : *list) fields.add_int64(kInts, integer);
  }
}

void add_port(pbf_writer& graph, GraphField field, const std::string& name, const Port& port) {
  // A nested writer would drop the empty shape of a number, which then would mean any shape.
  std::string shape;
  for (size_t d = 0; d < port.sizes.size(); ++d) {
    pbf_writer dims(shape);
    pbf_writer dim(dims, kDim);
    const int64_t size = port.sizes[d];
    if (size >= 0) dim.add_int64(kDimValue, size);
    if (size < 0)
      dim.add_string(kDimParam, size == Port::kBatch ? "batch" : detail::message("{}_size_{}", {name, d}));
  }
  pbf_writer info(graph, field);
  info.add_string(kValueName, name);
  pbf_writer type(info, kType);
  pbf_writer tensor(type, kTensorType);
  tensor.add_int64(kElemType, onnx_type(port.wire.dtype));
  tensor.add_message(kShape, shape);
}

struct Initializer {
  std::string name;
  Tensor value;
  /// Its field in the graph, up to its elements if those follow.
  std::string header = {};
  int64_t external_offset = -1;
};

// The graph's fields, but for its initializers, which are listed.
class Encoder {
 public:
  Encoder(const Graph& graph, const SaveOptions& options) : names_(graph.nodes.size()) {
    for (const auto* list : {&options.input_names, &options.output_names})
      taken_.insert(list->begin(), list->end());
    for (const auto& [name, tensor] : options.state) {
      if (tensor.defined()) state_.emplace(tensor.impl().storage.get(), std::pair(name, tensor));
    }
    pbf_writer writer(fields);
    writer.add_string(kGraphName, "model");
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      names_[graph.inputs[i].wire.node] = {options.input_names[i]};
      add_port(writer, kGraphInput, options.input_names[i], graph.inputs[i]);
    }
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      const Node& node = graph.nodes[i];
      if (node.value.defined()) {
        names_[i] = {add_initializer(node)};
      } else if (node.type != kInput) {
        for (int output = 0; output < node.outputs; ++output) names_[i].push_back(new_name(node.type));
        add_node(writer, node, names_[i]);
      }
    }
    // An output may be an input, a weight or another output, so each gets a node of its own.
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      add_node(writer, {.type = "Identity", .inputs = {graph.outputs[i].wire}}, {options.output_names[i]});
      add_port(writer, kGraphOutput, options.output_names[i], graph.outputs[i]);
    }
  }

  std::string fields;
  std::vector<Initializer> initializers;

 private:
  std::string new_name(std::string_view stem) {
    std::string name;
    while (name.empty() || !taken_.insert(name).second) name = detail::message("/{}_{}", {stem, count_++});
    return name;
  }

  std::string add_initializer(const Node& node) {
    const Tensor& value = node.value;
    if (node.type == kConstant) {
      std::string& name =
          constants_[{detail::message("{} {}", {value.dtype(), value.sizes()}), bytes_of(value)}];
      if (name.empty()) initializers.push_back({name = new_name("constant"), value});
      return name;
    }
    for (auto [entry, end] = state_.equal_range(value.impl().storage.get()); entry != end; ++entry) {
      const auto& [name, tensor] = entry->second;
      if (is_same_weight(tensor, value) && !name.empty() && taken_.insert(name).second)
        return initializers.emplace_back(Initializer{name, value}).name;
    }
    return initializers.emplace_back(Initializer{new_name("weight"), value}).name;
  }

  void add_node(pbf_writer& graph, const Node& node, const std::vector<std::string>& outputs) const {
    pbf_writer writer(graph, kNode);
    for (const Wire input : node.inputs)
      writer.add_string(kNodeInput, input ? names_[input.node][input.output] : "");
    for (const std::string& output : outputs) writer.add_string(kNodeOutput, output);
    writer.add_string(kNodeName, outputs[0]);
    writer.add_string(kOpType, node.type.data(), node.type.size());
    for (const Attribute& attribute : node.attributes) add_attribute(writer, attribute);
  }

  std::vector<std::vector<std::string>> names_;  // of each node's outputs
  std::set<std::string> taken_;
  int64_t count_ = 0;
  std::multimap<const detail::Storage*, std::pair<std::string, Tensor>> state_;
  std::map<std::pair<std::string, std::string_view>, std::string> constants_;
};

// Sets the headers, and returns the length of the graph. `data_name` is empty if there is no external data.
int64_t lay_out(Encoder& graph, const std::string& data_name) {
  int64_t length = std::ssize(graph.fields);
  int64_t data_end = 0;
  for (Initializer& initializer : graph.initializers) {
    const int64_t bytes = size_bytes(initializer.value);
    const bool is_external = !data_name.empty() && bytes >= kSmallBytes;
    std::string fields;
    pbf_writer tensor(fields);
    for (const int64_t size : initializer.value.sizes()) tensor.add_int64(kDims, size);
    tensor.add_int64(kDataType, onnx_type(initializer.value.dtype()));
    tensor.add_string(kTensorName, initializer.name);
    if (is_external) {
      initializer.external_offset = detail::round_up(data_end, kAlignment);
      data_end = initializer.external_offset + bytes;
      tensor.add_enum(kDataLocation, 1);
      for (const auto& [key, value] : {std::pair("location", data_name),
                                       {"offset", std::to_string(initializer.external_offset)},
                                       {"length", std::to_string(bytes)}}) {
        pbf_writer entry(tensor, kExternalData);
        entry.add_string(kKey, key);
        entry.add_string(kValue, value);
      }
    } else {
      fields += field_header(kRawData, bytes);
    }
    const int64_t following = is_external ? 0 : bytes;
    initializer.header = field_header(kInitializer, std::ssize(fields) + following) + fields;
    length += std::ssize(initializer.header) + following;
  }
  return length;
}

void write_data(const std::string& path, const std::vector<Initializer>& initializers) {
  detail::AtomicOutputFile file(path);
  int64_t end = 0;
  for (const Initializer& initializer : initializers) {
    if (initializer.external_offset < 0) continue;
    file.write(std::string(initializer.external_offset - end, '\0'));
    write_elements(file, initializer.value);
    end = initializer.external_offset + size_bytes(initializer.value);
  }
  file.commit();
}

std::string data_path(const std::string& path, int generation) {
  return generation == 0 ? path + ".data" : detail::message("{}.{}.data", {path, generation});
}

// The data file that the model at `path` names, if any. Other generations may belong to renamed models.
std::string data_of_model(const std::string& path, int last_generation) {
  constexpr int64_t kLargestGraph = int64_t{64} << 20;
  for (int generation = 0; generation <= last_generation; ++generation) {
    const std::filesystem::path data = data_path(path, generation);
    if (exists(data) && std::filesystem::is_regular_file(path) &&
        detail::InputFile(path).read_up_to(0, kLargestGraph).find(data.filename()) != std::string::npos)
      return data;
  }
  return "";
}

}  // namespace

void write_model(const Graph& graph, const std::string& path, const SaveOptions& options) {
  std::string start;
  pbf_writer model(start);
  model.add_int64(kIrVersion, kIrVersionOfOpset);
  model.add_string(kProducerName, "Tenon");
  pbf_writer(model, kOpsetImport).add_int64(kVersion, kOpset);

  Encoder encoder(graph, options);
  int64_t length = lay_out(encoder, "");
  const bool has_data = options.external_data || length > kLargestFile - kSmallBytes;
  // An older model needs its data until the new one has replaced it, so the new data gets a name that is
  // free.
  int generation = 0;
  while (std::filesystem::exists(data_path(path, generation))) ++generation;
  const std::string data = data_path(path, generation);
  if (has_data) length = lay_out(encoder, std::filesystem::path(data).filename());

  detail::AtomicOutputFile file(path);
  file.write(start + field_header(kGraph, length) + encoder.fields);
  for (const Initializer& initializer : encoder.initializers) {
    file.write(initializer.header);
    if (initializer.external_offset < 0) write_elements(file, initializer.value);
  }
  const std::string old_data = data_of_model(path, generation + 1);
  if (has_data) write_data(data, encoder.initializers);
  file.commit();
  std::error_code ignored;
  if (!old_data.empty()) std::filesystem::remove(old_data, ignored);
}

}  // namespace tenon::onnx
