// The order in which einsum contracts its operands.

#include "costs.h"

namespace tenon::test {

TEST_SUITE_BEGIN("ops");

TEST_CASE("einsum makes no large product where some order needs none") {
  const Tensor tall = randn({512, 3}, kFloat64);
  const Tensor wide = randn({3, 512}, kFloat64);
  const Tensor vector = randn({512}, kFloat64);
  const auto check = [](const char* equation, const std::vector<Tensor>& operands, const Tensor& expected) {
    CAPTURE(equation);
    Tensor result;
    CHECK(peak_bytes_of([&] { result = einsum(equation, operands); }) < 128 * kKiB);
    CHECK_CLOSE(result, expected, 1e-10);
  };
  check("ij,jk,k->i", {tall, wide, vector}, tall.mv(wide.mv(vector)));
  check("i,k,ij,jk->", {vector, vector, tall, wide}, vector.dot(tall.mv(wide.mv(vector))));
  check("ij,jk,kl,li->", {tall, wide, tall, wide}, wide.mm(tall).mm(wide.mm(tall)).trace());
  check("...j,jk,kl->...l", {tall, wide, tall}, tall.mm(wide.mm(tall)));

  // More operands than are searched in full, in an order that puts no neighbours together.
  std::string equation;
  std::vector<Tensor> chain;
  Tensor expected = vector;
  for (int step = 0; step < 14; ++step) {
    const int link = step * 5 % 14;
    equation += {static_cast<char>('a' + link), static_cast<char>('b' + link), ','};
    chain.push_back(link % 2 == 0 ? tall : wide);
    expected = (step % 2 == 0 ? wide : tall).mv(expected);
  }
  chain.push_back(vector);
  check((equation + "o->a").c_str(), chain, expected);
}

TEST_CASE("the order that einsum chooses gives the values and gradients of any other") {
  manual_seed(0);
  const std::string letters = "abcdef";
  const DimVector sizes = {5, 1, 7, 6, 4, 8};
  for (int round = 0; round < 30; ++round) {
    std::string equation = "abcdef";
    std::vector<Tensor> operands = {variable(sizes)};
    DimVector path;
    for (int more = 2 + round % 9; more > 0; --more) {
      const Tensor labels = randint(6, {round % 3 + 1});
      equation += ',';
      DimVector shape;
      for (const Tensor& label : labels.unbind()) {
        equation += letters[label.item<int64_t>()];
        shape.push_back(sizes[label.item<int64_t>()]);
      }
      operands.push_back(variable(shape));
      path.append({0, 1});
    }
    equation += "->" + letters.substr(round % 4, 2);
    CAPTURE(equation);
    const Tensor chosen = einsum(equation, operands);
    const Tensor fixed = einsum(equation, operands, path);
    CHECK_CLOSE(chosen, fixed, 1e-10);
    CHECK_CLOSE(autograd::grad({chosen.sum()}, {operands[1]})[0],
                autograd::grad({fixed.sum()}, {operands[1]})[0], 1e-10);
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
