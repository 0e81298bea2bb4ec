// A warm-started chain. It runs on y, where θ = m + s S y with the preconditioner and θ = s y
// without, and s = √(uT). Every integrator then sees u = T = 1, and the stored velocity is v/√u.
// With the preconditioner y is kept when data arrive, so the chain moves with its posterior.
#pragma once

#include "ulmc/sampling/sampler.hpp"

namespace ulmc {

// Shortens a force whose kick would throw the chain far from where it belongs.
inline void clip_force(Vector& force, double step_size) {
  const double limit = (2 * std::sqrt(force.size()) + 2) / step_size;
  const double size = dot(force, force);
  if (size <= square(limit)) return;
  if (std::isinf(size)) force /= force.cwiseAbs().maxCoeff();
  force *= limit / force.norm();
}

class Chain {
 public:
  explicit Chain(Index dimension) : phase_(dimension) {}

  // Starts at a draw from the Gaussian part.
  void restart(const Target auto& target, const Sampler& sampler, Workspace& work, Random& random) {
    random.fill_normal(phase_.x);
    random.fill_normal(phase_.v);
    scale_ = 1;
    if (sampler.precondition) return;
    target.colour(phase_.x, work.theta);
    phase_.x = target.centre() + work.theta;
  }

  void advance(const Target auto& target, const Sampler& sampler, const Tuning& tuning,
               double temperature, Index steps, Workspace& work, Random& random) {
    const double scale = std::sqrt(tuning.noise_amplitude * temperature);
    if (!sampler.precondition && scale != scale_) phase_.x *= scale_ / scale;
    scale_ = scale;
    if (sampler.scheme == Scheme::kGaussian) return random.fill_normal(phase_.x);

    const bool split = sampler.scheme == Scheme::kSplit;
    if (!integrator_ || tuning.step_size != step_size_) {
      step_size_ = tuning.step_size;
      integrator_ = make_integrator(sampler.scheme, {step_size_, sampler.friction});
    }
    const double step_work = 200 + 20.0 * phase_.x.size();
    if (sampler.draws_gaussian(target)) {
      for (Index step = 0; step < steps; ++step) {
        Heartbeat::report(step_work);
        std::get<Ubu>(*integrator_).coast(phase_, random);
      }
      return;
    }

    const bool clipped = !sampler.step_size && sampler.precondition;
    auto force = [&](const Vector& y, Vector& out) {
      Heartbeat::report(step_work);
      place(target, sampler, y, work.theta);
      Vector& gradient = sampler.precondition ? work.a : out;
      if (sampler.is_plain()) {
        target.minibatch_gradient(work.theta, tuning.batch_size, work, random, gradient);
      } else {
        target.remainder(work.theta, tuning.batch_size, work, random, gradient);
        if (!sampler.precondition) target.add_gaussian_gradient(work.theta, work, gradient);
      }
      if (sampler.precondition) target.whiten(gradient, out);
      out *= scale / temperature;
      if (!sampler.precondition) return;
      // The Gaussian part's force is u y. Clipping applies to the rest, and split leaves it out.
      if (sampler.is_plain()) out -= tuning.noise_amplitude * y;
      if (clipped) clip_force(out, step_size_);
      if (!split) out += tuning.noise_amplitude * y;
    };
    run(*integrator_, phase_, force, random, steps);

    if (!within(phase_.x, kFarthest) || !within(phase_.v, kFarthest)) {
      restart(target, sampler, work, random);
      diverged(step_size_);
    }
  }

  void position(const Target auto& target, const Sampler& sampler, Vector& theta) const {
    place(target, sampler, phase_.x, theta);
  }

  // θ - m, whitened if the sampler is preconditioned.
  void deviation(const Target auto& target, const Sampler& sampler, Vector& out) const {
    out = scale_ * phase_.x;
    if (!sampler.precondition) out -= target.centre();
  }

  void serialize(const Archive& archive) {
    archive("x", phase_.x);
    archive("v", phase_.v);
    archive("scale", scale_);
  }

 private:
  static constexpr double kFarthest = 1e15;  // sds; a step there is lost in rounding

  void place(const Target auto& target, const Sampler& sampler, const Vector& y,
             Vector& theta) const {
    if (sampler.precondition) {
      target.colour(y, theta);
      theta = target.centre() + scale_ * theta;
    } else {
      theta = scale_ * y;
    }
  }

  Phase phase_;
  double scale_ = 1;
  std::optional<Integrator> integrator_;  // for step_size_
  double step_size_ = 0;
};

}  // namespace ulmc
