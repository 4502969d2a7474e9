#include "torch_objects.h"

#include <cstring>
#include <set>

#include "core/src/tensor/layout.h"
#include "npy.h"

namespace tenon::detail {
namespace {

using Object = PickleObject;
using Kind = Object::Kind;

constexpr int kMaxDepth = 64;
// A small pickle can share its containers so that they hold 2^64 values, so the walk has a budget.
constexpr int64_t kLeastVisits = 20'000;
constexpr int64_t kVisitsPerByte = 4;
constexpr int64_t kMostVisits = 2'000'000;
constexpr int64_t kTextBytesPerVisit = 256;

// What a call of each name that is accepted stands for. The comments give the arguments.
enum class Meaning : uint8_t {
  Tensor,          // (storage, offset, sizes, strides, requires_grad, hooks, flags), or only the first four
  TypedTensor,     // the same, with a dtype before the flags
  FirstArgument,   // a tensor or a list, and then what does not change its values
  WithAttributes,  // (a constructor, a class, the constructor's arguments, the attributes)
  Mapping,         // (), or (a mapping or a list of pairs)
  Device,          // (type, index), or (type)
  EncodedBytes,    // (text, "latin1"), or ()
  NumpyScalar,     // (dtype, bytes)
  NumpyArray,      // anything; its state is (version, sizes, dtype, is_fortran, bytes)
  NumpyBuffer,     // (bytes, dtype, sizes, order)
  OnlyArgument,    // It appears only as an argument of another.
};

constexpr std::pair<std::string_view, Meaning> kNames[] = {
    {"torch._utils._rebuild_tensor", Meaning::Tensor},
    {"torch._utils._rebuild_tensor_v2", Meaning::Tensor},
    {"torch._utils._rebuild_tensor_v3", Meaning::TypedTensor},
    {"torch._utils._rebuild_parameter", Meaning::FirstArgument},
    {"torch._utils._rebuild_parameter_with_state", Meaning::FirstArgument},
    {"torch._utils._rebuild_device_tensor_from_cpu_tensor", Meaning::FirstArgument},
    {"torch._utils._rebuild_device_tensor_from_numpy", Meaning::FirstArgument},
    {"torch.nn.parameter.Parameter", Meaning::FirstArgument},
    {"torch._tensor._rebuild_from_type_v2", Meaning::WithAttributes},
    {"torch.Tensor", Meaning::OnlyArgument},
    {"torch.Size", Meaning::FirstArgument},
    {"torch.device", Meaning::Device},
    {"collections.OrderedDict", Meaning::Mapping},
    {"collections.Counter", Meaning::Mapping},
    {"collections.defaultdict", Meaning::Mapping},
    {"builtins.dict", Meaning::OnlyArgument},
    {"builtins.list", Meaning::OnlyArgument},
    {"builtins.set", Meaning::FirstArgument},
    {"builtins.bytes", Meaning::EncodedBytes},
    {"_codecs.encode", Meaning::EncodedBytes},
    {"numpy.dtype", Meaning::OnlyArgument},
    {"numpy.ndarray", Meaning::OnlyArgument},
    {"numpy.core.multiarray.scalar", Meaning::NumpyScalar},
    {"numpy._core.multiarray.scalar", Meaning::NumpyScalar},
    {"numpy.core.multiarray._reconstruct", Meaning::NumpyArray},
    {"numpy._core.multiarray._reconstruct", Meaning::NumpyArray},
    {"numpy.core.numeric._frombuffer", Meaning::NumpyBuffer},
    {"numpy._core.numeric._frombuffer", Meaning::NumpyBuffer},
};

std::optional<Meaning> meaning_of(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name, &std::pair<std::string_view, Meaning>::first);
  return found == std::end(kNames) ? std::nullopt : std::optional(found->second);
}

// For a dtype such as torch.float32, or a class such as torch.FloatStorage. Null for any other name.
const StoredType* torch_type(std::string_view name) {
  constexpr std::string_view kModule = "torch.";
  if (name == "torch.storage.UntypedStorage") return &stored_type_of(kUInt8);
  if (!name.starts_with(kModule)) return nullptr;
  return find_stored_type(name.ends_with("Storage") ? &StoredType::torch_storage : &StoredType::torch,
                          name.substr(kModule.size()));
}

void check_form(bool holds) {
  TENON_CHECK(holds, "the file's pickle data is damaged: a constructor has the wrong arguments");
}

const Object& as(Kind kind, const Object* object) {
  check_form(object != nullptr && object->kind == kind);
  return *object;
}

// Null if there are too few.
const Object* item(const Object& sequence, size_t index) {
  return index < as(Kind::Sequence, &sequence).items.size() ? sequence.items[index] : nullptr;
}

const Object& required(const Object* object) {
  check_form(object != nullptr);
  return *object;
}

const StoredType& type_named_by(const Object* name) {
  const StoredType* type = torch_type(as(Kind::Name, name).text);
  check_form(type != nullptr);
  return *type;
}

DimVector integers(const Object* sequence) {
  DimVector values;
  for (const Object* value : as(Kind::Sequence, sequence).items) {
    TENON_CHECK(std::ssize(values) < kMaxFileRank, "the tensor has more than {} dimensions", kMaxFileRank);
    values.push_back(as(Kind::Int, value).integer);
  }
  return values;
}

std::string key_text(const Object& key) {
  if (key.kind == Kind::Text || key.kind == Kind::LargeInt) return key.text;
  if (key.kind == Kind::Int) return number_text(key.integer);
  if (key.kind == Kind::Float) return number_text(key.real);
  if (key.kind == Kind::Bool) return key.integer != 0 ? "True" : "False";
  TENON_CHECK(key.kind == Kind::None,
              "a dictionary in the file has a key that is neither a string nor a number");
  return "None";
}

// Protocol 2 has no bytes, and spells each as the character with that code, in UTF-8.
std::string latin1_bytes(const std::string& utf8) {
  std::string bytes;
  bytes.reserve(utf8.size());
  for (size_t i = 0; i < utf8.size(); ++i) {
    const auto lead = static_cast<uint8_t>(utf8[i]);
    check_form(lead < 0x80 || ((lead == 0xC2 || lead == 0xC3) && i + 1 < utf8.size()));
    bytes += static_cast<char>(lead < 0x80 ? lead : lead << 6 | (utf8[++i] & 0x3F));
  }
  return bytes;
}

class BytesInMemory final : public ByteSource {
 public:
  explicit BytesInMemory(std::string bytes) : bytes_(std::move(bytes)) {}
  int64_t size_bytes() const override { return std::ssize(bytes_); }
  void read(int64_t offset, void* bytes, int64_t count) const override {
    std::memcpy(bytes, &bytes_[offset], count);
  }

