// What divides an arm's loss: a Gaussian's variance, or how far rewards vary beyond their family's.
//
// With S Pearson's statistic and f the rows beyond those that the fit has used up, the pooled value
// is Σ S_k / Σ f_k, and an arm's own is (S_k + ν pooled) / (f_k + ν). Too little dispersion locks a
// policy in, and too much only slows it. So ν is small where the arm seems noisier than the rest,
// and large where it seems quieter. An arm's first few rows say little, so it starts from the
// widest value: the one that holds if neither arms nor features explain anything.
#pragma once

#include "ulmc/models/glm/arm.hpp"
#include "ulmc/models/glm/frame.hpp"

namespace ulmc {

class Dispersion {
 public:
  struct Residuals {
    double squares = 0, freedom = 0;
  };

  // Pools the arms' residuals, and returns each one's.
  std::vector<Residuals> measure(std::span<const GlmArm> arms) {
    std::vector<Residuals> each;
    pooled_ = {};
    for (const GlmArm& arm : arms) {
      each.push_back(residuals_of(arm.fit));
      pooled_.squares += each.back().squares;
      pooled_.freedom += each.back().freedom;
    }
    return each;
  }

  // What the residuals show, even if the user has given the noise.
  double of(const GlmArm& arm, Residuals own, const Frame& frame) const {
    const Likelihood& likelihood = *arm.fit.data().likelihood;
    const double pooled = pooled_.freedom > 0 ? pooled_.squares / pooled_.freedom : 0;
    const double learned = std::max(shrunk(own, pooled, defaults::kDispersionRows),
                                    shrunk(own, pooled, defaults::kPooledRows));
    const double widest =
        frame.dispersion + (likelihood.is_gaussian() ? square(gap(arm, frame)) : 0);
    const double doubt = std::exp(-own.freedom / defaults::kDispersionRows) + 1e-12;
    return std::max(likelihood.least_dispersion(),
                    learned + doubt * std::max(0.0, widest - learned));
  }

  void serialize(const Snapshot& snapshot) {
    snapshot("squares", pooled_.squares);
    snapshot("freedom", pooled_.freedom);
  }

 private:
  static double shrunk(Residuals residuals, double prior, double rows) {
    return (residuals.squares + rows * prior) / (residuals.freedom + rows);
  }

  // How far the arm's level lies from that of all the rewards.
  static double gap(const GlmArm& arm, const Frame& frame) {
    const Evidence& data = arm.fit.data();
    if (data.prior.pivot[0] == 0 || data.total_weight == 0) return 0;
    return -arm.fit.current().expansion.total.linear()[0] / data.total_weight - frame.level;
  }

  // The fit uses up a row for the level, and one for each slope that the rows determine.
  static Residuals residuals_of(const ArmFit& fit) {
    const Evidence& data = fit.data();
    const double squares = fit.residual_squares();
    double freedom = data.count - (data.prior.pivot[0] != 0);
    if (freedom <= 0) return {};
    freedom -= (data.prior.precision.array() > 0).count();
    freedom += fit.gaussian().variances().dot(data.prior.precision);
    return freedom >= 0.5 ? Residuals{std::min(squares, 1e200), freedom} : Residuals();
  }

  Residuals pooled_;
};

}  // namespace ulmc
