// From a posterior's gradient to the force that an integrator sees.
#pragma once

#include "ulmc/sampling/sampler.hpp"

namespace ulmc {

// Writes an estimate of a gradient in θ into the caller's buffer.
template <class U>
concept Potential = std::invocable<const U&, const Vector&, Vector&>;

// The part of U that the chain's preconditioner leaves: the remainder, or without one all of it.
Potential auto potential_of(const Posterior auto& posterior, const Sampler& sampler,
                            Index batch_size, Workspace& work, Random& random) {
  return [&, batch_size](const Vector& theta, Vector& out) {
    sampler.plain ? posterior.gradient(theta, batch_size, work, random, out)
                  : posterior.remainder(theta, batch_size, work, random, out);
    if (sampler.plain != sampler.precondition) return;
    posterior.gaussian().gradient(theta, work.b);
    out += (sampler.plain ? -1.0 : 1.0) * work.b;
  };
}

// Shortens a force whose kick would throw the chain far from where it belongs.
inline void clip_force(Vector& force, double step_size) {
  const double limit = (2 * std::sqrt(force.size()) + 2) / step_size;
  const double size = dot(force, force);
  if (size <= square(limit)) return;
  if (std::isinf(size)) force /= force.cwiseAbs().maxCoeff();
  force *= limit / force.norm();
}

// Clips the remainder's force unless the user chose the step, and adds the Gaussian part's, u y,
// unless the split scheme's flow solves it.
inline void complete_force(const Sampler& sampler, const Tuning& tuning, const Vector& y,
                           Vector& force) {
  if (!sampler.step_size) clip_force(force, tuning.step_size);
  if (sampler.scheme != Scheme::kSplit) force += tuning.noise_amplitude * y;
}

// The force on y, where θ = m + scale · S y. It leaves θ in work.theta.
auto force_of(const Potential auto& potential, const Preconditioner auto& map, double scale,
              const Sampler& sampler, const Tuning& tuning, Workspace& work) {
  return [&, scale](const Vector& y, Vector& out) {
    Heartbeat::report(200 + 20.0 * y.size());
    map.unwhiten(y, scale, work.theta);
    potential(work.theta, work.a);
    map.pull_back(work.a, scale / tuning.temperature, out);
    if (sampler.precondition) complete_force(sampler, tuning, y, out);
  };
}

}  // namespace ulmc
