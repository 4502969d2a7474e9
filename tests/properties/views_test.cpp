// Random chains of views, broadcasts and writes, against a model that knows nothing of strides or graphs: a
// view is a list of cells, and a cell carries its value and its derivatives by every input.

#include <memory>
#include <random>
#include <valarray>

#include "checks.h"
#include "core/src/tensor/layout.h"

namespace tenon::test {
namespace {

using Index = std::vector<int64_t>;
constexpr size_t kInputs = 24;

struct Dual {
  double value = 0;
  std::valarray<double> slopes = std::valarray<double>(kInputs);

  Dual operator+(const Dual& other) const { return {value + other.value, slopes + other.slopes}; }
  Dual operator*(const Dual& other) const {
    return {value * other.value, slopes * other.value + other.slopes * value};
  }
};

struct Model {
  Index sizes;
  std::vector<std::shared_ptr<Dual>> cells = {};  // in row-major order

  std::shared_ptr<Dual> at(const Index& index) const {
    int64_t place = 0;
    for (size_t d = 0; d < sizes.size(); ++d) place = place * sizes[d] + index[d];
    return cells.at(place);
  }

  /// The view of that shape whose cell at an index is this one's at `source(index)`.
  Model viewed(const Index& shape, const std::function<Index(Index)>& source) const {
    Model view{shape};
    int64_t count = 1;
    for (const int64_t size : shape) count *= size;
    for (int64_t place = 0; place < count; ++place) {
      Index index(shape.size());
      for (int64_t d = std::ssize(shape) - 1, rest = place; d >= 0; rest /= shape[d--])
        index[d] = rest % shape[d];
      view.cells.push_back(at(source(index)));
    }
    return view;
  }

  Model expanded(const Index& shape) const {
    return viewed(shape, [&](Index i) {
      i.erase(i.begin(), i.end() - std::ssize(sizes));
      for (size_t d = 0; d < sizes.size(); ++d) i[d] %= sizes[d];
      return i;
    });
  }

  Model cloned() const {
    Model copy{sizes};
    for (const auto& cell : cells) copy.cells.push_back(std::make_shared<Dual>(*cell));
    return copy;
  }
};

struct Twin {
  Tensor tensor;
  Model model;
};

Index without(Index index, int64_t dim) { return index.erase(index.begin() + dim), index; }
Index with(Index index, int64_t dim, int64_t value) {
  return index.insert(index.begin() + dim, value), index;
}

struct Tally {
  int writes = 0;
  int gradients = 0;
};

class Chain {
 public:
  explicit Chain(unsigned seed) : random_(seed) {
    Model model{{2, 3, 4}};
    for (size_t i = 0; i < kInputs; ++i) {
      model.cells.push_back(
          std::make_shared<Dual>(Dual{input_.flatten()[static_cast<int64_t>(i)].item<double>()}));
      model.cells.back()->slopes[i] = 1;
    }
    twins_.push_back({input_.clone(), model});
  }

  void step(Tally& tally) {
    const Twin twin = twins_[below(std::ssize(twins_))];
    const int64_t kind = below(10);
    if (kind < 5) {
      twins_.push_back(view_of(twin));
    } else {
      combine(twin, /*in_place*/ kind < 9, tally);
    }
  }

