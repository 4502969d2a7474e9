// Note [Rank parts]: where a state holds only one rank's part of a tensor, it has a second entry whose key is
// the tensor's followed by a label, as in `experts.down_proj@rank_part_1_of_4`. Being a key, the label
// survives copying, cloning and renaming by prefix. A load takes a part only on the rank that the label
// names, and a save refuses it, since the file would silently lack the other ranks' parts.
#pragma once

#include <string_view>

namespace tenon::detail {

inline constexpr std::string_view kRankPartLabel = "@rank_part_";

}  // namespace tenon::detail
