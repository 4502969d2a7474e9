// The element types that files hold. Those that Tenon lacks are read as a wider dtype, with the same values.
#pragma once

#include <string_view>

#include "tenon/dtype.h"

namespace tenon::detail {

struct StoredType {
  /// Its name in each format, or empty where the format lacks it.
  std::string_view torch;
  std::string_view torch_storage;
  std::string_view safetensors;
  std::string_view numpy;

  int64_t size_bytes;
  /// What it is read as.
  Dtype dtype;
  /// Turns `count` stored elements into `dtype`. Null if they have that dtype already.
  void (*convert)(const void* stored, void* values, int64_t count) = nullptr;
  /// Whether `convert` throws for some values.
  bool may_not_fit = false;
};

/// The type with that name in one format, as in `find_stored_type(&StoredType::numpy, "f4")`, or null.
const StoredType* find_stored_type(std::string_view StoredType::* format, std::string_view name);

/// The type that `dtype` is saved as.
const StoredType& stored_type_of(Dtype dtype);

}  // namespace tenon::detail
