// Linked in place of the CUDA back end.

#include "src/families.h"

void tenon::add_accelerators() {}
