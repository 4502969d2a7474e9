// The best order of a few operands is found by trying every way to split every subset of them. More operands
// are first merged greedily, until they are that few.

#include "einsum_order.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tenon {
namespace {

constexpr size_t kMostSearched = 8;
// Writing an element of a product and reading it again takes about as long as this many multiply-adds.
constexpr double kElementCost = 16;

double count_of(IntArrayRef shape) {
  double count = 1;
  for (const int64_t size : shape) count *= static_cast<double>(size);
  return count;
}

// A label that only one side has, and the result lacks, is summed away before the product.
double contraction_cost(IntArrayRef a, IntArrayRef b, IntArrayRef result) {
  double products = 1;
  for (size_t d = 0; d < a.size(); ++d)
    products *= static_cast<double>(a[d] != 1 && b[d] != 1 ? a[d] : result[d]);
  return products + kElementCost * count_of(result);
}

class Planner {
 public:
  Planner(std::vector<DimVector> shapes, int64_t output_rank)
      : left_(std::move(shapes)), users_(left_[0].size(), 0) {
    for (int64_t d = 0; d < output_rank; ++d) users_[d] = 1;
    for (const DimVector& shape : left_) count_user(shape, 1);
  }

  DimVector plan() {
    while (left_.size() > kMostSearched) contract_greedily();
    search();
    return path_;
  }

 private:
  void count_user(IntArrayRef shape, int64_t change) {
    for (size_t d = 0; d < shape.size(); ++d) users_[d] += shape[d] != 1 ? change : 0;
  }

  // The product of some of the operands that are left keeps the labels that others use too.
  DimVector product_shape(ArrayRef<size_t> operands) const {
    DimVector shape(users_.size(), 1);
    for (size_t d = 0; d < shape.size(); ++d) {
      int64_t inside = 0;
      for (const size_t i : operands) {
        if (left_[i][d] == 1) continue;
        shape[d] = left_[i][d];
        ++inside;
      }
      if (inside == users_[d]) shape[d] = 1;
    }
    return shape;
  }

  // Takes the pair whose product is smallest beside the two that it replaces. Pairs without a common label
  // come last, since their product would join parts of the network that should shrink first.
  void contract_greedily() {
    std::pair<size_t, size_t> best = {0, 1};
    std::pair<bool, double> least = {true, HUGE_VAL};
    for (size_t second = 1; second < left_.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        bool apart = true;
        for (size_t d = 0; d < users_.size(); ++d)
          apart = apart && (left_[first][d] == 1 || left_[second][d] == 1);
        if (apart && !least.first) continue;
        const std::pair score(apart, count_of(product_shape({first, second})) - count_of(left_[first]) -
                                         count_of(left_[second]));
        if (score >= least) continue;
        least = score;
        best = {first, second};
      }
    }
    left_.push_back(product_shape({best.first, best.second}));
    count_user(left_.back(), 1);
    for (const size_t i : {best.second, best.first}) {
      count_user(left_[i], -1);
      left_.erase(left_.begin() + static_cast<ptrdiff_t>(i));
      path_.push_back(static_cast<int64_t>(i));
    }
  }

  // A set of operands is a bit mask.
  struct Subset {
    DimVector shape;
    double cost = 0;
    size_t best_part = 0;  // 0 for a single operand
  };

  void search() {
    std::vector<Subset> subsets(size_t{1} << left_.size());
    std::vector<size_t> members;
    for (size_t set = 1; set < subsets.size(); ++set) {
      members.clear();
      for (size_t rest = set; rest != 0; rest &= rest - 1) members.push_back(std::countr_zero(rest));
      Subset& subset = subsets[set];
      subset.shape = product_shape(members);
      for (size_t part = (set - 1) & set; part > (set ^ part); part = (part - 1) & set) {
        const Subset& a = subsets[part];
        const Subset& b = subsets[set ^ part];
        const double cost = a.cost + b.cost + contraction_cost(a.shape, b.shape, subset.shape);
        if (subset.best_part != 0 && cost >= subset.cost) continue;
        subset.cost = cost;
        subset.best_part = part;
      }
    }
    std::vector<size_t> waiting(left_.size());
    for (size_t i = 0; i < waiting.size(); ++i) waiting[i] = size_t{1} << i;
    append_steps(subsets, subsets.size() - 1, waiting);
  }

  // `waiting` follows the list of operands as einsum will have it at each step.
  void append_steps(const std::vector<Subset>& subsets, size_t set, std::vector<size_t>& waiting) {
    const size_t part = subsets[set].best_part;
    if (part == 0) return;
    for (const size_t side : {set ^ part, part}) append_steps(subsets, side, waiting);
    for (const size_t side : {set ^ part, part})
      path_.push_back(std::ranges::find(waiting, side) - waiting.begin());
    std::erase_if(waiting, [set](size_t operand) { return (operand & set) != 0; });
    waiting.push_back(set);
  }

  std::vector<DimVector> left_;
  DimVector users_;  // of each label: how many operands have it, and the output if that does
  DimVector path_;
};

}  // namespace

DimVector cheap_contraction_order(std::vector<DimVector> shapes, int64_t output_rank) {
  return Planner(std::move(shapes), output_rank).plan();
}

}  // namespace tenon
