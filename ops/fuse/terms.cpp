#include "terms.h"

#include <cstring>

#include "core/src/cpu/strided_copy.h"
#include "core/src/tensor/visit_dtype.h"

namespace tenon::fusion {
namespace {

// Whether every element is 0 or 1.
bool is_comparison(const Term& term) {
#define TENON_RETURN_IF(name, Formula) \
  if (term.formula == FormulaId::Formula) return true;
  TENON_FOR_EACH_COMPARISON(TENON_RETURN_IF)
#undef TENON_RETURN_IF
  return false;
}

}  // namespace

IntArrayRef without_leading_ones(IntArrayRef sizes) {
  size_t ones = 0;
  while (ones < sizes.size() && sizes[ones] == 1) ++ones;
  return sizes.slice(ones);
}

TermId Terms::intern(Term term, IntArrayRef sizes) {
  term.sizes = without_leading_ones(sizes).vec();
  std::string key;
  key.reserve(sizeof(Term) + term.sizes.size() * sizeof(int64_t));
  append_bytes(key, term.kind);
  append_bytes(key, term.dtype);
  append_bytes(key, term.operands);
  append_bytes(key, term.formula);
  append_bytes(key, term.parameters);
  append_bytes(key, term.bits);
  for (const int64_t size : term.sizes) append_bytes(key, size);
  const auto [entry, is_new] = known_.try_emplace(std::move(key), size());
  if (is_new) {
    fingerprint_ += entry->first;
    terms_.push_back(std::move(term));
  }
  return entry->second;
}

TermId Terms::input(int64_t position, Dtype dtype, IntArrayRef sizes) {
  return intern({.kind = TermKind::Input, .dtype = dtype, .bits = position}, sizes);
}

TermId Terms::constant(const void* element, Dtype dtype, IntArrayRef sizes) {
  Term term{.kind = TermKind::Constant, .dtype = dtype};
  std::memcpy(&term.bits, element, element_size(dtype));
  return intern(std::move(term), sizes);
}

TermId Terms::formula(FormulaId formula, Dtype dtype, IntArrayRef sizes, ArrayRef<TermId> operands,
                      const FormulaParameters& parameters) {
  Term term{.kind = TermKind::Formula, .dtype = dtype, .formula = formula, .parameters = parameters};
  for (size_t i = 0; i < operands.size(); ++i) {
    term.operands[i] = convert(operands[i], dtype, terms_[operands[i]].sizes);
  }
  // A sum takes in a product, which saves a step. AddProduct rounds that product too, so the bits stay.
  const auto is_product = [&](int side) {
    const Term& operand = terms_[term.operands[side]];
    return operand.formula == FormulaId::Mul && is_floating_point(dtype) &&
           without_leading_ones(sizes) == operand.sizes;
  };
  if (formula == FormulaId::Add && is_product(0)) std::swap(term.operands[0], term.operands[1]);
  if ((formula == FormulaId::Add || formula == FormulaId::Sub) && is_product(1)) {
    const Term& product = terms_[term.operands[1]];
    term.formula = FormulaId::AddProduct;
    term.operands = {term.operands[0], product.operands[0], product.operands[1]};
    term.parameters = {formula == FormulaId::Add ? 1.0 : -1.0};
  }
  return intern(std::move(term), sizes);
}

TermId Terms::convert(TermId operand, Dtype dtype, IntArrayRef sizes) {
  const Term& from = terms_[operand];
  const bool same_shape = without_leading_ones(sizes) == from.sizes;
  if (same_shape && from.dtype == dtype) return operand;
  if (from.kind == TermKind::Constant) {
    int64_t converted = 0;
    detail::converter(dtype, from.dtype)(&converted, 1, &from.bits, 1, 1);
    return constant(&converted, dtype, sizes);
  }
  // A mask that goes from a comparison straight into arithmetic need not become bools in between.
  if (from.kind == TermKind::Convert && is_comparison(terms_[from.operands[0]])) {
    return convert(from.operands[0], dtype, sizes);
  }
  return intern({.kind = TermKind::Convert, .dtype = dtype, .operands = {operand, kNone, kNone}}, sizes);
}

TermId Terms::sum(TermId operand, IntArrayRef sizes) {
  if (without_leading_ones(sizes) == terms_[operand].sizes) return operand;
  const Dtype dtype = terms_[operand].dtype;
  const TermId wide = convert(operand, detail::widened(dtype), terms_[operand].sizes);
  return intern({.kind = TermKind::Sum, .dtype = dtype, .operands = {wide, kNone, kNone}}, sizes);
}

TermId Terms::copy(TermId operand) {
  terms_.push_back({.kind = TermKind::Convert,
                    .dtype = terms_[operand].dtype,
                    .sizes = terms_[operand].sizes,
                    .operands = {operand, kNone, kNone}});
  return size() - 1;
}

}  // namespace tenon::fusion
