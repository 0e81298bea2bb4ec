// A likelihood, as the loss ℓ(η, y) = -log p(y | η) of a linear predictor η, convex in η.
#pragma once

#include "ulmc/gradients/batch.hpp"

namespace ulmc {

using Column = Eigen::Map<const Eigen::ArrayXd>;
using Output = Eigen::Map<Eigen::ArrayXd>;

// All the arms' rewards together.
struct RewardSummary {
  double weight, mean, variance;
  std::vector<double> sample;
};

class Likelihood {
 public:
  virtual ~Likelihood() = default;

  // ℓ and its first two derivatives in η, for a batch: one virtual call serves many rows.
  virtual void loss(Column eta, Column y, Output out) const = 0;
  virtual void slope(Column eta, Column y, Output out) const = 0;
  virtual void curvature(Column eta, Column y, Output out) const = 0;

  // All three, which a family may be able to find faster together.
  virtual void expand(Column eta, Column y, Output losses, Output slopes, Output curvatures) const {
    loss(eta, y, losses);
    slope(eta, y, slopes);
    curvature(eta, y, curvatures);
  }

  // Replaces each η by its mean reward.
  virtual void mean_rewards(Output eta) const = 0;

  // The constant η that best fits all the rewards.
  virtual double baseline_eta(const RewardSummary& rewards) const = 0;

  // Pearson's squared residual, (y - mean)² / variance, given ℓ' and ℓ'' at the row's η. It is 0
  // if the reward says nothing of the dispersion.
  virtual double pearson(double slope, double curvature, double /*y*/) const {
    return curvature > 0 ? std::min(square(slope) / curvature, 1e150) : 0;
  }

  // False if the loss is never divided by an estimated dispersion.
  virtual bool has_dispersion() const { return true; }

  // The dispersion if neither arms nor features explained anything.
  virtual double widest_dispersion(const RewardSummary&) const { return 1; }
  // The lower limit of an estimated dispersion.
  virtual double least_dispersion() const { return 1; }

  // Throws if the model cannot produce this reward.
  virtual void check_reward(double) const {}

  // The same for a whole batch, where a call for each reward would be slow.
  virtual void try_rewards(Values) const {}

  // The largest curvature at any η, or 0 if no bound is known.
  virtual double curvature_bound() const { return 0; }

  // The curvature of a usual row at this η, or 0 if that is not known.
  virtual double typical_curvature(double eta) const { return curvature_at(eta, 0); }

  // True if ℓ = (η - y)²/2, up to the noise variance: the posterior is then Gaussian.
  virtual bool is_gaussian() const { return false; }

  // True if one reward can outweigh all the others.
  bool has_unbounded_rewards() const { return is_gaussian() || curvature_bound() == 0; }

  // Evaluates `loss`, `slope` or `curvature` at the batch's `eta`.
  void evaluate(decltype(&Likelihood::loss) function, const Batch& batch, Batch::Array& out) const {
    const Index size = batch.size();
    out.resize(size);
    (this->*function)({batch.eta.data(), size}, {batch.reward.data(), size}, {out.data(), size});
  }

  // Sets the batch's `slope` and `curvature` at its `eta`, and returns its total loss.
  double expand(Batch& batch) const {
    const Index size = batch.eta.size();
    Batch::Array losses(size);
    batch.slope.resize(size);
    batch.curvature.resize(size);
    expand({batch.eta.data(), size}, {batch.reward.data(), size}, {losses.data(), size},
           {batch.slope.data(), size}, {batch.curvature.data(), size});
    return (batch.weight * losses).sum();
  }

  double slope_at(double eta, double y) const {
    double result;
    slope({&eta, 1}, {&y, 1}, {&result, 1});
    return result;
  }

  // ℓ' and ℓ'' at one η, which a family may be able to find faster together.
  virtual std::pair<double, double> derivatives_at(double eta, double y) const {
    return {slope_at(eta, y), curvature_at(eta, y)};
  }

  double curvature_at(double eta, double y) const {
    double result;
    curvature({&eta, 1}, {&y, 1}, {&result, 1});
    return result;
  }
};

}  // namespace ulmc
