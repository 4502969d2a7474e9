// Einstein summation. Every operand is first given one dimension for each label, of size 1 where it lacks
// the label, with the output's labels first. Each contraction is then one batched product.

#include <algorithm>
#include <map>

#include "einsum_order.h"
#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

constinit Op<Tensor(const std::string&, TensorList, IntArrayRef)> einsum_op;

// A letter, or -n for the n-th last dimension of the ellipsis.
using Labels = DimVector;

// An ellipsis stands for as many dimensions as `ellipsis_rank` gives for the number of letters.
Labels parse_term(std::string_view term, const std::function<int64_t(int64_t)>& ellipsis_rank) {
  const size_t dots = term.find("...");
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == dots) {
      for (int64_t n = ellipsis_rank(std::ssize(term) - 3); n > 0; --n) labels.push_back(-n);
      i += 2;
      continue;
    }
    const char letter = term[i];
    TENON_CHECK((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'),
                R"(each term of the equation must consist of letters and at most one "...", got "{}")", term);
    labels.push_back(letter);
  }
  return labels;
}

struct Equation {
  std::vector<Labels> operands;
  Labels all;  // the output's, then those summed over
  int64_t output_rank = 0;

  Equation(std::string text, TensorList tensors) {
    std::erase(text, ' ');
    const size_t arrow = text.find("->");
    std::string_view inputs = std::string_view(text).substr(0, arrow);
    const int64_t terms = std::ranges::count(inputs, ',') + 1;
    TENON_CHECK(terms == std::ssize(tensors), R"(the equation "{}" has {} operands, but {} were given)", text,
                terms, tensors.size());
    std::map<int64_t, int> uses;
    for (const Tensor& tensor : tensors) {
      const std::string_view term = inputs.substr(0, inputs.find(','));
      inputs.remove_prefix(std::min(term.size() + 1, inputs.size()));
      operands.push_back(parse_term(term, [&](int64_t letters) { return tensor.dim() - letters; }));
      TENON_CHECK(std::ssize(operands.back()) == tensor.dim(),
                  R"(the term "{}" does not fit shape {}; each dimension needs one subscript)", term,
                  tensor.sizes());
      for (const int64_t label : operands.back()) ++uses[label];
    }
    if (arrow == std::string::npos) {
      for (const auto& [label, count] : uses) {
        if (label < 0 || count == 1) all.push_back(label);
      }
    } else {
      all = parse_term(text.substr(arrow + 2),
                       [&](int64_t) { return uses.empty() ? 0 : -uses.begin()->first; });
    }
    output_rank = std::ssize(all);
    for (const int64_t label : all) {
      TENON_CHECK(uses.erase(label) == 1,
                  "the output subscript '{}' must appear in an operand, and only once in the output",
                  std::string(1, static_cast<char>(label)));
    }
    for (const auto& [label, count] : uses) all.push_back(label);
  }
};

Tensor aligned(Tensor operand, Labels labels, const Labels& all) {
  // A label that an operand repeats picks a diagonal, which goes last.
  for (size_t i = 0; i < labels.size();) {
    const size_t j = std::find(labels.begin() + i + 1, labels.end(), labels[i]) - labels.begin();
    if (j == labels.size()) {
      ++i;
      continue;
    }
    TENON_CHECK(operand.size(i) == operand.size(j),
                "dimensions with the same subscript must have the same size, but an operand of shape {} has "
                "sizes {} and {}",
                operand.sizes(), operand.size(i), operand.size(j));
    operand = operand.diagonal(0, static_cast<int64_t>(i), static_cast<int64_t>(j));
    labels.push_back(labels[i]);
    labels.erase(j);
    labels.erase(i);
  }
  DimVector order;
  for (const int64_t label : all) {
    order.push_back(std::ranges::find(labels, label) - labels.begin());
    if (order.back() < operand.dim()) continue;
    operand = operand.unsqueeze(-1);
    labels.push_back(label);
  }
  return operand.permute(order);
}