 private:
  std::string bytes_;
};

class Flattener {
 public:
  Flattener(int64_t pickle_bytes, const StoragePlaces& storages)
      : storages_(&storages),
        visits_left_(std::clamp(kVisitsPerByte * pickle_bytes, kLeastVisits, kMostVisits)),
        text_bytes_left_(kTextBytesPerVisit * visits_left_) {}

  FileContents run(const Object& root) {
    try {
      visit(root, 0);
    } catch (...) {
      if (path_.empty()) throw;
      rethrow_in(message("'{}'", {path_.substr(1, 200)}));
    }
    return std::move(contents_);
  }

 private:
  void spend(size_t text_bytes) {
    text_bytes_left_ -= static_cast<int64_t>(text_bytes);
    TENON_CHECK(visits_left_ >= 0 && text_bytes_left_ >= 0,
                "the pickle holds too many values, or repeats its containers too often");
  }

  void visit(const Object& object, int depth) {
    TENON_CHECK(depth <= kMaxDepth, "a container in the file is nested more than {} deep, or holds itself",
                kMaxDepth);
    --visits_left_;
    spend(path_.size());
    switch (object.kind) {
      case Kind::None:
        return;
      case Kind::Bool:
        return add_number(object.integer != 0);
      case Kind::Int:
        return add_number(object.integer);
      case Kind::Float:
        return add_number(object.real);
      case Kind::LargeInt:
      case Kind::Text:
      case Kind::Name:
        return add_text(object.text);
      case Kind::Bytes:
        return add_bytes(object);
      case Kind::Dict:
        return visit_pairs(object, depth);
      case Kind::Call:
        return visit_call(object.callee->text, *object.arguments, object, depth);
      case Kind::External: {
        const auto elements = elements_of(StorageReference(object), nullptr);
        return add_tensor(elements, {elements->count}, {1});
      }
      case Kind::Sequence:
        for (size_t i = 0; i < object.items.size(); ++i)
          visit_under(std::to_string(i), *object.items[i], depth);
    }
  }

  void visit_under(const std::string& key, const Object& value, int depth) {
    const size_t length = path_.size();
    path_ += "." + key;
    visit(value, depth + 1);
    path_.resize(length);
  }

