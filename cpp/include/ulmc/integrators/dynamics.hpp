// What every integrator works on:  dx = v dt,  dv = -γ v dt - u ∇U(x) dt + √(2γuT) dW.
//
// An integrator is built from Dynamics and has one method,
//     void run(Phase&, Gradient, Random&, Index steps) const
// which allocates nothing.
#pragma once

#include "ulmc/random/random.hpp"

namespace ulmc {

struct Dynamics {
  double step_size;
  double friction = 2, noise_amplitude = 1, temperature = 1;
};

struct Phase {
  explicit Phase(Index dimension) : x(dimension), v(dimension), gradient(dimension) {}

  Vector x, v;
  Vector gradient;  // the buffer that a Gradient fills; not part of the state
};

// Refers to a function that writes ∇U(x), or an estimate of it, into the caller's buffer. Hiding
// its type means that each integrator is compiled once, however many models there are.
using Gradient = const std::function<void(const Vector&, Vector&)>&;

}  // namespace ulmc
