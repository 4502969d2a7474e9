#include "unlisted_members.h"

#include <dlfcn.h>

#include <algorithm>
#include <unordered_set>

#include "held_members.h"
#include "module_tree.h"

namespace tenon::nn {
namespace {

bool contains(const char* begin, const char* end, const void* address) {
  return !std::less<>()(address, begin) && std::less<>()(address, end);
}

// Whether a module, this or another, has the member in its own bytes or has named it.
bool belongs_to_a_module(const Member& member) {
  bool is_inside = false;
  for_each_member([&](const Member& other) {
    is_inside = is_inside || (other.begin != member.begin && contains(other.begin, other.end, member.begin));
  });
  return is_inside || member.is_named;
}

std::string class_of(const Member& member) {
  if (member.module != nullptr) return class_name(*member.module);
  return member.parameter != nullptr ? "Parameter" : "Buffer";
}

constexpr const char* kRemedy = "List it there, or name it in TENON_LEAVE_OUT if that is what you want";

class Survey {
 public:
  explicit Survey(const Module& model) : model_(model) {
    add_listed(const_cast<Module&>(model));
    // A summary has checked the model before it put stand-ins in place of the listed tensors.
    if (is_summarising()) return;
    note_named(std::vector(named_.begin(), named_.end()));
    // The list grows on the way.
    for (size_t i = 0; i < modules_.size(); ++i) look_inside(*modules_[i]);  // NOLINT(modernize-loop-convert)
  }

  std::vector<Module*> modules() && { return std::move(modules_); }
  std::vector<Tensor*> tied_tensors() && { return std::move(tied_tensors_); }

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

  void look_inside(const Module& holder) {
    if (is_built_in(holder)) return;
    const std::vector<Member> inside = members_within(bytes_of(holder), &holder);
    for (const Member& member : inside) check_or_adopt(member, holder);
    if (!has_loose_members_besides(model_)) return;
    const HeldMembers held = find_held_members(holder, inside);
    for (const Member& member : held.in_vectors) check_or_adopt(member, holder);
    for (const Member& member : held.behind_pointers) {
      TENON_CHECK(is_only_referred_to(member),
                  "{}: TENON_FIELDS leaves out a member ({}) that is behind a pointer or in a container, so "
                  "it would not be trained, saved, moved or switched by eval() with the module. {}",
                  class_name(holder), class_of(member), kRemedy);
    }
  }

  // A pointer does not own what is on the stack, is global, belongs to a module, or holds the model itself.
  bool is_only_referred_to(const Member& member) const {
    Dl_info image;
    return member.is_on_stack || member.is_named || named_.contains(member.begin) ||
           contains(member.begin, member.end, &model_) || dladdr(member.begin, &image) != 0 ||
           belongs_to_a_module(member);
  }

  void check_or_adopt(const Member& member, const Module& holder) {
    if (named_.contains(member.begin)) return;
    const auto check = [&](const Tensor& tensor) {
      TENON_CHECK(
          !tensor.defined() || listed_tensors_.contains(&tensor.impl()) || is_tied_to_outside(tensor),
          "{}: TENON_FIELDS leaves out a member ({}), so a tensor of shape {} would not be trained, saved or "
          "moved with the module. {}",
          class_name(holder), class_of(member), tensor.sizes(), kRemedy);
      if (tensor.defined()) tied_tensors_.push_back(const_cast<Tensor*>(&tensor));
    };
    if (member.module == nullptr) return check(member.tensor());
    for (const detail::Field& field : all_tensors(*member.module)) check(tensor_of(field));
    named_.insert(member.begin);
    add_listed(*member.module);
  }

  // The model may be only a part of a larger one, which lists the tensor.
  bool is_tied_to_outside(const Tensor& tensor) const {
    const ArrayRef<char> bytes = bytes_of(model_);
    std::vector<Member> tied;
    for_each_member([&](const Member& other) {
      const bool is_outside =
          other.parameter != &tensor && !contains(bytes.begin(), bytes.end(), other.begin);
      if (other.parameter != nullptr && is_outside && other.parameter->is_same(tensor)) tied.push_back(other);
    });
    return std::ranges::any_of(tied, belongs_to_a_module);
  }

  const Module& model_;
  std::vector<Module*> modules_;
  std::vector<Tensor*> tied_tensors_;      // that are not listed
  std::unordered_set<const void*> named_;  // by either macro
  std::unordered_set<const void*> listed_tensors_;
};

}  // namespace

std::vector<Module*> checked_modules(const Module& model) { return Survey(model).modules(); }
std::vector<Tensor*> unlisted_tensors(const Module& model) { return Survey(model).tied_tensors(); }

}  // namespace tenon::nn