  void visit_pairs(const Object& mapping, int depth) {
    for (size_t i = 0; i < mapping.items.size(); i += 2) {
      visit_under(key_text(*mapping.items[i]), *mapping.items[i + 1], depth);
    }
  }

  void visit_call(const std::string& name, const Object& arguments, const Object& call, int depth) {
    const auto argument = [&](size_t index) { return item(arguments, index); };
    switch (meaning_of(name).value_or(Meaning::OnlyArgument)) {
      case Meaning::Tensor:
        return add_torch_tensor(arguments, nullptr, argument(6));
      case Meaning::TypedTensor:
        return add_torch_tensor(arguments, &type_named_by(argument(6)), argument(7));
      case Meaning::FirstArgument:
        return visit(required(argument(0)), depth + 1);
      case Meaning::WithAttributes: {
        const std::string& constructor = as(Kind::Name, argument(0)).text;
        check_form(constructor != name);
        return visit_call(constructor, required(argument(2)), call, depth + 1);
      }
      case Meaning::Mapping:
        return visit_mapping(argument(0), call, depth);
      case Meaning::Device:
        return add_text(as(Kind::Text, argument(0)).text + (argument(1) ? ":" + key_text(*argument(1)) : ""));
      case Meaning::EncodedBytes:
        return add_bytes(call);
      case Meaning::NumpyScalar:
        return add_numpy(argument(0), argument(1), {}, false);
      case Meaning::NumpyArray: {
        const Object& state = required(call.state);
        return add_numpy(item(state, 2), item(state, 4), integers(item(state, 1)),
                         required(item(state, 3)).integer != 0);
      }
      case Meaning::NumpyBuffer: {
        const std::string& order = as(Kind::Text, argument(3)).text;
        TENON_CHECK(order == "C" || order == "F",
                    "the file holds a NumPy array that is in neither C nor Fortran order");
        return add_numpy(argument(1), argument(0), integers(argument(2)), order == "F");
      }
      case Meaning::OnlyArgument:
        break;
    }
    TENON_FAIL("the file's pickle data calls {} where a tensor was expected", name);
  }

  // The state of an OrderedDict is its attributes, such as a state dict's _metadata, and is left out.
  void visit_mapping(const Object* initial, const Object& call, int depth) {
    if (initial != nullptr && initial->kind == Kind::Sequence) {
      for (const Object* pair : initial->items) {
        visit_under(key_text(required(item(*pair, 0))), required(item(*pair, 1)), depth);
      }
    } else if (initial != nullptr && initial->kind != Kind::Name) {
      visit(*initial, depth + 1);
    }
    visit_pairs(call, depth);
  }

  std::string new_name() {
    std::string name = path_.empty() ? "value" : path_.substr(1);
    TENON_CHECK(names_.insert(name).second,
                "two values get this same name when the keys of nested containers are joined with dots; "
                "rename one of them before saving");
    return name;
  }

  void add_text(const std::string& text) {
    spend(text.size());
    contents_.metadata[new_name()] = text;
  }

  void add_tensor(std::shared_ptr<const StoredElements> elements, IntArrayRef sizes, IntArrayRef strides,
                  int64_t offset = 0) {
    contents_.tensors.emplace_back(new_name(), std::move(elements), sizes, strides, offset);
  }

  template <class T>
  void add_number(T value) {
    const auto bytes =
        std::make_shared<BytesInMemory>(std::string(reinterpret_cast<const char*>(&value), sizeof value));
    add_tensor(shared_elements({bytes, 0, 1, &stored_type_of(dtype_of<T>)}), {}, {});
  }

  void add_bytes(const Object& object) {
    const auto bytes = bytes_of(object);
    add_tensor(shared_elements({bytes, 0, bytes->size_bytes(), &stored_type_of(kUInt8)}),
               {bytes->size_bytes()}, {1});
  }

  void add_torch_tensor(const Object& arguments, const StoredType* type, const Object* flags) {
    const bool has_flags = flags != nullptr && !flags->items.empty();
    TENON_CHECK(!has_flags,
                "the tensor is a lazily negated or conjugated view; call resolve_neg() before saving");
    const StorageReference storage(as(Kind::External, item(arguments, 0)));
    const int64_t offset = as(Kind::Int, item(arguments, 1)).integer;
    check_form(offset >= 0 && offset <= INT64_MAX - storage.offset);
    add_tensor(elements_of(storage, type), integers(item(arguments, 2)), integers(item(arguments, 3)),
               storage.offset + offset);
  }

