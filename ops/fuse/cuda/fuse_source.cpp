// In the text, v3 is the value of instruction 3 for one element, and t1 a group of operand 1.

#include "fuse_source.h"

#include <algorithm>
#include <charconv>
#include <concepts>

#include "core/src/cpu/strided_copy.h"
#include "core/src/tensor/raw_tensor.h"
#include "ops/cuda_backend/runtime.h"
#include "ops/pointwise/formulas.h"

namespace tenon::cuda {
namespace {

using fusion::Instruction;
using fusion::kNone;
using Kind = Instruction::Kind;

struct FormulaName {
  const char* name;
  int parameters;
};

#define TENON_NAME(name, Formula) {#Formula, formula::Formula::kTraits.parameters},
#define TENON_NAMES(name, Formula) \
  TENON_NAME(name, Formula){"BackwardOf<" #Formula ">", formula::Formula::kTraits.parameters},
// In the order of FormulaId.
constexpr FormulaName kFormulas[] = {TENON_FOR_EACH_UNARY_FORMULA(TENON_NAMES)
                                         TENON_FOR_EACH_OTHER_FORMULA(TENON_NAME)};

// In the order of PassOperand::Access.
constexpr const char* kLoads[] = {"load_packed", "load_repeated", "load_strided"};

std::string_view type_of(Dtype dtype) {
  switch (dtype) {
      // clang-format off
    case kBool: return "bool";
    case kUInt8: return "uint8_t";
    case kInt8: return "int8_t";
    case kInt16: return "int16_t";
    case kInt32: return "int32_t";
    case kInt64: return "int64_t";
    case kFloat16: return "Half";
    case kBFloat16: return "BFloat16";
    case kFloat32: return "float";
    case kFloat64: return "double";
      // clang-format on
  }
  return {};
}

// Every launch writes its text again, so this makes no string for each part.
class Text {
 public:
  Text() { text_.reserve(4096); }

  template <class... Parts>
  void add(const Parts&... parts) {
    (append(parts), ...);
  }
  std::string take() { return std::move(text_); }

 private:
  void append(std::string_view part) { text_.append(part); }
  void append(Dtype dtype) { append(type_of(dtype)); }
  void append(std::integral auto number) {
    char digits[24];
    text_.append(digits, std::to_chars(digits, std::end(digits), number).ptr - digits);
  }

  std::string text_;
};

class Writer {
 public:
  Writer(const fusion::Pass& pass, const PassLayout& layout, const std::vector<PassOperand>& operands,
         TensorList slots)
      : pass_(pass), layout_(layout), operands_(operands), slots_(slots) {}

  PassSource write() {
    const size_t rank = layout_.sizes.size();
    text_.add("namespace tenon::formula {\nstruct Pass {\n");
    for_each_operand(&Writer::outlasts_step, &Writer::declare);
    text_.add("template <int kCount, class Job, class At> void compute(const Job& job, const At& at) {\n");
    for_each_operand(&Writer::is_in_step, &Writer::declare);
    text_.add("#pragma unroll\nfor (int i = 0; i < kCount; ++i) {\n");
    for (int32_t i = 0; i < std::ssize(pass_.instructions); ++i) write_instruction(i);
    for_each_operand(&Writer::is_result, &Writer::assign);
    text_.add("}\n");
    for_each_operand(&Writer::is_stored_in_step, &Writer::store);
    text_.add("}\ntemplate <class Job, class At> void store_sums(const Job& job, const At& at) {\n");
    for_each_operand(&Writer::outlasts_step, &Writer::store);
    text_.add("}\n};\nextern \"C\" __global__ void __launch_bounds__(", kFusedBlock,
              ") fused(const __grid_constant__ Job<", rank, ", ", operands_.size(), ", ", numbers_.size(),
              "> job) {\nrun_thread<Pass, ", rank, ", ", layout_.width, ", ", layout_.stepped_dim,
              ">(job);\n}\n}\n");
    return {text_.take(), std::move(numbers_)};
  }

 private:
  // A sum over the stepped dimension stays in its thread until the end.
  bool outlasts_step(const PassOperand& operand) const {
    return operand.role == PassOperand::Summed && operand.strides[layout_.stepped_dim] == 0;
  }
  bool is_in_step(const PassOperand& operand) const { return !outlasts_step(operand); }
  bool is_result(const PassOperand& operand) const { return operand.role != PassOperand::Read; }
  bool is_stored_in_step(const PassOperand& operand) const {
    return is_result(operand) && is_in_step(operand);
  }

  void for_each_operand(bool (Writer::*wanted)(const PassOperand&) const,
                        void (Writer::*write_one)(size_t, const PassOperand&)) {
    for (size_t k = 0; k < operands_.size(); ++k) {
      if ((this->*wanted)(operands_[k])) (this->*write_one)(k, operands_[k]);
    }
  }

  void declare(size_t k, const PassOperand& operand) {
    if (operand.role == PassOperand::Read) {
      return text_.add("const auto t", k, " = ", kLoads[operand.access], "<", operand.tensor.dtype(),
                       ", kCount>(job.operands[", k, "], at);\n");
    }
    text_.add("Items<", pass_.instructions[operand.instruction].dtype, ", ");
    if (operand.role == PassOperand::Written) return text_.add("kCount> t", k, ";\n");
    text_.add(operand.access == PassOperand::Repeated ? 1 : layout_.width, "> t", k, " = {};\n");
  }

  void assign(size_t k, const PassOperand& operand) {
    text_.add("t", k, operand.access == PassOperand::Repeated ? ".at[0]" : ".at[i]",
              operand.role == PassOperand::Summed ? " += v" : " = v", operand.instruction, ";\n");
  }

  void store(size_t k, const PassOperand& /*operand*/) {
    text_.add("store(job.operands[", k, "], at, t", k, ");\n");
  }

  void write_instruction(int32_t position) {
    const Instruction& instruction = pass_.instructions[position];
    text_.add("const ", instruction.dtype, " v", position, " = ");
    if (instruction.kind == Kind::Load) {
      write_load(position, instruction);
    } else if (instruction.kind == Kind::Constant) {
      write_number(instruction.dtype, &instruction.bits, instruction.dtype);
    } else if (instruction.kind == Kind::Convert) {
      text_.add("converted<", instruction.dtype, ">(v", instruction.operands[0], ")");
    } else {
      write_formula(instruction);
    }
    text_.add(";\n");
  }

  void write_load(int32_t position, const Instruction& load) {
    const auto operand = std::ranges::find_if(operands_, [&](const PassOperand& candidate) {
      return candidate.role == PassOperand::Read && candidate.instruction == position;
    });
    if (operand != operands_.end()) {
      text_.add("converted<", load.dtype, ">(t", operand - operands_.begin(), ".at[i])");
    } else {
      write_number(load.dtype, detail::host_bytes(slots_[load.slot]), slots_[load.slot].dtype());
    }
  }

  // As on the CPU, bools compute as bytes.
  void write_formula(const Instruction& instruction) {
    const FormulaName& formula = kFormulas[static_cast<int>(instruction.formula)];
    const Dtype dtype = instruction.dtype == kBool ? kInt8 : instruction.dtype;
    text_.add(formula.name, "::forward<", dtype, ">(v", instruction.operands[0]);
    if (dtype == kInt64 && divides(instruction.formula)) {
      text_.add(", checked_divisor(v", instruction.operands[1], ", job.fault, ", int{Fault::DivisionByZero},
                ")");
    } else {
      for (size_t i = 1; i < 3 && instruction.operands[i] != kNone; ++i)
        text_.add(", v", instruction.operands[i]);
    }
    for (int i = 0; i < formula.parameters; ++i) {
      text_.add(", ");
      write_number(dtype, &instruction.parameters[i], kFloat64);
    }
    text_.add(")");
  }

  void write_number(Dtype dtype, const void* value, Dtype value_dtype) {
    text_.add("from_bytes<", dtype, ">(job.numbers[", numbers_.size(), "])");
    detail::converter(dtype, value_dtype)(&numbers_.emplace_back(), 1, value, 1, 1);
  }

  const fusion::Pass& pass_;
  const PassLayout& layout_;
  const std::vector<PassOperand>& operands_;
  TensorList slots_;
  Text text_;
  std::vector<int64_t> numbers_;
};

}  // namespace

PassSource source_of(const fusion::Pass& pass, const PassLayout& layout,
                     const std::vector<PassOperand>& operands, TensorList slots) {
  return Writer(pass, layout, operands, slots).write();
}

}  // namespace tenon::cuda
