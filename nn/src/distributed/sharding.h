// A sharded parameter is one rank's equal part, along the first dimension, of a tensor that a group holds
// together. Initialisation, clipping, loss scaling, loading and saving all look for the mark.
#pragma once

#include "tenon/distributed/group.h"
#include "tenon/state_dict.h"

namespace tenon::detail {

/// Marks a parameter that requires grad. Its gradient will hold terms from every rank's loss, and is divided
/// by their number, so that it is the gradient of the mean loss.
void mark_sharded(const Tensor& parameter, const distributed::Group& group);

/// Null unless it is marked.
const distributed::Group* sharding_of(const Tensor& parameter);

/// Says that these ranks hold copies of the parameter, and divide its optimizer state for as long as
/// `holders` lives.
void mark_state_holders(const Tensor& parameter, const std::shared_ptr<const distributed::Group>& holders);
/// Null unless it is so marked.
std::shared_ptr<const distributed::Group> state_holders_of(const Tensor& parameter);

/// The distinct groups over which those of `parameters` are sharded.
std::vector<distributed::Group> shardings_of(TensorList parameters);

/// This rank's part of `values` if they are those of the whole of a sharded parameter, and otherwise
/// `values`.
Tensor own_part(const Tensor& values, const Tensor& parameter);

/// What follows a key to say that its tensor is this rank's part. See Note [Rank parts].
std::string part_label(const distributed::Group& group);

/// Adds that label if `parameter`, whose shape the entry has, is sharded.
void label_part(StateDict& state, const std::string& key, const Tensor& parameter);

/// Makes the entry this rank's part of a sharded parameter, without a label. Throws if it is a part already,
/// but not known to be this rank's.
void keep_own_part(StateDict& state, const std::string& key, const Tensor& parameter);

/// Removes the labels, and the entries that have one. Returns whether there were any.
bool erase_parts(StateDict& state);

/// The whole of a sharded tensor on the group's first rank, and no rows on the others. It is on the CPU.
Tensor gathered_on_first(const Tensor& part, const distributed::Group& group);

/// Has `fill` write the parameter. If that is sharded, it writes the whole, so that a seed gives the same
/// values on any number of ranks.
void fill_as_whole(const Tensor& parameter, const std::function<void(const Tensor&)>& fill);

}  // namespace tenon::detail