  void check(Tally& tally) {
    Tensor loss = zeros({}, kFloat64);
    Dual expected;
    for (const auto& [tensor, model] : twins_) {
      REQUIRE(tensor.sizes() == IntArrayRef(model.sizes));
      std::vector<double> values;
      std::vector<double> weights;
      for (const auto& cell : model.cells) {
        values.push_back(cell->value);
        expected = expected + *cell * Dual{weights.emplace_back(below(7) - 3)};
      }
      CHECK_CLOSE(tensor.flatten(), tenon::tensor(values, kFloat64), 1e-12);
      loss = loss + (tensor.flatten() * tenon::tensor(weights, kFloat64)).sum();
    }
    try {
      loss.backward();
    } catch (const Error& error) {
      CHECK_MESSAGE((multiplied_ && std::string(error.what()).find("changed in place") != std::string::npos),
                    error.what());
      return;
    }
    const Tensor slopes = from_blob(&expected.slopes[0], input_.sizes(), kFloat64);
    CHECK_CLOSE(input_.grad(), slopes, 1e-11);
    ++tally.gradients;
  }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  Twin view_of(const Twin& twin) {
    const auto& [x, model] = twin;
    Index shape = model.sizes;
    if (x.dim() == 0) return {x.unsqueeze(0), {{1}, model.cells}};
    const int64_t d = below(x.dim());
    const int64_t other = below(x.dim());
    const int64_t first = below(shape[d]);
    const int64_t step = 1 + below(2);
    switch (below(7)) {
      case 0:
        std::swap(shape[d], shape[other]);
        return {x.transpose(d, other),
                model.viewed(shape, [&](Index i) { return std::swap(i[d], i[other]), i; })};
      case 1:
        shape[d] = (shape[d] - first + step - 1) / step;
        return {x.slice(d, first, std::nullopt, step),
                model.viewed(shape, [&](Index i) { return i[d] = first + i[d] * step, i; })};
      case 2:
        return {x.select(d, first),
                model.viewed(without(shape, d), [&](Index i) { return with(std::move(i), d, first); })};
      case 3:
        if (x.numel() > 50) return twin;
        shape = with(shape, d, step);
        return {x.unsqueeze(d).expand(shape),
                model.viewed(shape, [&](Index i) { return without(std::move(i), d); })};
      case 4:
        if (x.numel() > 50) return twin;
        shape[d] = first / step + 1;
        shape.push_back(model.sizes[d] - first);
        return {x.unfold(d, shape.back(), step), model.viewed(shape, [&](Index i) {
                  i[d] = i[d] * step + i.back();
                  return without(i, x.dim());
                })};
      case 5:
        if (x.dim() < 2) return twin;
        shape = with(without(without(shape, 0), 0), x.dim() - 2, std::min(shape[0], shape[1]));
        return {x.diagonal(), model.viewed(shape, [&](const Index& i) {
                  return with(with(without(i, x.dim() - 2), 0, i.back()), 0, i.back());
                })};
      default: {
        const Tensor flat = x.reshape({-1});
        return {flat, {{x.numel()}, flat.is_alias_of(x) ? model.cells : model.cloned().cells}};
      }
    }
  }

  // With an operand that broadcasts to the target, which may well share its memory.
  void combine(const Twin& target, bool in_place, Tally& tally) {
    std::vector<Twin> operands;
    for (const Twin& twin : twins_) {
      if (detail::broadcasts_to(twin.tensor.sizes(), target.tensor.sizes())) operands.push_back(twin);
    }
    const Twin& operand = operands[below(std::ssize(operands))];
    const Model right = operand.model.expanded(target.model.sizes).cloned();
    Model result = target.model.cloned();
    const int64_t kind = below(7) / 2;
    for (size_t i = 0; i < result.cells.size(); ++i) {
      Dual& cell = *result.cells[i];
      cell = kind == 0   ? cell + *right.cells[i]
             : kind == 1 ? cell * Dual{-0.5}
             : kind == 2 ? *right.cells[i]
                         : cell * *right.cells[i];
    }
    multiplied_ = multiplied_ || kind == 3;
    const Tensor x = in_place ? target.tensor : target.tensor.clone();
    const Tensor& y = operand.tensor;
    try {
      kind == 0 ? x.add_(y) : kind == 1 ? x.mul_(-0.5) : kind == 2 ? x.copy_(y) : x.mul_(y);
    } catch (const Error& error) {
      // A refusal must have a cause, and `check` sees that it changed nothing.
      const bool repeats = detail::may_overlap_itself(x.sizes(), x.strides());
      CHECK_MESSAGE((repeats || x.is_alias_of(y)), error.what());
      return;
    }
    if (!in_place) return twins_.push_back({x, result});
    for (size_t i = 0; i < result.cells.size(); ++i) *target.model.cells[i] = *result.cells[i];
    ++tally.writes;
  }

  std::mt19937 random_;
  Tensor input_ = linspace(-1.2, 1.1, kInputs, kFloat64).view({2, 3, 4}).requires_grad_();
  std::vector<Twin> twins_;
  bool multiplied_ = false;
};

}  // namespace

TEST_SUITE_BEGIN("properties");

TEST_CASE("chains of views, broadcasts and writes give the values and gradients of a naive model") {
  constexpr int kChains = 1500;
  Tally tally;
  for (unsigned seed = 0; seed < kChains; ++seed) {
    CAPTURE(seed);
    Chain chain(seed);
    for (int step = 0; step < 12; ++step) chain.step(tally);
    chain.check(tally);
  }
  CHECK(tally.writes > 3 * kChains);
  CHECK(tally.gradients > kChains / 2);
}

TEST_SUITE_END();

}  // namespace tenon::test
