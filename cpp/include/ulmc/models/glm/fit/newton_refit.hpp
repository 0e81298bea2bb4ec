// Expands every stored row again, at the mode: damped Newton passes that can stop between any two
// batches and go on later, so that no single update has to pay for a long history.
#pragma once

#include "ulmc/models/glm/fit/evidence.hpp"

namespace ulmc {

// The multiply-adds, roughly, that one row costs a pass.
inline double row_work(Index dimension) { return dimension * (dimension / 2.0 + 20) + 100; }

class NewtonRefit {
 public:
  explicit NewtonRefit(Index dimension) : expansion(dimension) {}

  // Starts from the best of `guess` and two fallbacks. Rows below `fold_until` are to be folded.
  // It ends when a Newton step would move less than √tolerance sd.
  void start(const Evidence& evidence, const Vector& guess, const Vector& fallback,
             Index fold_until, double tolerance) {
    expansion.point = guess;
    best_points_ = {{fallback}, {evidence.prior.mean}};
    fold_until_ = fold_until;
    tolerance_ = tolerance;
    restart(evidence);
  }

  // Spends from `budget`. Once converged, returns the new Gaussian part.
  std::optional<Gaussian> advance(const Evidence& evidence, Batch& batch, double& budget) {
    const Index size = evidence.dimension();
    while (budget > 0) {
      if (cursor_ < evidence.rows.end()) {
        expand_batch(evidence, batch);
        budget -= batch.size() * row_work(size);
        continue;
      }
      budget -= (size + 10) * row_work(size);
      if (auto gaussian = finish_pass(evidence)) return gaussian;
      restart(evidence);
    }
    return std::nullopt;
  }

  void decay(double factor) {
    expansion.total.scale(factor);
    if (folded) folded->scale(factor);
    loss_ *= factor;
    for (BestPoint& best : best_points_) best.loss *= factor;
  }

  void serialize(const Snapshot& snapshot) {
    expansion.serialize(snapshot);
    snapshot.optional("folded", folded, expansion.point.size());
    snapshot("loss", loss_);
    snapshot("tolerance", tolerance_);
    snapshot("cursor", cursor_);
    snapshot("fold_until", fold_until_);
    snapshot("passes", passes_);
    best_points_.resize(passes_ == 0 ? 2 : 1, {expansion.point});
    for (std::size_t i = 0; i < best_points_.size(); ++i) {
      snapshot.at("rivals").at(i)("point", best_points_[i].point);
      snapshot.at("rivals").at(i)("loss", best_points_[i].loss);
    }
  }

  bool fits(const Table& rows) const {
    const Table& sites = expansion.sites;
    return rows.begin() <= std::min(cursor_, fold_until_) && sites.begin() == fold_until_ &&
           sites.end() == std::max(cursor_, fold_until_) && sites.end() <= rows.end();
  }

  // The result.
  Expansion expansion;
  std::optional<Quadratic> folded;

 private:
  static constexpr Index kMostPasses = 200;

  // A point that `point` has to beat. Rows arrive during a pass, so each pass scores it anew.
  struct BestPoint {
    Vector point;
    double loss = 0;
  };

  void restart(const Evidence& evidence) {
    expansion.total = evidence.folded ? *evidence.folded : Quadratic(evidence.dimension());
    expansion.sites = Table(2, fold_until_);
    cursor_ = evidence.rows.begin();
    loss_ = 0;
    for (BestPoint& best : best_points_) best.loss = 0;
  }

  void expand_batch(const Evidence& evidence, Batch& batch) {
    const Likelihood& likelihood = *evidence.likelihood;
    auto& [sites, total, point] = expansion;
    const bool folding = cursor_ < fold_until_;
    batch.gather_run(evidence.rows, cursor_, folding ? fold_until_ : evidence.rows.end());
    Heartbeat::report(batch.size() * row_work(point.size()));
    // The user's likelihood may throw, so nothing changes until it has answered.
    double best_losses[2];
    for (std::size_t i = 0; i < best_points_.size(); ++i) {
      best_losses[i] = evidence.total_loss(batch, best_points_[i].point);
    }
    batch.predict(point, evidence.offsets);
    const double loss = likelihood.expand(batch);

    loss_ += loss;
    for (std::size_t i = 0; i < best_points_.size(); ++i) best_points_[i].loss += best_losses[i];
    const Batch::Array offset = batch.slope - batch.curvature * batch.eta;
    Batch::Array shifted = offset;  // the same sites, in z·θ
    for (Index i = 0; evidence.offsets.any() && i < batch.size(); ++i)
      shifted[i] += batch.curvature[i] * evidence.offsets[batch.number(i)];
    // Row by row skips zeros, but once H outgrows the cache a dense block is faster.
    const bool wide =
        (batch.run_features().col(0).array() != 0).count() > 160 || point.size() > 512;
    if (wide) {
      total.add_block(batch.run_features(), shifted * batch.weight, batch.curvature * batch.weight);
    }
    for (Index i = 0; i < batch.size(); ++i) {
      if (!wide) total.add(batch.features(i), batch.weight[i], {shifted[i], batch.curvature[i]});
      total.pearson +=
          batch.weight[i] * likelihood.pearson(batch.slope[i], batch.curvature[i], batch.reward[i]);
      if (!folding) Site{offset[i], batch.curvature[i]}.append_to(sites);
    }
    cursor_ += batch.size();
    if (folding && cursor_ == fold_until_) folded = total;
  }

  std::optional<Gaussian> finish_pass(const Evidence& evidence) {
    Vector& point = expansion.point;
    const double here = evidence.potential(point, loss_);
    double best = evidence.potential(best_points_[0].point, best_points_[0].loss);
    if (best_points_.size() > 1) {
      const double other = evidence.potential(best_points_[1].point, best_points_[1].loss);
      if (!(best <= other)) {
        std::swap(best_points_[0], best_points_[1]);
        best = other;
      }
      best_points_.pop_back();
    }
    Vector& best_point = best_points_[0].point;
    const bool last = ++passes_ >= kMostPasses;
    if (!(here <= best + 1e-12 * std::abs(best)) && passes_ <= kMostPasses) {
      const double share = passes_ == 1 || last ? 0 : here - best < 1e6 ? 0.4 : 0.1;
      point = best_point + share * (point - best_point);
      return std::nullopt;
    }

    Gaussian gaussian(point.size());
    const double decrement = evidence.combine(expansion.total, gaussian, point);
    if (last || decrement <= tolerance_ + 1e-14 * std::abs(here)) return gaussian;
    best_point = point;
    point = gaussian.centre;
    return std::nullopt;
  }

  std::vector<BestPoint> best_points_;
  double loss_ = 0, tolerance_ = 0;
  Index cursor_ = 0, fold_until_ = 0, passes_ = 0;
};

}  // namespace ulmc
