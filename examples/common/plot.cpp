#include "plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace {

constexpr double kWidth = 900;
constexpr double kTitleHeight = 40;
constexpr double kChartHeight = 250;
// The area of a chart inside its labels.
constexpr double kLeft = 70;
constexpr double kRight = 760;
constexpr double kTop = 30;
constexpr double kBottom = 205;
constexpr size_t kMostPoints = 400;
constexpr size_t kMostLegendLines = 12;

// A name may be a path, whose bytes need not be text at all. The JSON library mends those that are not UTF-8.
std::string escaped(const std::string& name) {
  using Json = nlohmann::json;
  std::string text;
  for (const char c :
       Json::parse(Json(name).dump(-1, ' ', false, Json::error_handler_t::replace)).get<std::string>()) {
    if (c == '&' || c == '<' || c == '>') {
      text += fmt::format("&#{};", static_cast<int>(c));
    } else {
      text += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return text;
}

std::string label(double x, double y, const char* anchor, const std::string& text,
                  const std::string& style = "") {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}' {}>{}</text>\n", x, y, anchor, style,
                     escaped(text));
}

// Means of neighbours, so that a long noisy curve shows its trend.
std::vector<Point> thinned(std::vector<Point> points) {
  std::erase_if(points, [](const Point& p) { return !std::isfinite(p.step) || !std::isfinite(p.value); });
  std::vector<Point> means;
  const size_t count = std::min(points.size(), kMostPoints);
  for (size_t i = 0; i < count; ++i) {
    const size_t first = points.size() * i / count;
    const size_t end = points.size() * (i + 1) / count;
    Point& mean = means.emplace_back();
    for (size_t j = first; j < end; ++j) {
      mean.step += points[j].step / static_cast<double>(end - first);
      mean.value += points[j].value / static_cast<double>(end - first);
    }
  }
  return means;
}

// It has marks at multiples of 1, 2 or 5 times a power of ten.
class Axis {
 public:
  Axis(double least, double greatest, double from_pixel, double to_pixel)
      : from_pixel_(from_pixel), to_pixel_(to_pixel) {
    const double span = greatest > least ? greatest - least : 1;
    const double power = std::pow(10, std::floor(std::log10(span / 6)));
    for (const double factor : {10, 5, 2, 1}) {
      if (span <= 6 * factor * power) spacing_ = factor * power;
    }
    first_ = std::llround(std::floor(least / spacing_));
    last_ = std::llround(std::ceil((least + span) / spacing_));
  }

  double pixel(double value) const {
    const double share =
        (value / spacing_ - static_cast<double>(first_)) / static_cast<double>(last_ - first_);
    return from_pixel_ + (to_pixel_ - from_pixel_) * share;
  }
  std::vector<double> marks() const {
    std::vector<double> values;
    for (int64_t i = first_; i <= last_; ++i) values.push_back(static_cast<double>(i) * spacing_);
    return values;
  }

 private:
  double from_pixel_;
  double to_pixel_;
  double spacing_ = 1;
  int64_t first_ = 0;
  int64_t last_ = 0;
};

std::string grid(const Axis& across, const Axis& up, const std::string& across_name) {
  std::string svg = label((kLeft + kRight) / 2, kBottom + 34, "middle", across_name);
  for (const double step : across.marks()) {
    svg += fmt::format("<path d='M{:.1f} {}V{}' stroke='#ddd'/>\n", across.pixel(step), kTop, kBottom);
    svg += label(across.pixel(step), kBottom + 17, "middle", fmt::format("{:.10g}", step));
  }
  for (const double value : up.marks()) {
    svg += fmt::format("<path d='M{} {:.1f}H{}' stroke='#ddd'/>\n", kLeft, up.pixel(value), kRight);
    svg += label(kLeft - 8, up.pixel(value) + 4, "end", fmt::format("{:g}", value));
  }
  return svg;
}

std::string chart(const std::string& name, const Curves& curves, const std::string& across_name) {
  Point least{};
  Point greatest{};
  for (const auto& curve : curves) {
    for (const Point& point : curve.second) {
      least = {std::min(least.step, point.step), std::min(least.value, point.value)};
      greatest = {std::max(greatest.step, point.step), std::max(greatest.value, point.value)};
    }
  }
  const Axis across(least.step, greatest.step, kLeft, kRight);
  const Axis up(least.value, greatest.value, kBottom, kTop);
  std::string svg =
      label(kLeft, kTop - 10, "start", name, "font-weight='bold'") + grid(across, up, across_name);
  size_t index = 0;
  for (const auto& [curve_name, points] : curves) {
    const std::string colour = fmt::format("hsl({},70%,42%)", (210 + 360 * index / curves.size()) % 360);
    std::string path;
    for (const Point& point : points) {
      path += fmt::format("{}{:.1f} {:.1f}", path.empty() ? 'M' : 'L', across.pixel(point.step),
                          up.pixel(point.value));
    }
    // A line of no length with round ends is a dot.
    svg += fmt::format("<path d='{}h0' fill='none' stroke='{}' stroke-width='{}' stroke-linecap='round'/>\n",
                       path, colour, points.size() == 1 ? 8 : 1.3);
    if (curves.size() <= kMostLegendLines) {
      svg += label(kRight + 14, kTop + 8 + 15 * static_cast<double>(index), "start", curve_name,
                   "fill='" + colour + "'");
    }
    ++index;
  }
  return svg;
}

}  // namespace

std::string plot_as_svg(const std::string& title, const Curves& curves, const std::string& across_name) {
  // The shortest names come first, which puts the loss on top.
  std::map<std::pair<size_t, std::string>, Curves> groups;
  for (const auto& [name, points] : curves) {
    const size_t slash = name.rfind('/');
    const std::string group = name.substr(0, slash);
    std::vector<Point> shown = thinned(points);
    if (!shown.empty()) groups[{group.size(), group}][name.substr(slash + 1)] = std::move(shown);
  }
  std::string body = label(kWidth / 2, 26, "middle", title, "font-size='16'");
  double top = kTitleHeight;
  for (const auto& [key, group] : groups) {
    body +=
        fmt::format("<g transform='translate(0 {})'>\n{}</g>\n", top, chart(key.second, group, across_name));
    top += kChartHeight;
  }
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' font-size='12'>\n<rect width='100%' height='100%' "
      "fill='white'/>\n{2}</svg>\n",
      kWidth, top, body);
}
