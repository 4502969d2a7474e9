#include "tenon/data/image_folder.h"

#include <algorithm>

#include "extension.h"
#include "tenon/data/images.h"

namespace tenon::data {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtensions[] = {".jpg",  ".jpeg", ".jpe",  ".jfif", ".png",
                                            ".webp", ".tif",  ".tiff", ".gif",  ".bmp"};

// Such as .DS_Store, and the ._ twin of each file in an archive from a Mac.
bool is_hidden(const std::string& name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir";
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  for (const fs::path& entry : fs::directory_iterator(folder)) {
    if (!is_hidden(entry.filename())) entries.push_back(entry);
  }
  std::ranges::sort(entries);
  return entries;
}

// `open` holds the folders on the way here, so that a link to one of them is not followed for ever.
void collect(const fs::path& folder, std::vector<fs::path> open, ImageFolder& set) {
  const fs::path real = fs::canonical(folder);
  TENON_CHECK(std::ranges::count(open, real) == 0,
              "{} is a link to one of its own parent folders, so the search for images would never end",
              folder.string());
  open.push_back(real);
  for (const fs::path& entry : entries_of(folder)) {
    if (fs::is_directory(entry)) {
      collect(entry, open, set);
    } else if (std::ranges::count(kExtensions, extension_of(entry)) > 0) {
      set.samples.push_back({entry, std::ssize(set.classes)});
    } else {
      set.skipped.push_back(entry);
    }
  }
}

}  // namespace

ImageFolder::ImageFolder(const std::string& root, std::function<Tensor(const Tensor&)> transform) try
    : transform(std::move(transform)) {
  for (const fs::path& entry : entries_of(root)) {
    if (!fs::is_directory(entry)) {
      skipped.push_back(entry);
      continue;
    }
    const size_t before = samples.size();
    collect(entry, {fs::canonical(root)}, *this);
    TENON_CHECK(samples.size() > before, "the class {} has no JPEG, PNG, WebP, TIFF, GIF or BMP file",
                entry.string());
    classes.push_back(entry.filename());
  }
  TENON_CHECK(!classes.empty(), "{} has no sub-folders; each class needs one", root);
} catch (const fs::filesystem_error& error) {
  TENON_FAIL("ImageFolder: cannot read {}: {}", error.path1().string(), error.code().message());
} catch (...) {
  detail::rethrow_in("ImageFolder");
}

std::pair<Tensor, int64_t> ImageFolder::operator[](int64_t index) const {
  TENON_CHECK(index >= 0 && index < size(), "ImageFolder: index {} is out of range for {} images", index,
              size());
  const Sample& sample = samples[index];
  const Tensor image = read_image(sample.path, {.channels = 3, .as_uint8 = true});
  try {
    return {transform ? transform(image) : image, sample.label};
  } catch (...) {
    detail::rethrow_in(sample.path);
  }
}

}  // namespace tenon::data
