#pragma once

#include <map>
#include <string>
#include <vector>

struct Point {
  double step;
  double value;
};
using Curves = std::map<std::string, std::vector<Point>>;

/// One chart for each group of curves, whose names agree up to their last `/`.
std::string plot_as_svg(const std::string& title, const Curves& curves,
                        const std::string& across_name = "step");
