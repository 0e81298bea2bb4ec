// The bare integrators, on a gradient of the caller's or on a compiled quadratic.
#pragma once

#include "ulmc/integrators/schemes.hpp"
#include "ulmc/support/heartbeat.hpp"

namespace ulmc {

// ∇U for U = (x - mean)ᵀ P (x - mean) / 2. `precision` holds P's diagonal or all of it.
class QuadraticGradient {
 public:
  QuadraticGradient(Values precision, Values mean) : precision_(precision), mean_(mean) {
    if (!is_diagonal()) gap_ = Vector(std::ssize(mean));
  }

  void operator()(const Vector& x, Vector& out) {
    if (is_diagonal()) {
      out = view(precision_).cwiseProduct(x - view(mean_));
      return;
    }
    Heartbeat::report(precision_.size());
    gap_ = x - view(mean_);
    out.noalias() = Eigen::Map<const Matrix>(precision_.data(), x.size(), x.size()) * gap_;
  }

 private:
  bool is_diagonal() const { return precision_.size() == mean_.size(); }

  Values precision_, mean_;
  Vector gap_;
};

// Advances `chains` independent rows of x and v in place.
void integrate(Scheme scheme, const Dynamics& dynamics, Gradient auto gradient, Index steps,
               Index chains, Index dimension, double* x, double* v, Random& random) {
  const Integrator integrator = make_integrator(scheme, dynamics);
  Phase phase(dimension);
  const auto check = [&] {
    if (!within(phase.x, kLargest) || !within(phase.v, kLargest)) diverged(dynamics.step_size);
  };
  Index calls = 0;
  auto watched = [&](const Vector& position, Vector& out) {
    Heartbeat::report(100 + 20.0 * dimension);
    if (++calls % 256 == 0) check();
    gradient(position, out);
  };
  for (Index chain = 0; chain < chains; ++chain, x += dimension, v += dimension) {
    std::copy_n(x, dimension, phase.x.data());
    std::copy_n(v, dimension, phase.v.data());
    run(integrator, phase, watched, random, steps);
    check();
    std::copy_n(phase.x.data(), dimension, x);
    std::copy_n(phase.v.data(), dimension, v);
  }
}

}  // namespace ulmc
