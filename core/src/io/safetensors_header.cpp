#include "safetensors_header.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/src/tensor/layout.h"

namespace tenon::detail {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little);

constexpr int64_t kLengthBytes = 8;
constexpr int64_t kMaxJsonBytes = 100'000'000;  // the format's own limit
constexpr int64_t kMaxJsonValues = 4'000'000;   // a tensor takes about eight
constexpr int64_t kMaxJsonDepth = 16;           // a header needs three levels
constexpr const char* kMetadataKey = "__metadata__";

// A parsed document takes fifty times the memory of a hostile text, so a first pass only counts.
struct JsonLimits final : Json::json_sax_t {
  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(int64_t /*value*/) override { return count(); }
  bool number_unsigned(uint64_t /*value*/) override { return count(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return count(); }
  bool string(std::string& /*value*/) override { return count(); }
  bool binary(Json::binary_t& /*value*/) override { return count(); }
  bool start_object(size_t /*size*/) override { return enter(); }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool end_object() override { return --depth >= 0; }
  bool end_array() override { return --depth >= 0; }
  bool key(std::string& /*name*/) override {
    outer_keys += depth == 1 ? 1 : 0;
    return true;
  }
  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    // The message quotes the last token, which may be most of the file.
    TENON_FAIL("{}", std::string_view(error.what()).substr(0, 200));
  }

  bool count() {
    TENON_CHECK(++values <= kMaxJsonValues, "the JSON has more than {} values", kMaxJsonValues);
    return true;
  }
  bool enter() {
    TENON_CHECK(++depth <= kMaxJsonDepth, "the JSON is nested more than {} deep", kMaxJsonDepth);
    return count();
  }

  int64_t values = 0;
  int64_t depth = 0;
  size_t outer_keys = 0;
};

// Returns how many keys the outermost object spells, repeats included.
size_t check_limits(const std::string& text) {
  TENON_CHECK(std::ssize(text) <= kMaxJsonBytes, "the JSON is longer than {} bytes", kMaxJsonBytes);
  // The parser would take a zero for the end.
  TENON_CHECK(text.find('\0') == std::string::npos, "the JSON holds a zero byte");
  JsonLimits limits;
  Json::sax_parse(text, &limits);
  return limits.outer_keys;
}

// Calls `read` with the object that `text` spells.
template <class Read>
void parse_object(const std::string& text, const char* what, const Read& read) {
  const std::string damaged = message("the {} is damaged", {what});
  Json object;
  try {
    const size_t keys = check_limits(text);
    object = Json::parse(text);
    TENON_CHECK(object.is_object(), "the text is not a JSON object");
    TENON_CHECK(object.size() == keys, "the JSON holds a name twice");
  } catch (...) {
    rethrow_in(damaged);
  }
  try {
    read(object);
  } catch (const Json::exception& error) {
    TENON_FAIL("{}: {}", damaged, error.what());
  }
}

std::string dump(const Json& json, int indent) try {
  return json.dump(indent);
} catch (const Json::exception& error) {
  TENON_FAIL("tensor names and metadata must be valid UTF-8: {}", error.what());
}

std::vector<int64_t> counts_in(const Json& list) {
  const auto is_count = [](const Json& n) {
    return n.is_number_unsigned() && n.get<uint64_t>() <= INT64_MAX;
  };
  TENON_CHECK(list.is_array() && std::ranges::all_of(list, is_count),
              "the shape and the data offsets must be lists of whole numbers from 0 to 2^63 - 1");
  TENON_CHECK(std::ssize(list) <= kMaxFileRank,
              "the shape or the offsets list {} numbers, but the limit is {} dimensions", list.size(),
              kMaxFileRank);
  return list.get<std::vector<int64_t>>();
}

// `data_begin` is where the header ends, which is what its offsets count from.
StoredTensor parse_entry(const std::string& name, const Json& fields,
                         const std::shared_ptr<const ByteSource>& file, int64_t data_begin) try {
  const auto& dtype_name = fields.at("dtype").get_ref<const std::string&>();
  const StoredType* type = find_stored_type(&StoredType::safetensors, dtype_name);
  TENON_CHECK(type, "Tenon has no dtype {}", dtype_name);
  const std::vector<int64_t> sizes = counts_in(fields.at("shape"));
  const std::vector<int64_t> range = counts_in(fields.at("data_offsets"));
  const int64_t count = checked_numel(sizes);
  TENON_CHECK(range.size() == 2 && range[1] - range[0] == count * type->size_bytes &&
                  range[1] <= INT64_MAX - data_begin,
              "{} of shape {} takes {} bytes, but the data offsets in the header are {}", type->torch,
              IntArrayRef(sizes), count * type->size_bytes, IntArrayRef(range));
  return {name, std::make_shared<StoredElements>(StoredElements{file, data_begin + range[0], count, type}),
          sizes, contiguous_strides(sizes)};
} catch (...) {
  rethrow_in(message("tensor '{}'", {name}));
}

}  // namespace

