#include "program.h"

#include <algorithm>

#include "core/src/tensor/layout.h"

namespace tenon::fusion {
namespace {

using Kind = Instruction::Kind;

// The last `rank` of `values`, with `missing` in front if they are too few.
DimVector with_rank(IntArrayRef values, size_t rank, int64_t missing) {
  DimVector result(rank, missing);
  for (size_t i = 1; i <= std::min(rank, values.size()); ++i) result[rank - i] = values[values.size() - i];
  return result;
}

// A computed value gives its place up after its last use. Loads and constants may be filled once for many
// blocks of elements, and sums are taken after the last instruction, so those keep theirs.
void assign_places(Pass& pass) {
  std::vector<Instruction>& code = pass.instructions;
  const auto end = static_cast<int32_t>(code.size());
  std::vector<int32_t> last_use(end, end);
  for (int32_t i = 0; i < end; ++i) {
    for (const int32_t operand : code[i].operands) {
      if (operand != kNone && code[operand].operands[0] != kNone) last_use[operand] = i;
    }
  }
  for (const Summation& sum : pass.sums) last_use[sum.instruction] = end;

  std::array<std::vector<int32_t>, detail::kDtypeCount> vacant;
  for (int32_t i = 0; i < end; ++i) {
    Instruction& instruction = code[i];
    for (const int32_t operand : instruction.operands) {
      if (operand == kNone || last_use[operand] != i) continue;
      last_use[operand] = end;
      vacant[static_cast<int>(code[operand].dtype)].push_back(code[operand].place);
    }
    std::vector<int32_t>& places = vacant[static_cast<int>(instruction.dtype)];
    if (instruction.operands[0] != kNone && !places.empty()) {
      instruction.place = places.back();
      places.pop_back();
    } else {
      instruction.place = pass.working_bytes;
      pass.working_bytes +=
          static_cast<int32_t>(element_size(instruction.dtype)) * (instruction.kind == Kind::Load ? 2 : 1);
    }
  }
}

// Terms come after their operands, so every walk over them is a plain loop, however deep the function.
class Compiler {
 public:
  Compiler(Terms& terms, int32_t input_count) : terms_(terms), slots_(terms.size(), kNone) {
    program_.input_count = input_count;
    for (TermId id = 0; id < terms.size(); ++id) {
      if (terms[id].kind == TermKind::Input) slots_[id] = static_cast<int32_t>(terms[id].bits);
    }
  }

  void add_result(const WantedResult& result, Sharing sharing) {
    TermId id = result.term;
    if (id == kNone) return program_.results.push_back(kNone);
    const bool fits =
        terms_[id].kind == TermKind::Input || (slots_[id] != kNone && product(id).sizes == result.sizes);
    if (sharing == Sharing::None || !fits) {
      if (slots_[id] != kNone || terms_[id].kind == TermKind::Constant) id = terms_.copy(id);
      slots_.resize(terms_.size(), kNone);
      add_product(id, result.sizes);
    }
    program_.results.push_back(slots_[id]);
  }

  Program finish() {
    add_temporaries();
    for (std::vector<bool> targets = next_targets(); !targets.empty(); targets = next_targets()) {
      add_pass(targets);
    }
    return std::move(program_);
  }

 private:
  Product& product(TermId id) { return program_.products[slots_[id] - program_.input_count]; }

  void add_product(TermId id, const std::vector<int64_t>& sizes) {
    slots_[id] = program_.input_count + static_cast<int32_t>(program_.products.size());
    program_.products.push_back({sizes, terms_[id].dtype});
  }

  bool is_pending(TermId id) { return slots_[id] >= program_.input_count && product(id).pass == kNone; }

  // The slot from which any pass can read the term now, or kNone.
  int32_t source(TermId id) {
    if (slots_[id] != kNone) return is_pending(id) ? kNone : slots_[id];
    const Term& term = terms_[id];
    const bool converts_input =
        term.kind == TermKind::Convert && terms_[term.operands[0]].kind == TermKind::Input;
    return converts_input ? slots_[term.operands[0]] : kNone;
  }

  bool is_given(TermId id) { return terms_[id].kind == TermKind::Constant || source(id) != kNone; }

  // The shape of the pass that computes the term.
  const std::vector<int64_t>& domain(TermId id) const {
    const Term& term = terms_[id];
    return term.kind == TermKind::Sum ? terms_[term.operands[0]].sizes : term.sizes;
  }

  bool can_share_pass(TermId operand, TermId user) const {
    return terms_[operand].kind != TermKind::Sum && domain(operand) == domain(user);
  }

  // Marks whatever the marked terms are computed from.
  void mark_operands(std::vector<bool>& marked) {
    for (TermId id = terms_.size(); id-- > 0;) {
      if (!marked[id] || is_given(id)) continue;
      for (const TermId operand : terms_[id].operands) {
        if (operand != kNone) marked[operand] = true;
      }
    }
  }

