// A likelihood, as the loss ℓ(η, y) = -log p(y | η) of a linear predictor η, convex in η.
#pragma once

#include "ulmc/gradients/batch.hpp"

namespace ulmc {

using Column = Eigen::Map<const Eigen::ArrayXd>;
using Output = Eigen::Map<Eigen::ArrayXd>;

// The pooled rewards, from which the adaptive prior takes its level.
struct RewardSummary {
  double weight, mean;
  double typical;  // a mean that outliers do not move
  std::vector<double> sample;
};

class Likelihood {
 public:
  virtual ~Likelihood() = default;

  // ℓ and its first two derivatives in η, for a batch: one virtual call serves many rows.
  virtual void loss(Column eta, Column y, Output out) const = 0;
  virtual void slope(Column eta, Column y, Output out) const = 0;
  virtual void curvature(Column eta, Column y, Output out) const = 0;

  // Replaces each η by its mean reward.
  virtual void mean_rewards(Output eta) const = 0;

  // The one η that best explains all the rewards.
  virtual double level(const RewardSummary& rewards) const = 0;

  // Throws if the model cannot produce this reward.
  virtual void check_reward(double) const {}

  // The same for a whole batch, where a call for each reward would be slow.
  virtual void try_rewards(Values) const {}

  // The largest curvature at any η, or 0 if there is none.
  virtual double curvature_bound() const { return 0; }

  // True if ℓ = (η - y)²/2, up to the noise variance: the posterior is then Gaussian.
  virtual bool is_gaussian() const { return false; }

  // True if real rewards mostly vary more than the family allows, as counts do.
  virtual bool is_overdispersed() const { return false; }

  // out = one of the three functions, at the batch's `eta`.
  void evaluate(decltype(&Likelihood::loss) function, const Batch& batch, Batch::Array& out) const {
    const Index size = batch.size();
    out.resize(size);
    (this->*function)({batch.eta.data(), size}, {batch.reward.data(), size}, {out.data(), size});
  }

  double slope_at(double eta, double y) const {
    double result;
    slope({&eta, 1}, {&y, 1}, {&result, 1});
    return result;
  }

  double curvature_at(double eta, double y) const {
    double result;
    curvature({&eta, 1}, {&y, 1}, {&result, 1});
    return result;
  }
};

}  // namespace ulmc
