#include "line_search.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

namespace tenon::optim {
namespace {

constexpr double kSufficientDecrease = 1e-4;
constexpr double kFlatEnough = 0.9;

// Where the cubic with two probes' losses and slopes is least, within the bounds; without one, their middle.
double cubic_minimum(const Probe& one, const Probe& other, double least, double most) {
  const auto& [near, far] = one.distance <= other.distance ? std::tie(one, other) : std::tie(other, one);
  const double width = far.distance - near.distance;
  const double skew = near.slope + far.slope - 3 * (far.loss - near.loss) / width;
  const double root = std::sqrt(skew * skew - near.slope * far.slope);
  const double minimum =
      far.distance - width * (far.slope + root - skew) / (far.slope - near.slope + 2 * root);
  return std::isnan(minimum) ? (least + most) / 2 : std::clamp(minimum, least, most);
}

class Search {
 public:
  Search(const std::function<Probe(double)>& probe, const Probe& origin, int64_t more_probes)
      : probe_(probe), origin_(origin), probes_left_(more_probes) {}

  // Goes further until it finds a good point, or two that enclose one.
  Probe widen(double distance, double least_width) {
    Probe behind = origin_;
    Probe ahead = probe_(distance);
    for (int64_t round = 0; probes_left_ > 0; ++round, --probes_left_) {
      const bool overshot = is_too_high(ahead) || (round > 1 && ahead.loss >= behind.loss);
      if (!overshot && is_flat(ahead)) return ahead;
      if (overshot || ahead.slope >= 0) return narrow(behind, ahead, least_width);
      const double least = ahead.distance + 0.01 * (ahead.distance - behind.distance);
      distance = cubic_minimum(behind, ahead, least, 10 * ahead.distance);
      behind = std::exchange(ahead, probe_(distance));
    }
    return ahead.loss < origin_.loss ? ahead : origin_;
  }

 private:
  // A loss of NaN counts as too high, so that the search backs away from it.
  bool is_too_high(const Probe& at) const {
    return !(at.loss <= origin_.loss + kSufficientDecrease * at.distance * origin_.slope);
  }
  bool is_flat(const Probe& at) const { return std::abs(at.slope) <= -kFlatEnough * origin_.slope; }

  Probe narrow(Probe low, Probe high, double least_width) {
    if (high.loss < low.loss) std::swap(low, high);
    bool was_at_edge = false;
    for (; probes_left_ > 0; --probes_left_) {
      const auto [least, most] = std::pair<double, double>(std::minmax(low.distance, high.distance));
      if (most - least < least_width) break;
      // One guess may hug an end. A second would hardly shrink the bracket, so it is moved inward.
      const double guess = cubic_minimum(low, high, least, most);
      const double inner = std::clamp(guess, least + 0.1 * (most - least), most - 0.1 * (most - least));
      const bool moved = was_at_edge || guess == least || guess == most;
      was_at_edge = guess != inner && !moved;

      Probe next = probe_(moved ? inner : guess);
      if (is_too_high(next) || next.loss >= low.loss) {
        high = std::move(next);
        if (high.loss < low.loss) std::swap(low, high);
        continue;
      }
      if (is_flat(next)) return next;
      if (next.slope * (high.distance - low.distance) >= 0) high = low;
      low = std::move(next);
    }
    return low;
  }

  const std::function<Probe(double)>& probe_;
  const Probe& origin_;
  int64_t probes_left_;
};

}  // namespace

Probe search_line(const std::function<Probe(double)>& probe, const Probe& origin, double first_distance,
                  int64_t more_probes, double least_width) {
  return Search(probe, origin, more_probes).widen(first_distance, least_width);
}

}  // namespace tenon::optim
