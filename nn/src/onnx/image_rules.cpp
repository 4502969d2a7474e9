// Convolution, pooling and resampling.

#include <algorithm>
#include <cmath>
#include <optional>

#include "ops/support/volume_window.h"
#include "rules.h"
#include "tenon/factories.h"
#include "tenon/window.h"

namespace tenon::onnx {
namespace {

using Integers = std::vector<int64_t>;

// The padding after the input that gives `outputs` windows. It is negative if the last inputs are left over.
int64_t padding_after(const WindowAxis& axis, int64_t inputs, int64_t outputs) {
  return axis.input_of(outputs - 1, axis.taps - 1) + 1 - inputs;
}

// `after` pads the end of each axis.
Wire add_windowed(Graph& g, const char* type, ArrayRef<Wire> operands, ArrayRef<WindowAxis> axes,
                  IntArrayRef after, Attributes more) {
  const auto each = [&](int64_t WindowAxis::* setting) {
    Integers values;
    for (const WindowAxis& axis : axes) values.push_back(axis.*setting);
    return values;
  };
  Integers pads = each(&WindowAxis::padding);
  pads.insert(pads.end(), after.begin(), after.end());
  const Wire y = g.add(type, operands,
                       {{"kernel_shape", each(&WindowAxis::taps)},
                        {"strides", each(&WindowAxis::stride)},
                        {"dilations", each(&WindowAxis::dilation)},
                        {"pads", pads}});
  for (const Attribute& attribute : more) g.nodes[y.node].attributes.push_back(attribute);
  return y;
}

// The axes of a convolution of images or of volumes, and the padding of each.
std::pair<std::vector<WindowAxis>, Integers> convolved_axes(const Step& s) {
  std::vector<WindowAxis> axes;
  if (s.tensor(0).dim() == 5) {
    const auto window = s.arguments[3].to<VolumeWindow>();
    axes = {window.depth.rows, window.slice.rows, window.slice.columns};
  } else {
    const auto window = s.arguments[3].to<Window>();
    axes = {window.rows, window.columns};
  }
  Integers padding;
  for (const WindowAxis& axis : axes) padding.push_back(axis.padding);
  return {axes, padding};
}

Wires convolution(Graph& g, const Step& s) {
  const auto [axes, padding] = convolved_axes(s);
  return {add_windowed(g, "Conv", {s[0], s[1], s[2]}, axes, padding, {{"group", s.integer(4)}})};
}

Wires transposed_convolution(Graph& g, const Step& s) {
  const auto [axes, padding] = convolved_axes(s);
  Integers left_over = padding;
  for (int64_t i = 0; i < std::ssize(axes); ++i)
    left_over[i] -= padding_after(axes[i], s.result.sizes[2 + i], s.tensor(0).size(2 + i));
  return {add_windowed(g, "ConvTranspose", {s[0], s[1]}, axes, padding,
                       {{"group", s.integer(4)}, {"output_padding", left_over}})};
}

// Runtimes disagree about ceil_mode, so it becomes padding.
Integers pool_padding_after(const Window& window, IntArrayRef sizes) {
  const DimVector pooled = window.output_sizes(sizes);
  return {std::max(window.rows.padding, padding_after(window.rows, sizes[2], pooled[2])),
          std::max(window.columns.padding, padding_after(window.columns, sizes[3], pooled[3]))};
}

// A dilated window may miss the input altogether, and then a runtime does not give minus infinity.
bool suits_max_pool(ArrayRef<Value> arguments) {
  const auto window = arguments[1].to<Window>();
  if (!is_plain_layer(arguments)) return false;
  const IntArrayRef sizes = arguments[0].toTensor().sizes();
  const Integers after = pool_padding_after(window, sizes);
  return after[0] < window.rows.taps && after[1] < window.columns.taps && window.rows.dilation <= sizes[2] &&
         window.columns.dilation <= sizes[3];
}

Wires max_pool(Graph& g, const Step& s) {
  const auto window = s.arguments[1].to<Window>();
  return {add_windowed(g, "MaxPool", {s[0]}, {window.rows, window.columns},
                       pool_padding_after(window, s.tensor(0).sizes()), {})};
}

// Adaptive windows are regular if the output's sizes divide the input's.
bool suits_adaptive_max_pool(ArrayRef<Value> arguments) {
  const Tensor input = arguments[0].toTensor();
  const auto size = arguments[1].toIntVector();
  return is_plain_layer(arguments) && size[0] > 0 && size[1] > 0 && input.size(2) % size[0] == 0 &&
         input.size(3) % size[1] == 0;
}

Wires adaptive_max_pool(Graph& g, const Step& s) {
  const int64_t rows = s.tensor(0).size(2) / s.result.sizes[2];
  const int64_t columns = s.tensor(0).size(3) / s.result.sizes[3];
  return {
      add_windowed(g, "MaxPool", {s[0]}, {WindowAxis{rows, rows}, WindowAxis{columns, columns}}, {0, 0}, {})};
}

// The window whose averages `map` takes, if there is one.
std::optional<WindowAxis> averaged_window(const AxisMap& map, bool counts_padding) {
  const int64_t outputs = std::ssize(map.outputs);
  WindowAxis axis;
  for (int64_t o = 0; o < outputs; ++o) {
    const auto& terms = map.outputs[o];
    axis.taps = std::max(axis.taps, std::ssize(terms));
    if (o > 0) axis.stride = std::max(axis.stride, terms[0].input - map.outputs[o - 1][0].input);
  }
  axis.padding = axis.taps - std::ssize(map.outputs[0]);
  const int64_t after = padding_after(axis, map.input_size, outputs);
  if (after <= -axis.stride || after >= axis.taps) return std::nullopt;
  for (int64_t o = 0; o < outputs; ++o) {
    const Span taps = axis.taps_inside(o, map.input_size);
    if (std::ssize(map.outputs[o]) != taps.size()) return std::nullopt;
    int64_t input = axis.input_of(o, taps.begin);
    for (const AxisMap::Term& term : map.outputs[o]) {
      const auto divisor = static_cast<double>(counts_padding ? axis.taps : taps.size());
      if (term.input != input++ || term.weight != 1 / divisor) return std::nullopt;
    }
  }
  return axis;
}

struct Resizing {
  const char* mode;
  const char* coordinates;
  double (*position)(double output, double inputs, double outputs);
};

constexpr Resizing kResizings[] = {
    {"nearest", "asymmetric",
     [](double o, double in, double out) {
       return std::fmod(out, in) == 0 ? std::floor(o * in / out) : NAN;
     }},
    {"linear", "half_pixel", [](double o, double in, double out) { return (o + 0.5) * in / out - 0.5; }},
    {"linear", "align_corners", [](double o, double in, double out) { return o * (in - 1) / (out - 1); }}};

// Whether each output blends the two inputs around its position, but for the rounding of that position.
bool follows(const AxisMap& map, const Resizing& resizing) {
  const auto inputs = static_cast<double>(map.input_size);
  double output = 0;
  for (const auto& terms : map.outputs) {
    const AxisMap::Term& last = terms.back();
    const double total = terms[0].weight + (terms.size() > 1 ? last.weight : 0);
    const int64_t gap = last.input - terms[0].input;
    const double centre = static_cast<double>(terms[0].input) + static_cast<double>(gap) * last.weight;
    const double position = resizing.position(output++, inputs, static_cast<double>(map.outputs.size()));
    const bool is_near = std::abs(centre - std::clamp(position, 0.0, inputs - 1)) <= 3e-7 * (position + 1);
    if (terms.size() > 2 || gap < 0 || gap > 1 || std::abs(total - 1) > 1e-9 || !is_near) return false;
  }
  return true;
}

// Any map: gathers the same number of terms for each output, and adds them up.
Wire weighted_sums(Graph& g, Wire x, int64_t dim, const AxisMap& map) {
  size_t most = 0;
  for (const auto& terms : map.outputs) most = std::max(most, terms.size());
  Integers inputs;
  std::vector<double> weights;
  for (const auto& terms : map.outputs) {
    // The last term is repeated and its weight shared out, since a weight of 0 would turn infinity into NaN.
    for (size_t i = 0; i < most; ++i) {
      const AxisMap::Term& term = terms[std::min(i, terms.size() - 1)];
      inputs.push_back(term.input);
      weights.push_back(term.weight /
                        static_cast<double>(&term == &terms.back() ? most - terms.size() + 1 : 1));
    }
  }
  DimVector sizes = {std::ssize(map.outputs), -1};
  const Wire terms = g.gather(x, dim, g.constant(tensor(inputs, kInt64).view(sizes)));
  if (dim == 2) sizes.push_back(1);
  const Wire factors = g.constant(tensor(weights, x.dtype).view(sizes));
  return g.reduce("ReduceSum", g.add("Mul", {terms, factors}), {dim + 1}, false);
}

// The operator knows only its maps, so the pooling or the interpolation that made them is recognised here.
Wires resample(Graph& g, const Step& s) {
  const Wire x = g.cast(s[0], computed(s[0].dtype));
  const AxisMap& rows = *s.arguments[1].get_if<AxisMap>();
  const AxisMap& columns = *s.arguments[2].get_if<AxisMap>();
  const DimVector& sizes = s.result.sizes;
  for (const bool counts_padding : {false, true}) {
    const std::optional<WindowAxis> down = averaged_window(rows, counts_padding);
    const std::optional<WindowAxis> across = averaged_window(columns, counts_padding);
    if (!down || !across) continue;
    if (sizes[2] * sizes[3] == 1 && down->taps == rows.input_size && across->taps == columns.input_size)
      return {g.reduce("ReduceMean", x, {2, 3}, true)};
    if (x.dtype != kFloat32) continue;
    const Integers after = {std::max<int64_t>(padding_after(*down, rows.input_size, sizes[2]), 0),
                            std::max<int64_t>(padding_after(*across, columns.input_size, sizes[3]), 0)};
    return {add_windowed(g, "AveragePool", {x}, {*down, *across}, after,
                         {{"count_include_pad", counts_padding ? 1 : 0}})};
  }
  for (const Resizing& resizing : kResizings) {
    if (x.dtype != kFloat32 || !follows(rows, resizing) || !follows(columns, resizing)) continue;
    return {g.add("Resize", {x, Wire(), Wire(), g.integers(sizes)},
                  {{"mode", resizing.mode},
                   {"coordinate_transformation_mode", resizing.coordinates},
                   {"nearest_mode", "floor"}})};
  }
  return {weighted_sums(g, weighted_sums(g, x, 2, rows), 3, columns)};
}

bool suits_resample(ArrayRef<Value> arguments) {
  const auto has_terms = [](const Value& argument) {
    const auto& outputs = argument.get_if<AxisMap>()->outputs;
    return !outputs.empty() && std::ranges::none_of(outputs, [](const auto& terms) { return terms.empty(); });
  };
  return is_real(arguments) && arguments[0].toTensor().numel() > 0 && has_terms(arguments[1]) &&
         has_terms(arguments[2]);
}

}  // namespace

void add_image_rules(Rules& rules) {
  rules["conv2d"] = rules["conv3d"] = {convolution, is_plain_layer};
  rules["conv2d_input_grad"] = rules["conv3d_input_grad"] = {transposed_convolution, is_plain_layer};
  rules["max_pool2d"] = {max_pool, suits_max_pool};
  rules["adaptive_max_pool2d"] = {adaptive_max_pool, suits_adaptive_max_pool};
  rules["resample2d"] = {resample, suits_resample};
}

}  // namespace tenon::onnx
