// Underdamped Langevin on a JointPosterior. A diagonal preconditioner leaves it ill-conditioned, so
// the step follows the steepest direction and the friction the flattest: a draw then takes √κ
// steps.
#pragma once

#include "ulmc/integrators/baoab.hpp"
#include "ulmc/models/sparse/joint.hpp"
#include "ulmc/sampling/force.hpp"

namespace ulmc {

class SparseChain final : public Draws {
 public:
  // Appends a draw's coefficients as the user knows them, given the dense and the sparse ones.
  using Report = std::function<void(Vector&, Values, std::vector<double>&)>;

  SparseChain(JointPosterior posterior, std::uint64_t seed, Report report)
      : posterior_(std::move(posterior)),
        phase_(posterior_.dimension()),
        random_(seed),
        report_(std::move(report)) {
    const double top = std::max(extreme_curvature(0), 1.0);
    const double low = std::clamp(extreme_curvature(top) / 2, top / kWorstCondition, 1.0);
    dynamics_ = {std::min(0.5, 1 / std::sqrt(top)), friction_for(low)};
    steps_ = static_cast<Index>(std::ceil(2.5 / std::sqrt(low) / dynamics_.step_size));
    random_.fill_normal(phase_.v);
  }

  std::vector<double> next(Index count, Index thinning) override {
    const auto force = [&](const Vector& y, Vector& out) {
      posterior_.gradient(y, random_, out);
      clip_force(out, dynamics_.step_size / 2);
    };
    std::vector<double> draws;
    for (Index i = 0; i < count; ++i) {
      Baoab(dynamics_).run(phase_, std::ref(force), random_, steps_ * thinning);
      if (!within(phase_.x, kLargest)) throw_divergence(dynamics_.step_size);
      Vector& dense = posterior_.unwhiten(phase_.x);
      report_(dense, posterior_.sparse, draws);
    }
    return draws;
  }

 private:
  static constexpr double kWorstCondition = 1e4;  // bounds a draw at 250 steps

  // The curvature at the centre that is farthest from `shift`, by power iteration.
  double extreme_curvature(double shift) {
    constexpr double kReach = 1e-3;
    Vector direction(posterior_.dimension()), here = direction, there = direction,
                                              probe = direction;
    posterior_.gradient(direction, random_, here);
    random_.fill_normal(direction);
    double curvature = 1;
    for (int iteration = 0; iteration < (shift > 0 ? 300 : 30) && direction.norm() > 0;
         ++iteration) {
      direction.normalize();
      posterior_.gradient(probe = kReach * direction, random_, there);
      there = (there - here) / kReach;
      curvature = dot(direction, there);
      direction = there - shift * direction;
    }
    return curvature;
  }

  JointPosterior posterior_;
  Phase phase_;
  Random random_;
  Report report_;
  Dynamics dynamics_{};
  Index steps_;
};

}  // namespace ulmc