  void add_numpy(const Object* dtype, const Object* data, IntArrayRef sizes, bool fortran_order) {
    // A dtype's argument is a code such as "f4", and the second item of its state is the byte order.
    const Object& description = as(Kind::Call, dtype);
    const std::string& byte_order = as(Kind::Text, item(required(description.state), 1)).text;
    const std::string& code = as(Kind::Text, item(*description.arguments, 0)).text;
    const NumpyArray array{byte_order + code, sizes, fortran_order};
    // The type is checked first, since an array of Python objects has a list in place of its bytes.
    array.type();
    const auto elements = shared_elements(array.elements(bytes_of(required(data)), 0));
    add_tensor(elements, sizes, array.strides());
  }

  // Python 2 saved bytes as text.
  std::shared_ptr<const ByteSource> bytes_of(const Object& object) {
    const bool is_encoded =
        object.kind == Kind::Call && meaning_of(object.callee->text) == Meaning::EncodedBytes;
    const Object* holder = is_encoded ? item(*object.arguments, 0) : &object;
    if (holder == nullptr) return std::make_shared<BytesInMemory>("");
    check_form(holder->kind == Kind::Text || holder->kind == Kind::Bytes);
    check_form(!is_encoded || as(Kind::Text, item(*object.arguments, 1)).text == "latin1");
    auto& bytes = bytes_[{holder, is_encoded}];
    if (!bytes)
      bytes = std::make_shared<BytesInMemory>(is_encoded ? latin1_bytes(holder->text) : holder->text);
    return bytes;
  }

  // `type` overrides that of the storage.
  std::shared_ptr<const StoredElements> elements_of(const StorageReference& storage, const StoredType* type) {
    const auto found = storages_->find(storage.key);
    TENON_CHECK(found != storages_->end(), "the file lacks the tensor's storage '{}'", storage.key);
    const StoragePlace& place = found->second;
    TENON_CHECK(place.size_bytes == storage.size_bytes,
                "the tensor's storage '{}' should have {} bytes, but has {}", storage.key, storage.size_bytes,
                place.size_bytes);
    if (type == nullptr) type = storage.type;
    return shared_elements(
        {place.source, place.begin, place.size_bytes / type->size_bytes, type, place.big_endian});
  }

  // Tensors that view the same bytes as the same type get the same elements, so that a load reads them once.
  std::shared_ptr<const StoredElements> shared_elements(const StoredElements& wanted) {
    auto& elements = elements_[{wanted.source.get(), wanted.begin, wanted.type, wanted.big_endian}];
    if (!elements) elements = std::make_shared<StoredElements>(wanted);
    return elements;
  }

  const StoragePlaces* storages_;
  int64_t visits_left_;
  int64_t text_bytes_left_;
  std::string path_;  // the keys that lead to the current object, each after a dot
  std::set<std::string> names_;
  std::map<std::pair<const Object*, bool>, std::shared_ptr<const ByteSource>> bytes_;
  std::map<std::tuple<const ByteSource*, int64_t, const StoredType*, bool>,
           std::shared_ptr<const StoredElements>>
      elements_;
  FileContents contents_;
};

}  // namespace

// Its fields are ("storage", class, key, device, count), and in the older format then (key, offset, count) of
// a view, or None.
StorageReference::StorageReference(const PickleObject& external) {
  constexpr size_t kMaxKeyBytes = 100;
  const Object& fields = *external.arguments;
  check_form(as(Kind::Text, item(fields, 0)).text == "storage");
  type = &type_named_by(item(fields, 1));
  check_form(as(Kind::Text, item(fields, 2)).text.size() <= kMaxKeyBytes);
  key = item(fields, 2)->text;
  size_bytes = checked_numel({as(Kind::Int, item(fields, 4)).integer}) * type->size_bytes;
  if (const Object* view = item(fields, 5); view != nullptr && view->kind != Kind::None) {
    offset = checked_numel({as(Kind::Int, item(*view, 1)).integer});
  }
}

void check_torch_name(const std::string& name) {
  if (meaning_of(name) || torch_type(name)) return;
  TENON_FAIL(
      "the file's pickle data needs {}, which is not one of the dense, real tensors and plain containers "
      "that Tenon reads. Nothing in a file is executed, so save only tensors, numbers and strings, as in "
      "torch.save(model.state_dict(), path)",
      name);
}

FileContents flatten_torch_objects(const Pickle& pickle, const StoragePlaces& storages) {
  return Flattener(pickle.size_bytes(), storages).run(pickle.root());
}

}  // namespace tenon::detail
