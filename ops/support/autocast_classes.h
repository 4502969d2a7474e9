#pragma once

namespace tenon {

/// Sets OpTraits::autocast of the built-in operators, once all are declared.
void assign_autocast_classes();

}  // namespace tenon
