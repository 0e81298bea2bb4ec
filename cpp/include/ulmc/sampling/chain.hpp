// The paper's Algorithm 2: from where the chain stopped last time, take some steps of underdamped
// Langevin dynamics on an estimate of the gradient, then smooth the result.
//
// A step composes a Potential, a Preconditioner and an Integrator. The chain runs on y, where
// θ = m + √(uT) S y, so every integrator sees u = T = 1 and the stored velocity is v/√u. Keeping y
// when data arrive moves a preconditioned chain along with its posterior.
#pragma once

#include "ulmc/sampling/force.hpp"
#include "ulmc/support/insertion.hpp"

namespace ulmc {

class Chain {
 public:
  explicit Chain(Index dimension) : phase_(dimension) {}

  // Starts at a draw from the Gaussian part.
  void restart(const Posterior auto& posterior, const Sampler& sampler, Random& random) {
    random.fill_normal(phase_.x);
    random.fill_normal(phase_.v);
    scale_ = 1;
    const bool has_gaussian = posterior.gaussian().centre.size() > 0;
    if (!sampler.precondition && has_gaussian)
      posterior.gaussian().unwhiten(Vector(phase_.x), 1, phase_.x);
  }

  // Takes `steps` steps, and leaves θ in work.theta.
  void advance(const Posterior auto& posterior, const Sampler& sampler, const Tuning& tuning,
               Index steps, Workspace& work, Random& random) {
    advance(posterior, sampler, tuning, steps, work, random, random);
  }

  // The same, with a separate source for the minibatches' rows.
  void advance(const Posterior auto& posterior, const Sampler& sampler, const Tuning& tuning,
               Index steps, Workspace& work, Random& random, Random& of_rows) {
    const double old_scale =
        std::exchange(scale_, std::sqrt(tuning.noise_amplitude * tuning.temperature));
    // Without a preconditioner θ = scale × y, so rescaling y keeps θ where it is.
    if (!sampler.precondition && old_scale != scale_) phase_.x *= old_scale / scale_;
    if (tuning.step_size != step_size_ || tuning.friction != friction_) {
      step_size_ = tuning.step_size;
      friction_ = tuning.friction;
      integrator_ = make_integrator(sampler.scheme, {step_size_, friction_});
    }
    const auto potential = potential_of(posterior, sampler, tuning.batch_size, work, of_rows);
    const auto take_steps = [&](const Preconditioner auto& map) {
      const auto plain_force = force_of(potential, map, scale_, sampler, tuning, work);
      const auto force = [&](const Vector& y, Vector& out) {
        plain_force(y, out);
        if (sampler.is_default()) bounce(out, phase_.v, step_size_);
      };
      if (sampler.scheme == Scheme::kGaussian) {
        random.fill_normal(phase_.x);
      } else if (sampler.draws_gaussian(posterior.shape())) {
        std::get<Ubu>(*integrator_).run_without_force(phase_, random, steps);
      } else {
        run(*integrator_, phase_, std::ref(force), random, steps);
      }
      map.unwhiten(phase_.x, scale_, work.theta);
    };
    try {
      if (sampler.precondition) {
        take_steps(posterior.gaussian());
      } else {
        take_steps(Identity());
      }
      check_divergence(phase_, step_size_);
    } catch (...) {
      restart(posterior, sampler, random);  // or it would fail in the same place next time
      throw;
    }
  }

  // Writes S⁻¹(θ - m) into work.a, after `advance`.
  void whitened(const Posterior auto& posterior, const Sampler& sampler, Workspace& work) const {
    work.a = scale_ * phase_.x;
    if (!sampler.precondition) posterior.gaussian().whiten(work.theta, work.a);
  }

  // Smoothing adds noise of variance T / L_n to the draw, and leaves the chain where it is.
  static void smooth(Vector& theta, double variance, Random& random) {
    const Eigen::Map<const Eigen::VectorXf> noise(random.normals(theta.size()), theta.size());
    theta += std::sqrt(variance) * noise.cast<double>();
  }

  void widen(const Insertion& insert) {
    for (Vector* each : {&phase_.x, &phase_.v, &phase_.gradient}) insert(*each);
  }

  void serialize(const Snapshot& snapshot) {
    snapshot("x", phase_.x);
    snapshot("v", phase_.v);
    snapshot("scale", scale_);
  }

 private:
  Phase phase_;
  double scale_ = 1, step_size_ = 0, friction_ = 0;
  std::optional<Integrator> integrator_;  // for that step size and friction
};

}  // namespace ulmc
