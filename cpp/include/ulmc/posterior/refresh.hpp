// Expands every stored row again, at the mode: damped Newton passes that can stop between any two
// batches and go on later, so that no single update has to pay for a long history.
#pragma once

#include <optional>

#include "ulmc/gaussian/gaussian.hpp"
#include "ulmc/gradients/control_variate.hpp"

namespace ulmc {

// The multiply-adds, roughly, that one row costs a pass.
inline double row_work(Index dimension) { return dimension * (dimension / 2.0 + 20) + 100; }

// What a posterior consists of.
struct Evidence {
  const Likelihood& likelihood;
  const Prior& prior;
  const Table& rows;
  const std::optional<Quadratic>& folded;  // rows that are no longer stored
  double noise;
};

class Refresh {
 public:
  explicit Refresh(Index dimension) : total(dimension), sites(2), point(dimension) {}

  // Starts from the best of `guess` and two fallbacks. Rows below `fold_until` are to be folded.
  // It ends when a Newton step would move less than √tolerance sd.
  void start(const Evidence& evidence, const Vector& guess, const Vector& fallback,
             Index fold_until, double tolerance) {
    point = guess;
    rivals_ = {{fallback}, {evidence.prior.mean}};
    fold_until_ = fold_until;
    tolerance_ = tolerance;
    restart(evidence);
  }

  // Spends from `budget`. Once converged, returns the new Gaussian part.
  std::optional<Gaussian> advance(const Evidence& evidence, Batch& batch, double& budget) {
    while (budget > 0) {
      if (cursor_ < evidence.rows.end()) {
        expand_batch(evidence, batch);
        budget -= batch.size() * row_work(point.size());
        continue;
      }
      budget -= (point.size() + 10) * row_work(point.size());
      if (auto gaussian = finish_pass(evidence)) return gaussian;
      restart(evidence);
    }
    return std::nullopt;
  }

  void decay(double factor) {
    total.scale(factor);
    if (folded) folded->scale(factor);
    loss_ *= factor;
    for (Rival& rival : rivals_) rival.loss *= factor;
  }

  void serialize(const Archive& archive) {
    archive("total", total);
    archive.optional("folded", folded, point.size());
    archive("sites", sites);
    archive("point", point);
    archive("loss", loss_);
    archive("tolerance", tolerance_);
    archive("cursor", cursor_);
    archive("fold_until", fold_until_);
    archive("passes", passes_);
    rivals_.resize(passes_ == 0 ? 2 : 1, {point});
    for (std::size_t i = 0; i < rivals_.size(); ++i) {
      archive("rival" + std::to_string(i) + ".point", rivals_[i].point);
      archive("rival" + std::to_string(i) + ".loss", rivals_[i].loss);
    }
  }

  bool fits(const Table& rows) const {
    return rows.begin() <= std::min(cursor_, fold_until_) && sites.begin() == fold_until_ &&
           sites.end() == std::max(cursor_, fold_until_) && sites.end() <= rows.end();
  }

  // The result.
  Quadratic total;
  std::optional<Quadratic> folded;
  Table sites;
  Vector point;

 private:
  static constexpr Index kMostPasses = 200;

  // A point that `point` has to beat. Rows arrive during a pass, so each pass scores it anew.
  struct Rival {
    Vector point;
    double loss = 0;
  };

  void restart(const Evidence& evidence) {
    total = evidence.folded ? *evidence.folded : Quadratic(point.size());
    sites = Table(2, fold_until_);
    cursor_ = evidence.rows.begin();
    loss_ = 0;
    for (Rival& rival : rivals_) rival.loss = 0;
  }

  void expand_batch(const Evidence& evidence, Batch& batch) {
    const Likelihood& likelihood = evidence.likelihood;
    const bool folding = cursor_ < fold_until_;
    batch.gather_run(evidence.rows, cursor_, folding ? fold_until_ : evidence.rows.end());
    Heartbeat::report(batch.size() * row_work(point.size()));
    // The user's likelihood may throw, so nothing changes until it has answered.
    double rival_losses[2];
    for (std::size_t i = 0; i < rivals_.size(); ++i) {
      rival_losses[i] = batch.loss(likelihood, rivals_[i].point);
    }
    const double loss = batch.loss(likelihood, point);
    batch.evaluate(likelihood, &Likelihood::slope, batch.slope);
    batch.evaluate(likelihood, &Likelihood::curvature, batch.curvature);

    loss_ += loss;
    for (std::size_t i = 0; i < rivals_.size(); ++i) rivals_[i].loss += rival_losses[i];
    const Batch::Array offset = batch.slope - batch.curvature * batch.eta;
    // Row by row skips zeros, but once H outgrows the cache a dense block is faster.
    const bool wide =
        (batch.run_features().col(0).array() != 0).count() > 160 || point.size() > 512;
    if (wide) {
      total.add_block(batch.run_features(), offset * batch.weight, batch.curvature * batch.weight);
    }
    for (Index i = 0; i < batch.size(); ++i) {
      const Site site{offset[i], batch.curvature[i]};
      if (!wide) total.add(batch.features(i), batch.weight[i], site);
      if (!folding) append_site(sites, site);
    }
    cursor_ += batch.size();
    if (folding && cursor_ == fold_until_) folded = total;
  }

  std::optional<Gaussian> finish_pass(const Evidence& evidence) {
    const auto potential = [&](const Vector& theta, double loss) {
      if (evidence.folded) loss += evidence.folded->value(theta);
      return evidence.prior.value(theta) + loss / evidence.noise;
    };
    const double here = potential(point, loss_);
    double best = potential(rivals_[0].point, rivals_[0].loss);
    if (rivals_.size() > 1) {
      const double other = potential(rivals_[1].point, rivals_[1].loss);
      if (!(best <= other)) std::swap(rivals_[0], rivals_[1]), best = other;
      rivals_.pop_back();
    }
    Vector& rival = rivals_[0].point;
    const bool last = ++passes_ >= kMostPasses;
    if (!(here <= best + 1e-12 * std::abs(best)) && passes_ <= kMostPasses) {
      const double share = passes_ == 1 || last ? 0 : here - best < 1e6 ? 0.4 : 0.1;
      point = rival + share * (point - rival);
      return std::nullopt;
    }

    Gaussian gaussian(point.size());
    gaussian.factor(evidence.prior, total, evidence.noise);
    Vector gradient(point.size());
    evidence.prior.gradient(point, gradient);
    total.add_gradient(point, 1 / evidence.noise, gradient);
    const double decrement = gradient.dot(point - gaussian.centre());
    if (last || decrement <= tolerance_ + 1e-14 * std::abs(here)) return gaussian;
    rival = point;
    point = gaussian.centre();
    return std::nullopt;
  }

  std::vector<Rival> rivals_;
  double loss_ = 0, tolerance_ = 0;
  Index cursor_ = 0, fold_until_ = 0, passes_ = 0;
};

}  // namespace ulmc
