// Langevin Monte Carlo without momentum, x' = x - h u g + √(2huT) z: SGLD when g is a minibatch's.
#pragma once

#include <cmath>

#include "ulmc/integrators/dynamics.hpp"

namespace ulmc {

class Overdamped {
 public:
  explicit Overdamped(const Dynamics& dynamics)
      : drift_(dynamics.step_size * dynamics.noise_amplitude),
        noise_(std::sqrt(2 * drift_ * dynamics.temperature)) {}

  void run(Phase& phase, Gradient gradient, Random& random, Index steps) const {
    const Index size = phase.x.size();
    for (Index step = 0; step < steps; ++step) {
      gradient(phase.x, phase.gradient);
      const Eigen::Map<const Eigen::VectorXf> z(random.normals(size), size);
      phase.x += noise_ * z.cast<double>() - drift_ * phase.gradient;
    }
  }

 private:
  double drift_, noise_;
};

}  // namespace ulmc
