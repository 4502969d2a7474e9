// The rarer losses, activations and layers. A loss runs with its options struct and in its positional form.

#include <tenon/bilinear.h>
#include <tenon/composed_activations.h>
#include <tenon/embedding_bag.h>
#include <tenon/likelihood_losses.h>
#include <tenon/margin_losses.h>

#include "table.h"

#define LOSS(name, ...) CALL2(#name, name(x, y, {rest...}), T, T, __VA_ARGS__)
#define LOSS_OF_THREE(name, ...)                                                                          \
  add_overload<T, T, __VA_ARGS__>(table, #name, #name, [](auto&& x, auto&& y, auto&& z, auto&&... rest) { \
    return name(x, y, z, {rest...});                                                                      \
  })

namespace tenon::cases {
namespace {

using Flag = Default<bool>;
using Real = Default<double>;
using Number = Default<S>;
using Weight = Default<Maybe<T>>;
using Reduce = Default<Reduction>;

void add_margin_losses(Table& table) {
  LOSS_OF_THREE(margin_ranking_loss, T, Real, Reduce);
  FUNCTION(margin_ranking_loss, "", T, T, T, double, Reduce);
  LOSS(hinge_embedding_loss, Real, Reduce);
  FUNCTION(hinge_embedding_loss, "", T, T, double, Reduce);
  LOSS_OF_THREE(cosine_embedding_loss, T, Real, Reduce);
  FUNCTION(cosine_embedding_loss, "", T, T, T, double, Reduce);
  LOSS(soft_margin_loss, Reduce);
  FUNCTION(soft_margin_loss, "", T, T, Reduction);
  LOSS(multi_margin_loss, Default<Int>, Real, Weight, Reduce);
  FUNCTION(multi_margin_loss, "", T, T, S, Number, Weight, Reduce);
  LOSS(multilabel_margin_loss, Reduce);
  FUNCTION(multilabel_margin_loss, "", T, T, Reduction);
  LOSS(multilabel_soft_margin_loss, Weight, Reduce);
  LOSS_OF_THREE(triplet_margin_loss, T, Real, Real, Real, Flag, Reduce);
  FUNCTION(triplet_margin_loss, "", T, T, T, double, Real, Real, Flag, Reduce);
  const auto with_distance = [](auto&& anchor, auto&& positive, auto&& negative, auto&&... rest) {
    return triplet_margin_with_distance_loss(anchor, positive, negative, {{}, rest...});
  };
  add_overload<T, T, T, Real, Flag, Reduce>(table, "triplet_margin_with_distance_loss", "default distance",
                                            with_distance);
}

// PyTorch's gradient of ctc_loss is right only together with that of a log_softmax before it.
void add_likelihood_losses(Table& table) {
  LOSS(poisson_nll_loss, Flag, Flag, Real, Reduce);
  FUNCTION(poisson_nll_loss, "", T, T, bool, bool, double, Reduction);
  LOSS_OF_THREE(gaussian_nll_loss, T, Flag, Real, Reduce);
  const auto ctc = [](auto&& x, auto&& targets, auto&& frames, auto&& labels, auto&&... rest) {
    return ctc_loss(x.log_softmax(-1), targets, frames, labels, {rest...});
  };
  add_overload<T, T, Ints, Ints, Default<Int>, Reduce, Flag>(table, "ctc_loss.IntList", "options", ctc);
  add_overload<T, T, T, T, Default<Int>, Reduce, Flag>(table, "ctc_loss.Tensor", "options", ctc);
  CALL("ctc_loss.IntList", ctc_loss(x.log_softmax(-1), rest...), T, T, Ints, Ints, Int, Reduce, Flag);
  CALL("ctc_loss.Tensor", ctc_loss(x.log_softmax(-1), rest...), T, T, T, T, Int, Reduce, Flag);
}

}  // namespace

void add_composed(Table& table) {
  add_margin_losses(table);
  add_likelihood_losses(table);
  FUNCTION(celu, "", T, Number);
  FUNCTION(rrelu, "", T, Number, Number, Flag);
  FUNCTION(hardshrink, "", T, Number);
  FUNCTION(softshrink, "", T, Number);
  FUNCTION(tanhshrink, "", T);
  FUNCTION(softsign, "", T);
  FUNCTION(threshold, "", T, S, S);
  FUNCTION(softmin, "", T, Int);
  FUNCTION(alpha_dropout, "", T, double, bool);
  FUNCTION(feature_alpha_dropout, "", T, double, bool);
  FUNCTION(bilinear, "", T, T, T, Weight);
  CALL("embedding_bag", std::get<0>(embedding_bag(x, rest...)), T, T, T, Flag, Default<Int>, Flag, Weight,
       Flag, Default<Maybe<Int>>);
}

}  // namespace tenon::cases
