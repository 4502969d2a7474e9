// What a trace of an elementwise function records: each value that it computed, and from which others.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "ops/pointwise/formula_ids.h"
#include "tenon/backend.h"

namespace tenon::fusion {

/// A position in Terms.
using TermId = int32_t;
inline constexpr int32_t kNone = -1;

enum class TermKind : uint8_t {
  Input,
  Constant,
  Formula,  ///< of operands that have its dtype, and broadcast to its shape
  Convert,  ///< its operand, in its own dtype and broadcast to its shape
  Sum,      ///< its float32 or float64 operand, summed down to its shape
};

struct Term {
  TermKind kind;
  Dtype dtype;
  /// Without leading ones, so that shapes which hold the same elements are equal.
  std::vector<int64_t> sizes = {};
  std::array<TermId, 3> operands = {kNone, kNone, kNone};
  FormulaId formula = FormulaId::Copy;
  FormulaParameters parameters = {};
  /// An input's position, or the bytes of a constant.
  int64_t bits = 0;
};

template <class T>
void append_bytes(std::string& bytes, const T& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

IntArrayRef without_leading_ones(IntArrayRef sizes);

/// Each term comes after its operands. Asking for the same term twice gives the same one.
class Terms {
 public:
  const Term& operator[](TermId id) const { return terms_[id]; }
  TermId size() const { return static_cast<TermId>(terms_.size()); }

  /// Equal for two lists of the same terms.
  const std::string& fingerprint() const { return fingerprint_; }

  TermId input(int64_t position, Dtype dtype, IntArrayRef sizes);
  /// `element` points at a value of that dtype.
  TermId constant(const void* element, Dtype dtype, IntArrayRef sizes);
  /// The operands are first converted to `dtype`.
  TermId formula(FormulaId formula, Dtype dtype, IntArrayRef sizes, ArrayRef<TermId> operands,
                 const FormulaParameters& parameters);
  TermId convert(TermId operand, Dtype dtype, IntArrayRef sizes);
  TermId sum(TermId operand, IntArrayRef sizes);
  /// Always a new term, for a value that needs memory of its own.
  TermId copy(TermId operand);

 private:
  TermId intern(Term term, IntArrayRef sizes);

  std::vector<Term> terms_;
  std::string fingerprint_;                        // the bytes of all the terms
  std::unordered_map<std::string, TermId> known_;  // by their bytes
};

}  // namespace tenon::fusion
