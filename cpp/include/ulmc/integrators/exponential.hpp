// The paper's step (Zheng, Deng, Moya and Lin, 2024): freeze the gradient, and integrate the rest
// exactly, with correlated noise in x and v. First order.
#pragma once

#include "ulmc/integrators/flow.hpp"

namespace ulmc {

class Exponential {
 public:
  explicit Exponential(const Dynamics& dynamics) : flow_(dynamics, dynamics.step_size, /*k=*/0) {}

  void run(Phase& phase, Gradient gradient, Random& random, Index steps) const {
    for (Index step = 0; step < steps; ++step) {
      gradient(phase.x, phase.gradient);
      flow_.forced(phase, random);
    }
  }

 private:
  Flow flow_;
};

}  // namespace ulmc