  // A value that crosses from one pass to another needs a tensor.
  void add_temporaries() {
    std::vector<bool> live(terms_.size());
    for (TermId id = 0; id < terms_.size(); ++id) live[id] = is_pending(id);
    mark_operands(live);
    for (TermId id = 0; id < terms_.size(); ++id) {
      if (!live[id]) continue;
      for (const TermId operand : terms_[id].operands) {
        if (operand == kNone || slots_[operand] != kNone || is_given(operand)) continue;
        if (!can_share_pass(operand, id)) add_product(operand, terms_[operand].sizes);
      }
    }
  }

  // The products of one shape that can be computed now; empty once all are. Small shapes go first, so that
  // as much as possible is ready when the large pass runs.
  std::vector<bool> next_targets() {
    std::vector<bool> ready(terms_.size());
    TermId smallest = kNone;
    for (TermId id = 0; id < terms_.size(); ++id) {
      ready[id] = std::ranges::all_of(terms_[id].operands, [&](TermId operand) {
        return operand == kNone || is_given(operand) || (ready[operand] && can_share_pass(operand, id));
      });
      if (!ready[id] || !is_pending(id)) continue;
      if (smallest == kNone || detail::checked_numel(domain(id)) < detail::checked_numel(domain(smallest))) {
        smallest = id;
      }
    }
    if (smallest == kNone) return {};
    for (TermId id = 0; id < terms_.size(); ++id) {
      ready[id] = ready[id] && is_pending(id) && domain(id) == domain(smallest);
    }
    return ready;
  }

  Instruction instruction_for(TermId id, const std::vector<int32_t>& positions) {
    const Term& term = terms_[id];
    if (source(id) != kNone) return {.kind = Kind::Load, .dtype = term.dtype, .slot = source(id)};
    if (term.kind == TermKind::Constant)
      return {.kind = Kind::Constant, .dtype = term.dtype, .bits = term.bits};
    Instruction instruction{.kind = term.kind == TermKind::Formula ? Kind::Formula : Kind::Convert,
                            .dtype = term.dtype,
                            .formula = term.formula,
                            .parameters = term.parameters,
                            .slot = slots_[id]};
    for (size_t i = 0; i < 3 && term.operands[i] != kNone; ++i) {
      instruction.operands[i] = positions[term.operands[i]];
    }
    return instruction;
  }

  void add_pass(const std::vector<bool>& targets) {
    std::vector<bool> needed = targets;
    mark_operands(needed);
    Pass pass;
    std::vector<int32_t> positions(terms_.size(), kNone);
    for (TermId id = 0; id < terms_.size(); ++id) {
      if (!needed[id]) continue;
      if (targets[id] && terms_[id].kind == TermKind::Sum) {
        pass.sums.push_back({positions[terms_[id].operands[0]], slots_[id]});
      } else {
        positions[id] = static_cast<int32_t>(pass.instructions.size());
        pass.instructions.push_back(instruction_for(id, positions));
      }
      if (!targets[id]) continue;
      pass.sizes = domain(id);
      product(id).pass = static_cast<int32_t>(program_.passes.size());
    }
    assign_places(pass);
    program_.passes.push_back(std::move(pass));
  }

  Terms& terms_;
  std::vector<int32_t> slots_;  // of each term that has one
  Program program_;
};

}  // namespace

Program compile(Terms& terms, int32_t input_count, ArrayRef<WantedResult> results, Sharing sharing) {
  Compiler compiler(terms, input_count);
  for (const WantedResult& result : results) compiler.add_result(result, sharing);
  return compiler.finish();
}

DimVector strides_in_pass(const Tensor& tensor, const Pass& pass) {
  DimVector strides = tensor.strides();
  for (size_t d = 0; d < strides.size(); ++d) {
    if (tensor.sizes()[d] == 1) strides[d] = 0;
  }
  return with_rank(strides, pass.sizes.size(), 0);
}

DimVector walking_order(const Pass& pass, TensorList inputs) {
  if (std::ranges::all_of(inputs, [](const Tensor& t) { return !t.defined() || t.is_contiguous(); }))
    return {};
  std::vector<DimVector> strides;
  for (const Instruction& instruction : pass.instructions) {
    if (instruction.kind == Kind::Load && instruction.slot < std::ssize(inputs)) {
      strides.push_back(strides_in_pass(inputs[instruction.slot], pass));
    }
  }
  return detail::memory_order(pass.sizes, strides);
}

DimVector product_strides(const Product& product, IntArrayRef order) {
  if (order.empty()) return detail::contiguous_strides(product.sizes);
  const DimVector strides = detail::strides_in_order(with_rank(product.sizes, order.size(), 1), order);
  DimVector result = with_rank(strides, product.sizes.size(), 0);
  // A leading dimension of size 1 lies outside all the others.
  const size_t ones = product.sizes.size() - without_leading_ones(product.sizes).size();
  std::fill_n(result.begin(), ones, detail::checked_numel(product.sizes));
  return result;
}

}  // namespace tenon::fusion
