#include "unlisted_members.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <unordered_set>

#include "member_table.h"
#include "module_tree.h"

namespace tenon::nn {
namespace {

bool contains(ArrayRef<char> bytes, const char* address) {
  return !std::less()(address, bytes.begin()) && std::less()(address, bytes.end());
}

// A std::vector is three pointers: to its first element, past its last, and past its capacity. They are taken
// for one only if members fill that range exactly, which other data will not do by chance.
std::vector<Member> elements_of_vector_at(const char* place, const std::vector<Member>& loose) {
  std::array<const char*, 3> pointers{};
  std::memcpy(pointers.data(), place, sizeof(pointers));
  const auto [first, past_last, past_capacity] = pointers;
  if (!std::ranges::binary_search(loose, first, {}, &Member::begin) || !std::less()(first, past_last) ||
      std::less()(past_capacity, past_last)) {
    return {};
  }
  const size_t size = reinterpret_cast<uintptr_t>(past_last) - reinterpret_cast<uintptr_t>(first);
  std::vector<Member> elements = members_within({first, size}, nullptr);
  const char* next = first;
  for (const Member& element : elements) {
    if (std::exchange(next, element.end) != element.begin) return {};
  }
  return next == past_last ? elements : std::vector<Member>();
}

class Survey {
 public:
  explicit Survey(const Module& model) : model_(model) { add_listed(const_cast<Module&>(model)); }

  std::vector<Module*> modules() && { return std::move(modules_); }

  void look_for_forgotten() {
    note_not_loose(std::vector(named_.begin(), named_.end()));
    loose_ = loose_members();
    std::erase_if(loose_, [this](const Member& member) { return member.module == &model_; });
    // The list grows on the way.
    for (size_t i = 0; i < modules_.size(); ++i) look_inside(*modules_[i]);  // NOLINT(modernize-loop-convert)
  }

 private:
  void add_listed(Module& module) {
    modules_.push_back(&module);
    for (const detail::Field& field : detail::FieldRegistration::fields_of(module)) {
      named_.insert(address_of(field));
      if (field.left_out) continue;
      if (field.module) {
        add_listed(*field.module);
      } else if (tensor_of(field).defined()) {
        listed_tensors_.insert(&tensor_of(field).impl());
      }
    }
  }

  std::vector<Member> members_of(const Module& holder) const {
    const ArrayRef<char> bytes = bytes_of(holder);
    const std::vector<Member> inside = members_within(bytes, &holder);
    std::vector<Member> members = inside;
    const auto add_vectors = [&](const char* begin, const char* end) {
      for (; end - begin >= static_cast<ptrdiff_t>(3 * sizeof(void*)); begin += sizeof(void*)) {
        std::ranges::copy(elements_of_vector_at(begin, loose_), std::back_inserter(members));
      }
    };
    if (loose_.empty() || !is_roomy(holder)) return members;
    const char* gap = bytes.begin();
    for (const Member& member : inside) add_vectors(std::exchange(gap, member.end), member.begin);
    add_vectors(gap, bytes.end());
    return members;
  }

  void look_inside(const Module& holder) {
    note_checked(holder, is_roomy(holder));
    if (is_built_in(holder)) return;
    for (const Member& member : members_of(holder)) {
      if (named_.contains(member.begin)) continue;
      if (member.module == nullptr) {
        check_not_lost(member.tensor(), holder, member.parameter != nullptr ? "Parameter" : "Buffer");
        continue;
      }
      for (const detail::Field& field : all_tensors(*member.module)) {
        check_not_lost(tensor_of(field), holder, class_name(*member.module));
      }
      add_listed(*member.module);
    }
  }

  // The model may be only a part of a larger one, which lists the tensor.
  bool is_tied_to_outside(const Tensor& tensor) const {
    const ArrayRef<char> bytes = bytes_of(model_);
    bool tied = false;
    for_each_member([&](const Member& other) {
      tied = tied || (other.parameter != nullptr && other.parameter != &tensor &&
                      !contains(bytes, other.begin) && other.parameter->is_same(tensor));
    });
    return tied;
  }

  void check_not_lost(const Tensor& tensor, const Module& holder, const std::string& member_class) const {
    TENON_CHECK(
        !tensor.defined() || listed_tensors_.contains(&tensor.impl()) || is_tied_to_outside(tensor),
        "{}: TENON_FIELDS leaves out a member ({}), so a tensor of shape {} would not be trained, saved or "
        "moved with the module. List it there, or name it in TENON_LEAVE_OUT if that is what you want",
        class_name(holder), member_class, tensor.sizes());
  }

  const Module& model_;
  std::vector<Module*> modules_;
  std::unordered_set<const void*> named_;  // by either macro
  std::unordered_set<const void*> listed_tensors_;
  std::vector<Member> loose_;
};

}  // namespace

bool is_roomy(const Module& module) {
  const size_t known = sizeof(Module) + detail::FieldRegistration::known_bytes_of(module);
  return !is_built_in(module) && bytes_of(module).size() >= known + sizeof(void*);
}

std::vector<Module*> checked_modules(const Module& model) {
  Survey survey(model);
  // A summary has checked the model before it put stand-ins in place of the listed tensors.
  if (!is_summarising()) survey.look_for_forgotten();
  return std::move(survey).modules();
}

}  // namespace tenon::nn
