// Kick h/2, drift h/2, v = a v + √(uT(1 - a²)) z with a = exp(-γh), drift h/2, kick h/2.
// Second order, and exact in x on a Gaussian.
#pragma once

#include <cmath>

#include "ulmc/integrators/dynamics.hpp"

namespace ulmc {

class Baoab {
 public:
  explicit Baoab(const Dynamics& d)
      : drift_(d.step_size / 2),
        kick_(d.noise_amplitude * d.step_size / 2),
        damping_(std::exp(-d.friction * d.step_size)),
        noise_(std::sqrt(-d.noise_amplitude * d.temperature *
                         std::expm1(-2 * d.friction * d.step_size))) {}

  // Neighbouring steps share a gradient, so a run costs steps + 1 of them.
  void run(Phase& phase, Gradient gradient, Random& random, Index steps) const {
    const Index size = phase.x.size();
    if (steps > 0) gradient(phase.x, phase.gradient);
    for (Index step = 0; step < steps; ++step) {
      const Eigen::Map<const Eigen::VectorXf> z(random.normals(size), size);
      phase.v -= kick_ * phase.gradient;
      phase.x += drift_ * phase.v;
      phase.v = damping_ * phase.v + noise_ * z.cast<double>();
      phase.x += drift_ * phase.v;
      gradient(phase.x, phase.gradient);
      phase.v -= kick_ * phase.gradient;
    }
  }

 private:
  double drift_, kick_, damping_, noise_;
};

}  // namespace ulmc
