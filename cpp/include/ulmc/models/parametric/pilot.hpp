// A pilot run: a short chain that measures how far a posterior is from its Gaussian part, and is
// then discarded. Adapting the step size to the arm's own chain would bias that chain.
#pragma once

#include "ulmc/models/parametric/posterior.hpp"
#include "ulmc/sampling/force.hpp"

namespace ulmc {

// The variance, per whitened coordinate, of a one-row estimate of the remainder at θ.
inline double row_noise(const ParametricPosterior& posterior, const Vector& theta,
                        Workspace& work) {
  double squares = 0;
  visit_all(posterior.rows(), work.batch, [&] {
    const Matrix here = posterior.loss_gradients(work.batch, theta);
    const Matrix there = posterior.loss_gradients(work.batch, posterior.fit.anchor);
    for (Index i = 0; i < work.batch.size(); ++i) {
      work.a = here.col(i) - there.col(i);
      posterior.gaussian().pull_back(work.a, posterior.weight(work.batch, i), work.b);
      squares += dot(work.b, work.b);
    }
  });
  return squares * posterior.rows().size() / posterior.dimension();
}

inline Roughness pilot(const ParametricPosterior& posterior, Workspace& work) {
  // A shorter run misses the stiff places; a longer one makes an update pause.
  constexpr double kTime = 24;
  constexpr Index kMostSteps = 256, kBatch = 1024;
  const Sampler sampler({.numbers = {},
                         .words = {{"integrator", "split"}, {"gradient", "automatic"}},
                         .functions = {}});
  Tuning tuning{.step_size = 0,
                .friction = kUsualFriction,
                .noise_amplitude = 1,
                .temperature = 1,
                .batch_size = kBatch,
                .steps = 2,
                .relaxation = 2};
  Random random(posterior.fit.version);
  Phase phase(posterior.dimension());
  random.fill_normal(phase.v);
  double& step = tuning.step_size;
  double squared_forces = 0, steps = 0;
  // The rows' noise is measured where the chain was farthest from the centre.
  Vector farthest(posterior.dimension());
  double farthest_squared_norm = -1;
  // A direction of curvature λ has forces of size √λ, so their squares measure the stiffness.
  const auto stiffness = [&] { return squared_forces / (steps + 1); };
  const auto potential = potential_of(posterior, sampler, kBatch, work, random);
  const auto force = force_of(potential, posterior.gaussian(), /*scale=*/1, sampler, tuning, work);
  const auto measure = [&](const Vector& y, Vector& out) {
    force(y, out);
    // Where the posterior is flat, the remainder is large only because it cancels the Gaussian
    // part's force y. So take the smaller of the remainder and the whole force.
    squared_forces += std::min(dot(out, out), (out + y).squaredNorm());
    if (dot(y, y) > farthest_squared_norm) {
      farthest_squared_norm = dot(y, y);
      farthest = work.theta;
    }
    ++steps;
  };
  for (double time = 0; time < kTime && steps < kMostSteps; time += 2 * step) {
    step = std::max(0.01, 1 / std::sqrt(1 + 3 * stiffness()));
    Ubu::split({step}).run(phase, std::ref(measure), random, /*steps=*/2);
  }
  // The margins allow for the rows that arrive before the next pilot.
  return {.stiffness = stiffness() + 0.25, .noise = 10 * row_noise(posterior, farthest, work)};
}

}  // namespace ulmc
