// One arm of a parametric model. New rows update its Gaussian part at the anchor; once they have
// changed it enough, all the rows are fitted again. The anchor is the mode at the last refit.
#pragma once

#include "ulmc/models/parametric/mode.hpp"
#include "ulmc/models/parametric/pilot.hpp"

namespace ulmc {

class ParametricArm {
 public:
  ParametricArm(const Settings& model, Index dimension, Index features)
      : rows(features + 3),
        fit(dimension),
        epoch_fit(dimension),
        mean(model.functions.at("mean_function")),
        gradient_(model.functions.at("gradient_function")),
        prior_{fit.anchor, fit.anchor, fit.anchor} {
    fit.anchor = prior_.centre = view(model.vector("prior_mean"));
    prior_.sd = view(model.vector("prior_sd"));
    prior_.precision = prior_.sd.cwiseAbs2().cwiseInverse();
    fit.gaussian = prior_gaussian();
    epoch_fit = fit;
  }

  ParametricPosterior posterior(const ParametricFit& of) const {
    return {gradient_, prior_, rows, of};
  }

  // The fit at the time `now`, with every stored row.
  ParametricFit updated(double now, Index max_history, Workspace& work) const {
    ParametricFit next = fit;
    const double factor = std::exp2(fit.now - now), size = fit.anchor.size();
    next.now = now;
    next.end = rows.end();
    ++next.version;
    if (next.end == 0) return next;
    next.anchor_gradient *= factor;
    next.folded_weight *= factor;
    next.drift += size * (1 - factor);
    next.weight *= factor;
    for (Index row = fit.end; row < next.end; ++row) {
      next.weight += weight_of(row) * std::exp2(time_of(row) - now);
    }

    const ModeSearch added(posterior(next), {rows, fit.end, next.end}, work.batch);
    const bool grown = next.end - fit.refitted_end > kGrowth * (fit.refitted_end - fit.begin);
    try {
      const Vector slope = added.rows_gradient(next.anchor);
      if (!grown && next.end > fit.end) extend(next, added, slope);
    } catch (const UndefinedGradient& error) {
      if (!error.infinite) throw;
      // An outlier overflows only near the anchor. A row that does so here too is refused.
      added.rows_gradient(prior_.centre);
      next.drift = INFINITY;
    }
    if (grown || next.drift > kGrowth * (size + 1) || rows.size() > max_history)
      refit(next, max_history, work);
    return next;
  }

  void adopt(ParametricFit next) {
    fit = std::move(next);
    if (fit.drift == 0) epoch_fit = fit;
    rows.drop_before(fit.begin);
  }

  void serialize(const Snapshot& snapshot) {
    snapshot("rows", rows);
    snapshot("fit", fit);
    snapshot("epoch", epoch_fit);
    snapshot.require(fit.begin == rows.begin() && fit.end == rows.end() &&
                         epoch_fit.begin == fit.begin && epoch_fit.begin <= epoch_fit.end &&
                         epoch_fit.end <= fit.end,
                     "rows");
  }

  Table rows;                    // the features, the time in half-lives, the reward and the weight
  ParametricFit fit, epoch_fit;  // now, and at the last refit
  Callback mean;

 private:
  // The growth that calls for a refit. Less wastes time; more leaves the anchor far from the chain.
  static constexpr double kGrowth = 0.3;
  static constexpr Index kFewRows = 1000;  // below which a refit starts from the prior

  double time_of(Index row) const { return rows[row][rows.width() - 3]; }
  double weight_of(Index row) const { return rows[row][rows.width() - 1]; }

  Gaussian prior_gaussian() const {
    Gaussian gaussian(prior_.sd.size());
    gaussian.assign(prior_.precision.asDiagonal(), gaussian.centre);
    gaussian.centre = prior_.centre;
    return gaussian;
  }

  // Multiplies the Gaussian part by the new rows, expanded at the anchor.
  void extend(ParametricFit& next, const ModeSearch& added, const Vector& slope) const {
    const auto with_old = [&](const Vector& at, Vector total) {
      Vector old(at.size());
      fit.gaussian.gradient(at, old);
      total += old;
      return total;
    };
    const double change =
        ModeSearch::expand(next.gaussian, next.anchor, with_old(next.anchor, slope),
                           [&](const Vector& at) { return with_old(at, added.rows_gradient(at)); });
    Vector shift(slope.size());
    next.gaussian.whiten(fit.gaussian.centre, shift);
    next.drift += std::sqrt(change) + dot(shift, shift) + 1e-9;
    next.anchor_gradient += slope;
  }

  void refit(ParametricFit& next, Index max_history, Workspace& work) const {
    const ParametricPosterior whole = posterior(next);
    // A row that surprised the Gaussian part may have thrown its centre anywhere.
    if (!(next.drift < next.anchor.size() + 1)) next.gaussian = fit.gaussian;
    // A few rows can favour a mode that more rows would not, and a warm start would stay in it.
    Gaussian other = prior_gaussian();
    if (next.end < kFewRows) std::swap(next.gaussian, other);
    const ModeSearch search(whole, whole.rows(), work.batch);
    try {
      next.anchor = search.run(next.gaussian);
    } catch (const BadInput&) {  // a row may overflow at one start only
      next.anchor = search.run(next.gaussian = other);
    }

    // Folding a quarter more than is needed leaves room to grow. Ten half-lives leave a thousandth.
    Index first =
        rows.size() > max_history ? next.end - (max_history - max_history / 4) : next.begin;
    while (first < next.end && time_of(first) < next.now - 10) ++first;
    if (first > next.begin) {
      const ModeSearch old(whole, {rows, next.begin, first}, work.batch);
      Gaussian folded = next.gaussian;
      old.expand_at(next.anchor, folded);
      next.folded = std::move(folded);
      next.folded_weight = 1;
      next.begin = first;
    }
    next.anchor_gradient = ModeSearch(whole, whole.rows(), work.batch).rows_gradient(next.anchor);
    next.roughness = pilot(whole, work);
    next.drift = 0;
    next.refitted_end = next.end;
  }

  Callback gradient_;
  DiagonalGaussian prior_;
};

}  // namespace ulmc
