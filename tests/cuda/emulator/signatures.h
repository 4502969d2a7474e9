// Compares Tenon's own declarations of a library's functions with those of the library's header.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

namespace tenon::cuda::emulator {

template <size_t kBytes>
struct PassedStruct {};

/// A type as the calling convention sees it.
template <class T>
using Passed = std::conditional_t<
    std::is_pointer_v<T>, void*,
    std::conditional_t<std::is_enum_v<T> && sizeof(T) == sizeof(int), int,
                       std::conditional_t<std::is_class_v<T>, PassedStruct<sizeof(T)>, T>>>;

template <class Result, class... Parameters>
Passed<Result> (*as_passed(Result (*)(Parameters...)))(Passed<Parameters>...);

template <class Theirs, class Ours>
inline constexpr bool kCalledAlike =
    std::is_same_v<decltype(as_passed(std::declval<Theirs*>())), decltype(as_passed(std::declval<Ours*>()))>;

}  // namespace tenon::cuda::emulator
