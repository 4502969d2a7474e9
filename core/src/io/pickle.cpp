// A pickle is a program for a stack machine. The opcodes have the names that Python's pickletools gives them.

#include "pickle.h"

#include <bit>
#include <map>

#include "tenon/error.h"

namespace tenon::detail {
namespace {

using Kind = PickleObject::Kind;

// Each makes at most one object, so this bounds the memory too. A tensor takes about 35.
constexpr int64_t kMaxOpcodes = 5'000'000;
constexpr size_t kMaxNameBytes = 1000;

enum class Opcode : uint8_t {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  Pop = '0',
  PopMark = '1',
  BinBytes = 'B',
  ShortBinBytes = 'C',
  BinFloat = 'G',
  BinInt = 'J',
  BinInt1 = 'K',
  BinInt2 = 'M',
  None = 'N',
  BinPersId = 'Q',
  Reduce = 'R',
  BinString = 'T',
  ShortBinString = 'U',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Build = 'b',
  Global = 'c',
  Appends = 'e',
  BinGet = 'h',
  LongBinGet = 'j',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Proto = 0x80,
  NewObj = 0x81,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  NewTrue = 0x88,
  NewFalse = 0x89,
  Long1 = 0x8A,
  ShortBinUnicode = 0x8C,
  BinUnicode8 = 0x8D,
  BinBytes8 = 0x8E,
  EmptySet = 0x8F,
  AddItems = 0x90,
  FrozenSet = 0x91,
  StackGlobal = 0x93,
  Memoize = 0x94,
  Frame = 0x95,
  ByteArray8 = 0x96,
};

// `bytes` is a number in two's complement, with its low byte first.
std::string decimal_digits(std::string_view bytes) {
  const bool negative = static_cast<uint8_t>(bytes.back()) >= 0x80;
  std::string digits;  // with the lowest first
  const auto multiply_and_add = [&](int factor, int carry) {
    for (size_t i = 0; i < digits.size() || carry > 0; ++i, carry /= 10) {
      if (i == digits.size()) digits += '0';
      carry += (digits[i] - '0') * factor;
      digits[i] = static_cast<char>('0' + carry % 10);
    }
  };
  for (size_t i = bytes.size(); i-- > 0;)
    multiply_and_add(256, static_cast<uint8_t>(negative ? ~bytes[i] : bytes[i]));
  if (negative) {
    multiply_and_add(1, 1);
    digits += '-';
  }
  return {digits.rbegin(), digits.rend()};
}

PickleObject long_integer(std::string_view bytes) {
  int64_t value = !bytes.empty() && static_cast<uint8_t>(bytes.back()) >= 0x80 ? -1 : 0;
  if (bytes.size() > sizeof value) return {.kind = Kind::LargeInt, .text = decimal_digits(bytes)};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return {.kind = Kind::Int, .integer = value};
}

class Machine {
 public:
  Machine(BufferedReader& reader, std::deque<PickleObject>& objects, void (*check_name)(const std::string&))
      : reader_(&reader), objects_(&objects), check_name_(check_name) {}

  const PickleObject* run() {
    for (int64_t count = 0; count < kMaxOpcodes; ++count) {
      const auto opcode = static_cast<Opcode>(number<uint8_t>());
      if (opcode == Opcode::Stop) return pop();
      step(opcode);
    }
    TENON_FAIL("the file's pickle data has more than {} opcodes, which is the limit", kMaxOpcodes);
  }

