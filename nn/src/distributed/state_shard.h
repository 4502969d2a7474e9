// Sharding an optimizer's state, as the first stage of ZeRO does (Rajbhandari and others, 2020).
//
// Every parameter is cut, in the order of its memory, into one run of elements for each rank that has a copy
// of it. A rank keeps the state of its own run and updates only that, and then the ranks exchange their runs.
// So the shares are even however unequal the parameters are.
#pragma once

#include "tenon/distributed/group.h"

namespace tenon::detail {

/// How one parameter's state is cut.
struct StateShard {
  /// Null unless a DataParallel has the parameter's state sharded. It is `current` if that still fits.
  static std::shared_ptr<const StateShard> for_parameter(const Tensor& parameter,
                                                         const std::shared_ptr<const StateShard>& current);

  /// This rank's run of a tensor of the parameter's shape. It is a view if that tensor has these strides.
  Tensor own_run(const Tensor& whole) const;
  /// Puts every rank's run together. All the ranks call it.
  Tensor whole_of(const Tensor& run, IntArrayRef sizes) const;

  /// In a state, a run has a label whose value is the description. See Note [Rank parts].
  static std::string label_of(const distributed::Group& group);
  Tensor description() const;
  static std::shared_ptr<const StateShard> described(const Tensor& description, const Tensor& parameter,
                                                     const distributed::Group& group);

  distributed::Group group;
  DimVector strides;
};

/// Gives all ranks the runs that each has updated. The parameters are of one dtype on one device.
void share_updated_runs(TensorList parameters);

}  // namespace tenon::detail