FileContents read_header(const std::shared_ptr<const ByteSource>& file) {
  const std::string start = file->read_up_to(0, kLengthBytes + 1);
  const int64_t room = file->size_bytes() - kLengthBytes;
  TENON_CHECK(room > 0, "{} bytes are too few for a safetensors file", file->size_bytes());
  int64_t length = 0;
  std::memcpy(&length, start.data(), kLengthBytes);
  TENON_CHECK(length >= 0 && length <= kMaxJsonBytes,
              "this is not a safetensors file, a .npz file or a PyTorch file; read as safetensors, its "
              "header would be longer than the limit of {} bytes",
              kMaxJsonBytes);
  TENON_CHECK(length <= room, "the file is cut short: it has {} of the header's {} bytes", room, length);
  TENON_CHECK(start[kLengthBytes] == '{', "the header is damaged: it does not start with a brace");

  const int64_t data_begin = kLengthBytes + length;
  FileContents header;
  parse_object(file->read_up_to(kLengthBytes, length), "header", [&](const Json& object) {
    for (const auto& [name, fields] : object.get_ref<const Json::object_t&>()) {
      if (name != kMetadataKey) {
        header.tensors.push_back(parse_entry(name, fields, file, data_begin));
      } else if (!fields.is_null()) {
        header.metadata = fields.get<Metadata>();
      }
    }
  });
  std::ranges::sort(header.tensors, {}, [](const StoredTensor& t) {
    return std::tie(t.elements->begin, t.elements->count, t.name);
  });
  int64_t covered = 0;
  for (const StoredTensor& tensor : header.tensors) {
    const StoredElements& elements = *tensor.elements;
    TENON_CHECK(
        elements.begin - data_begin == covered,
        "the header is damaged: tensor '{}' starts at byte {}, but the previous tensor ends at byte {}",
        tensor.name, elements.begin - data_begin, covered);
    covered += elements.count * elements.type->size_bytes;
  }
  TENON_CHECK(covered == room - length,
              "the file is {}: the header describes {} bytes of data, and there are {}",
              covered > room - length ? "cut short" : "too long", covered, room - length);
  return header;
}

std::string header_bytes(const StateDict& tensors, const Metadata& metadata) {
  Json header = {{kMetadataKey, metadata}};
  int64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    TENON_CHECK(name != kMetadataKey,
                "a tensor cannot be named '{}', since the safetensors format reserves that name", name);
    TENON_CHECK(tensor.dim() <= kMaxFileRank, "tensor '{}' has {} dimensions, and the limit is {}", name,
                tensor.dim(), kMaxFileRank);
    header[name] = {{"dtype", stored_type_of(tensor.dtype()).safetensors},
                    {"shape", tensor.sizes().vec()},
                    {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
  }
  std::string text = dump(header, -1);
  text.resize(round_up(std::ssize(text), 8), ' ');
  try {
    check_limits(text);
  } catch (...) {
    rethrow_in("no load would accept the header");
  }
  const int64_t length = std::ssize(text);
  return text.insert(0, reinterpret_cast<const char*>(&length), kLengthBytes);
}

WeightMap read_index(const InputFile& file) {
  TENON_CHECK(file.size_bytes() <= kMaxJsonBytes, "the index of shards must have at most {} bytes, got {}",
              kMaxJsonBytes, file.size_bytes());
  WeightMap shards;
  parse_object(file.read_up_to(0, kMaxJsonBytes), "index",
               [&](const Json& object) { shards = object.at("weight_map").get<WeightMap>(); });
  for (const auto& [name, shard] : shards) {
    TENON_CHECK(shard.find_first_of(std::string_view("/\0", 2)) == std::string::npos,
                "the index puts '{}' in '{}', which is not a file of its own folder; a shard must be a plain "
                "file name, in the same folder as the index",
                name, shard);
  }
  return shards;
}

std::string index_text(const WeightMap& shards, int64_t total_bytes) {
  return dump({{"metadata", {{"total_size", total_bytes}}}, {"weight_map", shards}}, 2) + "\n";
}

}  // namespace tenon::detail
