#include "torch_file.h"

#include "torch_objects.h"

namespace tenon::detail {
namespace {

constexpr std::string_view kPickleName = "data.pkl";
// The older layout begins with this number, which PyTorch spells 0x1950a86a20f9469cfc6c.
constexpr std::string_view kStreamMagic = "119547037146038801333356";

// All members lie in one folder, whose name is the one that the file first had.
const ZipMember* find_pickle(const std::vector<ZipMember>& members) {
  const auto found = std::ranges::find_if(members, [](const ZipMember& member) {
    return member.name.substr(member.name.find('/') + 1) == kPickleName;
  });
  return found == members.end() ? nullptr : &*found;
}

// Each storage is a count of elements and then the elements. Only the pickle says how wide they are.
StoragePlaces find_storages(const Pickle& values, const std::shared_ptr<const ByteSource>& file,
                            BufferedReader& reader) {
  std::map<std::string, StorageReference> references;
  for (const PickleObject& object : values.objects()) {
    if (object.kind != PickleObject::Kind::External) continue;
    const StorageReference storage(object);
    references.emplace(storage.key, storage);
  }
  StoragePlaces places;
  const Pickle keys(reader, check_torch_name);
  for (const PickleObject* key : keys.root().items) {
    const auto found = references.find(key->text);
    TENON_CHECK(found != references.end(), "the file is damaged: it lists a storage that no tensor uses");
    const StorageReference& storage = found->second;
    const auto count = reader.number<int64_t>();
    TENON_CHECK(count == storage.size_bytes / storage.type->size_bytes,
                "the file is damaged: it gives two sizes for the storage '{}'", storage.key);
    TENON_CHECK(storage.size_bytes <= reader.remaining(), "the file is cut short, at {} bytes",
                file->size_bytes());
    places[storage.key] = {file, reader.position(), storage.size_bytes};
    reader.seek(reader.position() + storage.size_bytes);
  }
  return places;
}

}  // namespace

bool is_torch_archive(const std::vector<ZipMember>& members) { return find_pickle(members) != nullptr; }

FileContents read_torch_archive(const std::vector<ZipMember>& members) {
  const ZipMember& pickle = *find_pickle(members);
  const std::string folder = pickle.name.substr(0, pickle.name.size() - kPickleName.size());
  const auto order = std::ranges::find(members, folder + "byteorder", &ZipMember::name);
  const bool big_endian = order != members.end() && order->bytes->read_up_to(0, 4) == "big";
  const std::string data = folder + "data/";
  StoragePlaces storages;
  for (const auto& [name, bytes] : members) {
    if (name.starts_with(data))
      storages[name.substr(data.size())] = {bytes, 0, bytes->size_bytes(), big_endian};
  }
  pickle.bytes->verify();
  BufferedReader reader(*pickle.bytes);
  return flatten_torch_objects(Pickle(reader, check_torch_name), storages);
}

FileContents read_torch_stream(const std::shared_ptr<const ByteSource>& file) {
  BufferedReader reader(*file);
  TENON_CHECK(Pickle(reader, check_torch_name).root().text == kStreamMagic,
              "this is a pickle, but not one that torch.save wrote");
  // The format's version and the writer's machine change nothing: the storages are always little-endian.
  const Pickle version(reader, check_torch_name);
  const Pickle machine(reader, check_torch_name);
  const Pickle values(reader, check_torch_name);
  return flatten_torch_objects(values, find_storages(values, file, reader));
}

}  // namespace tenon::detail
