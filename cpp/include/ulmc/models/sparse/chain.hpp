// Underdamped Langevin dynamics on a JointPosterior. The diagonal preconditioner leaves it
// ill-conditioned, so the step size is set by the largest curvature and the friction by the
// smallest. A draw then takes about √κ steps, for the condition number κ.
#pragma once

#include "ulmc/integrators/baoab.hpp"
#include "ulmc/models/sparse/joint.hpp"
#include "ulmc/sampling/force.hpp"

namespace ulmc {

class SparseChain final : public Draws {
 public:
  // Given a draw's dense and sparse coefficients, appends them in the user's coordinates.
  using Report = std::function<void(Vector&, Values, std::vector<double>&)>;

  SparseChain(JointPosterior posterior, std::uint64_t seed, Report report)
      : posterior_(std::move(posterior)),
        phase_(posterior_.dimension()),
        random_(seed),
        report_(std::move(report)) {
    const double largest = std::max(extreme_curvature(0), 1.0);
    // The condition number is capped, which bounds the steps that a draw takes.
    const double smallest =
        std::max(std::min(extreme_curvature(largest) / 2, 1.0), largest / kWorstCondition);
    dynamics_ = {std::min(0.5, 1 / std::sqrt(largest)), friction_for(smallest)};
    steps_ = static_cast<Index>(std::ceil(1.75 / std::sqrt(smallest) / dynamics_.step_size));
    step_size = dynamics_.step_size;
    batch_size_ =
        std::min(1e9, 2 * quiet_batch(posterior_.dense_shape(), step_size, dynamics_.friction));
    random_.fill_normal(phase_.v);
  }

  std::vector<double> next(Index count, Index thinning) override {
    const auto force = [&](const Vector& y, Vector& out) {
      posterior_.gradient(y, batch_size_, random_, out);
      ++gradients;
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
  static constexpr double kWorstCondition = 1e4;  // at which a draw takes 250 steps

  // The eigenvalue of the Hessian at the centre that is farthest from `shift`, by power iteration.
  // The Hessian's products come from finite differences of the gradient. A shift of 0 gives the
  // largest eigenvalue, and a shift of the largest gives the smallest, which converges more slowly.
  double extreme_curvature(double shift) {
    constexpr double kDifference = 1e-3;
    const int iterations = shift > 0 ? 300 : 30;
    Vector direction(posterior_.dimension());
    Vector at_centre = direction, product = direction, probe = direction;
    posterior_.gradient(direction, kAllRows, random_, at_centre);
    random_.fill_normal(direction);
    double curvature = 1;
    for (int iteration = 0; iteration < iterations && direction.norm() > 0; ++iteration) {
      direction.normalize();
      probe = kDifference * direction;
      posterior_.gradient(probe, kAllRows, random_, product);
      product = (product - at_centre) / kDifference;
      curvature = dot(direction, product);
      direction = product - shift * direction;
    }
    return curvature;
  }

  JointPosterior posterior_;
  Phase phase_;
  Random random_;
  Report report_;
  Dynamics dynamics_{};
  Index steps_, batch_size_;
};

}  // namespace ulmc