// The product of two aligned operands, summed over the dimensions that `summed` lists, which keep size 1.
Tensor contracted(Tensor a, Tensor b, const DimVector& summed) {
  DimVector batch;
  DimVector rows;
  DimVector inner;
  DimVector columns;
  for (int64_t d = 0; d < a.dim(); ++d) {
    const bool in_both = a.size(d) != 1 && b.size(d) != 1;
    if (std::ranges::count(summed, d) == 0) {
      (in_both ? batch : (a.size(d) != 1 ? rows : columns)).push_back(d);
      continue;
    }
    inner.push_back(d);
    Tensor& owner = a.size(d) != 1 ? a : b;
    if (!in_both && owner.size(d) != 1) owner = owner.sum(d, true);
  }
  if (std::ranges::all_of(inner, [&](int64_t d) { return a.size(d) == 1; })) return a * b;

  const auto as_matrices = [](const Tensor& operand, std::initializer_list<IntArrayRef> groups,
                              IntArrayRef absent) {
    DimVector order;
    DimVector sizes;
    for (const IntArrayRef group : groups) {
      order.append(group);
      sizes.push_back(1);
      for (const int64_t d : group) sizes.back() *= operand.size(d);
    }
    order.append(absent);
    return operand.permute(order).reshape(sizes);
  };
  const Tensor product =
      bmm(as_matrices(a, {batch, rows, inner}, columns), as_matrices(b, {batch, inner, columns}, rows));
  DimVector sizes;
  DimVector inverse(a.dim());
  for (const DimVector* group : {&batch, &rows, &columns, &inner}) {
    for (const int64_t d : *group) {
      inverse[d] = std::ssize(sizes);
      sizes.push_back(group == &inner ? 1 : (group == &columns ? b : a).size(d));
    }
  }
  return product.view(sizes).permute(inverse);
}

// `sizes` are those of all the labels.
DimVector chosen_order(TensorList operands, IntArrayRef sizes, int64_t output_rank) {
  double terms = 1;
  for (const int64_t size : sizes) terms *= static_cast<double>(std::max<int64_t>(size, 1));
  if (operands.size() > 2 && terms > 4096) {
    std::vector<DimVector> shapes;
    for (const Tensor& operand : operands) shapes.emplace_back(operand.sizes());
    return cheap_contraction_order(std::move(shapes), output_rank);
  }
  // From left to right, where a search would take longer than any order.
  DimVector order;
  for (int64_t left = std::ssize(operands); left > 1; --left) order.append({0, order.empty() ? 1 : left - 1});
  return order;
}

Tensor einsum_reference(const std::string& text, TensorList tensors, IntArrayRef path) {
  const Equation equation(text, tensors);
  TENON_CHECK(path.empty() || path.size() == 2 * (tensors.size() - 1),
              "the path needs a pair of operand positions for each of the {} contractions, got {}",
              tensors.size() - 1, path);
  std::vector<Tensor> operands;
  DimVector sizes;
  for (size_t i = 0; i < tensors.size(); ++i) {
    operands.push_back(aligned(tensors[i], equation.operands[i], equation.all));
    sizes = named("the sizes of a label must agree, or be 1",
                  [&] { return broadcast_shapes(sizes, operands.back().sizes()); });
  }
  const DimVector order =
      path.empty() ? chosen_order(operands, sizes, equation.output_rank) : DimVector(path);
  const auto unused_by = [&](TensorList others) {
    DimVector dims;
    for (int64_t d = equation.output_rank; d < std::ssize(sizes); ++d) {
      if (std::ranges::all_of(others, [&](const Tensor& other) { return other.size(d) == 1; }))
        dims.push_back(d);
    }
    return dims;
  };
  for (size_t step = 0; operands.size() > 1; step += 2) {
    const auto [first, second] = std::minmax(order[step], order[step + 1]);
    TENON_CHECK(
        first >= 0 && first != second && second < std::ssize(operands),
        "each pair in the path {} must name two different operands among the {} that are left at that step",
        path, operands.size());
    const Tensor a = operands[first];
    const Tensor b = operands[second];
    operands.erase(operands.begin() + second);
    operands.erase(operands.begin() + first);
    operands.push_back(contracted(a, b, unused_by(operands)));
  }
  const DimVector summed = unused_by({});
  return tensors.size() == 1 && !summed.empty() ? operands[0].sum(summed) : operands[0].squeeze(summed);
}

}  // namespace

void declare_einsum() {
  declare_composed(einsum_op, "tenon::einsum", {"equation", "tensors", "path"}, einsum_reference,
                   AutocastClass::Lower);
}

Tensor einsum(std::string_view equation, TensorList tensors, OptionalIntArrayRef path) {
  return einsum_op(std::string(equation), tensors, path);
}

}  // namespace tenon
