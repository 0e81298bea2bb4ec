// Flow for h/2, kick v -= h u g, flow for h/2. Second order.
#pragma once

#include "ulmc/integrators/flow.hpp"

namespace ulmc {

class Ubu {
 public:
  explicit Ubu(const Dynamics& dynamics) : Ubu(dynamics, /*k=*/0) {}

  // The split scheme: the flow also solves U = |x|²/2 exactly, and the gradient is that of the
  // rest of U. It needs u = T = 1.
  static Ubu split(const Dynamics& dynamics) { return {dynamics, /*k=*/1}; }

  void run(Phase& phase, Gradient gradient, Random& random, Index steps) const {
    for (Index step = 0; step < steps; ++step) {
      // Two half flows in a row make one whole flow, which needs half as many normal draws.
      (step == 0 ? half_ : whole_).free(phase, random);
      gradient(phase.x, phase.gradient);
      add_scaled(phase.v.data(), -kick_, phase.gradient.data(), phase.v.size());
    }
    if (steps > 0) half_.free(phase, random);
  }

  // Steps whose gradient is known to be zero.
  void run_without_force(Phase& phase, Random& random, Index steps) const {
    for (Index step = 0; step < steps; ++step) {
      Heartbeat::report(200 + 20.0 * phase.x.size());
      whole_.free(phase, random);
    }
  }

 private:
  Ubu(const Dynamics& dynamics, double k)
      : half_(dynamics, dynamics.step_size / 2, k),
        whole_(dynamics, dynamics.step_size, k),
        kick_(dynamics.step_size * dynamics.noise_amplitude) {}

  Flow half_, whole_;
  double kick_;
};

}  // namespace ulmc