 private:
  void step(Opcode opcode) {
    switch (opcode) {
      using enum Opcode;
      // These two only help Python to read ahead.
      case Proto:
        return static_cast<void>(number<uint8_t>());
      case Frame:
        return static_cast<void>(number<uint64_t>());

      case None:
        return push({.kind = Kind::None});
      case NewTrue:
      case NewFalse:
        return push({.kind = Kind::Bool, .integer = opcode == NewTrue ? 1 : 0});
      case BinInt1:
        return push({.kind = Kind::Int, .integer = number<uint8_t>()});
      case BinInt2:
        return push({.kind = Kind::Int, .integer = number<uint16_t>()});
      case BinInt:
        return push({.kind = Kind::Int, .integer = number<int32_t>()});
      case Long1:
        return push(long_integer(reader_->take(number<uint8_t>())));
      case BinFloat:
        return push(
            {.kind = Kind::Float, .real = std::bit_cast<double>(__builtin_bswap64(number<uint64_t>()))});
      case ShortBinUnicode:
      case ShortBinString:
        return push_string(Kind::Text, number<uint8_t>());
      case BinUnicode:
      case BinString:
        return push_string(Kind::Text, number<uint32_t>());
      case BinUnicode8:
        return push_string(Kind::Text, number<uint64_t>());
      case ShortBinBytes:
        return push_string(Kind::Bytes, number<uint8_t>());
      case BinBytes:
        return push_string(Kind::Bytes, number<uint32_t>());
      case BinBytes8:
      case ByteArray8:
        return push_string(Kind::Bytes, number<uint64_t>());

      case Mark:
        return marks_.push_back(stack_.size());
      case Pop:
        return static_cast<void>(pop());
      case PopMark:
        return static_cast<void>(pop_items(count_above_mark()));
      case EmptyTuple:
      case EmptyList:
      case EmptySet:
        return push({.kind = Kind::Sequence});
      case EmptyDict:
        return push({.kind = Kind::Dict});
      case Tuple1:
        return push_tuple(1);
      case Tuple2:
        return push_tuple(2);
      case Tuple3:
        return push_tuple(3);
      case Tuple:
      case FrozenSet:
        return push_tuple(count_above_mark());
      case Append:
        return add_items(Kind::Sequence, 1);
      case Appends:
      case AddItems:
        return add_items(Kind::Sequence, count_above_mark());
      case SetItem:
        return add_items(Kind::Dict, 2);
      case SetItems:
        return add_items(Kind::Dict, count_above_mark());

      case BinPut:
        return remember(number<uint8_t>());
      case LongBinPut:
        return remember(number<uint32_t>());
      case Memoize:
        return remember(memo_.size());
      case BinGet:
        return recall(number<uint8_t>());
      case LongBinGet:
        return recall(number<uint32_t>());

      case Global: {
        const std::string module = line();
        return push_name(module, line());
      }
      case StackGlobal: {
        const auto parts = pop_items(2);
        return push_name(parts[0]->text, parts[1]->text);
      }
      case Reduce:
      case NewObj: {
        const auto parts = pop_items(2);
        check(parts[0]->kind == Kind::Name && parts[1]->kind == Kind::Sequence,
              "a call lacks a name or arguments");
        return push({.kind = Kind::Call, .callee = parts[0], .arguments = parts[1]});
      }
      case Build: {
        const PickleObject* state = pop();
        check(top()->kind == Kind::Call, "it sets the state of a plain value");
        top()->state = state;
        return;
      }
      case BinPersId:
        return push({.kind = Kind::External, .arguments = pop()});
      case Stop:
        break;
    }
    TENON_FAIL(
        "the file's pickle data has the unsupported opcode {} at byte {}; Tenon reads only the opcodes that "
        "pickle protocols 2 to 5 use for data",
        static_cast<int>(opcode), reader_->position() - 1);
  }

  void check(bool holds, const char* fault) const {
    TENON_CHECK(holds, "the file's pickle data is damaged before byte {}: {}", reader_->position(), fault);
  }

  template <class T>
  T number() {
    return reader_->number<T>();
  }

  std::string line() {
    std::string text;
    for (char c = number<char>(); c != '\n' && text.size() <= kMaxNameBytes; c = number<char>()) text += c;
    return text;
  }

  void push(PickleObject object) { stack_.push_back(&objects_->emplace_back(std::move(object))); }
  void push_string(Kind kind, uint64_t length) {
    push({.kind = kind, .text = std::string(reader_->take(length))});
  }
  void push_tuple(size_t count) { push({.kind = Kind::Sequence, .items = pop_items(count)}); }

  void push_name(const std::string& module, const std::string& name) {
    check(module.size() + name.size() <= kMaxNameBytes, "a name is too long");
    // Protocol 2 has the name that Python 2 gave this module.
    push({.kind = Kind::Name, .text = (module == "__builtin__" ? "builtins" : module) + "." + name});
    check_name_(top()->text);
  }

  void check_stack_holds(size_t count) const {
    check(stack_.size() - (marks_.empty() ? 0 : marks_.back()) >= count, "it takes from an empty stack");
  }

  PickleObject* top() const {
    check_stack_holds(1);
    return stack_.back();
  }

  const PickleObject* pop() { return pop_items(1)[0]; }

  std::vector<const PickleObject*> pop_items(size_t count) {
    check_stack_holds(count);
    std::vector<const PickleObject*> items(stack_.end() - static_cast<int64_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  // Removes the mark too.
  size_t count_above_mark() {
    check(!marks_.empty(), "a mark is missing");
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void add_items(Kind kind, size_t count) {
    const auto items = pop_items(count);
    PickleObject& container = *top();
    const bool takes_pairs = container.kind == Kind::Dict || container.kind == Kind::Call;
    check(kind == Kind::Dict ? takes_pairs && count % 2 == 0 : container.kind == kind,
          "items have no container");
    container.items.insert(container.items.end(), items.begin(), items.end());
  }

  void remember(size_t index) { memo_[index] = top(); }

  void recall(size_t index) {
    const auto found = memo_.find(index);
    check(found != memo_.end(), "it refers to an object that it has not stored");
    stack_.push_back(found->second);
  }

  BufferedReader* reader_;
  std::deque<PickleObject>* objects_;
  void (*check_name_)(const std::string&);
  std::vector<PickleObject*> stack_;
  std::vector<size_t> marks_;
  // A map, since a file may choose any index.
  std::map<size_t, PickleObject*> memo_;
};

}  // namespace

Pickle::Pickle(BufferedReader& reader, void (*check_name)(const std::string& name)) {
  const int64_t begin = reader.position();
  root_ = Machine(reader, objects_, check_name).run();
  size_bytes_ = reader.position() - begin;
}

}  // namespace tenon::detail
