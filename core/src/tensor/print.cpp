#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ostream>

#include "raw_tensor.h"
#include "tenon/backend.h"

namespace tenon {
namespace {

constexpr int64_t kShortenAbove = 1000;
constexpr int64_t kEdgeItems = 3;
constexpr size_t kLineWidth = 100;
constexpr int64_t kDecimals = 4;
constexpr int64_t kMostDecimals = 30;
constexpr int64_t kUnchangedPrecision = 6;

// The elements that are shown. A shortened dimension becomes two: which end, and the place within it.
// So only these few elements ever leave the device.
Tensor shown_elements(const Tensor& tensor, IntArrayRef shown_sizes) {
  DimVector sizes;
  DimVector strides;
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    const bool shortened = shown_sizes[d] != tensor.size(d);
    if (shortened) {
      sizes.push_back(2);
      strides.push_back((tensor.size(d) - kEdgeItems) * tensor.stride(d));
    }
    sizes.push_back(shortened ? kEdgeItems : tensor.size(d));
    strides.push_back(tensor.stride(d));
  }
  return detail::contiguous_on_host(detail::alias(tensor, sizes, strides, tensor.storage_offset()),
                                    tensor.is_floating_point() ? kFloat64 : kInt64);
}

// One notation serves all the elements, so that their columns line up.
std::vector<std::string> real_texts(ArrayRef<double> values, int64_t decimals) {
  double smallest = INFINITY;
  double largest = 0;
  bool whole = true;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    smallest = std::min(smallest, std::abs(value));
    largest = std::max(largest, std::abs(value));
    whole = whole && value == std::floor(value);
  }
  const char* pattern = whole ? "{:.0f}." : "{:.{}f}";
  if (largest > 1e8 || smallest < 1e-4) pattern = "{:.{}e}";
  std::vector<std::string> texts;
  for (const double value : values) {
    texts.push_back(std::isnan(value)
                        ? "nan"
                        : fmt::format(fmt::runtime(std::isinf(value) ? "{}" : pattern), value, decimals));
  }
  return texts;
}

class ElementPrinter {
 public:
  ElementPrinter(const Tensor& tensor, int64_t decimals) : sizes_(tensor.sizes()), shown_(tensor.sizes()) {
    if (tensor.numel() > kShortenAbove) {
      for (int64_t& size : shown_) size = std::min(size, 2 * kEdgeItems);
    }
    const Tensor values = shown_elements(tensor, shown_);
    const auto count = static_cast<size_t>(values.numel());
    if (tensor.is_floating_point()) {
      cells_ = real_texts({values.const_data_ptr<double>(), count}, decimals);
    } else {
      for (const int64_t value : IntArrayRef(values.const_data_ptr<int64_t>(), count)) {
        cells_.push_back(to_string(tensor.dtype() == kBool ? Scalar(value != 0) : Scalar(value)));
      }
    }
    for (const std::string& cell : cells_) width_ = std::max(width_, cell.size());
  }

  void print(std::string& text, size_t dim = 0) {
    if (dim == sizes_.size()) {
      const std::string& cell = cells_[next_cell_++];
      text.append(width_ - cell.size(), ' ').append(cell);
      return;
    }
    const size_t inner_dims = sizes_.size() - dim - 1;
    const auto per_line = static_cast<int64_t>(inner_dims > 0 ? 1 : kLineWidth / (width_ + 2) + 1);
    const std::string line_break =
        "," + std::string(std::max<size_t>(inner_dims, 1), '\n').append(dim + 1, ' ');
    text += '[';
    for (int64_t i = 0; i < shown_[dim]; ++i) {
      const std::string separator = i % per_line == 0 ? line_break : ", ";
      if (i > 0) text += separator;
      if (i == kEdgeItems && shown_[dim] != sizes_[dim]) text.append("...").append(separator);
      print(text, dim + 1);
    }
    text += ']';
  }

 private:
  IntArrayRef sizes_;
  DimVector shown_;
  std::vector<std::string> cells_;
  size_t next_cell_ = 0;
  size_t width_ = 0;
};

std::string text_of(const Tensor& tensor, int64_t decimals) {
  if (!tensor.defined()) return "undefined tensor";
  std::string text;
  if (tensor.numel() == 0) {
    text = "[]";
  } else if (!tensor.impl().storage->backend().holds_data()) {
    text = "[...]";
  } else {
    ElementPrinter(tensor, decimals).print(text);
  }
  return detail::message("{}{}({} {} on {})", {text, tensor.dim() > 1 ? "\n" : " ", tensor.dtype(),
                                               tensor.sizes(), tensor.device()});
}

}  // namespace

std::string to_string(const Tensor& tensor) { return text_of(tensor, kDecimals); }

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  const int64_t precision = std::clamp<int64_t>(out.precision(), 0, kMostDecimals);
  return out << text_of(tensor, precision == kUnchangedPrecision ? kDecimals : precision);
}

std::ostream& operator<<(std::ostream& out, const TensorOptions& options) {
  return out << options.dtype() << " on " << options.device()
             << (options.requires_grad() ? ", requires grad" : "");
}

}  // namespace tenon
