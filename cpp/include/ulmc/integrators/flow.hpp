// The exact solution, over a time t, of the linear dynamics
//     dx = v dt,  dv = -k x dt - γ v dt - u g dt + √(2γuT) dW
// for a constant g. k = 0 is the paper's step; k = 1 is the oscillator of a standard Gaussian.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "ulmc/integrators/dynamics.hpp"

namespace ulmc {

// The new x and v are normal: their means' slopes on the old x, v and g, and their covariance.
struct Moments {
  double x_from_x, x_from_v, x_from_gradient;
  double v_from_x, v_from_v, v_from_gradient;
  double var_x, cov_xv, var_v;
};

// The closed forms cancel catastrophically at small t, and have three cases for k = 1. Instead,
// sum a series over a short time, and double that time until it is t: nothing cancels in either.
inline Moments flow_moments(const Dynamics& dynamics, double time, double k) {
  const double friction = dynamics.friction;
  int doublings = 0;
  for (; time * std::max(friction, k) > 0.25; time /= 2) ++doublings;

  // f(t) is the response of x to a unit velocity: f'' = -γ f' - k f, with f(0) = 0 and f'(0) = 1.
  // Its Taylor series is f(t) = t Σ term[n], where term[n] is proportional to tⁿ.
  constexpr int kTerms = 14;
  std::array<double, kTerms> term{1, -friction * time / 2};
  for (int n = 2; n < kTerms; ++n) {
    term[n] = -time * (friction * n * term[n - 1] + k * time * term[n - 2]) / (n * (n + 1));
  }
  // These sums are f, f', ∫f, ∫f² and ∫f'², each apart from a power of t.
  double f = 0, slope = 0, area = 0, f_squared = 0, slope_squared = 0;
  for (int n = kTerms - 1; n >= 0; --n) {
    f += term[n];
    slope += (n + 1) * term[n];
    area += term[n] / (n + 2);
    double product = 0, slope_product = 0;
    for (int i = 0; i <= n; ++i) {
      product += term[i] * term[n - i];
      slope_product += (i + 1) * (n - i + 1) * term[i] * term[n - i];
    }
    f_squared += product / (n + 3);
    slope_squared += slope_product / (n + 1);
  }
  f *= time;
  area *= time * time;

  Eigen::Matrix2d map, covariance;
  map << 1 - k * area, f, -k * f, slope;
  covariance << 2 * time * time * time * f_squared, f * f, f * f, 2 * time * slope_squared;
  Eigen::Vector2d forced(area, f);
  for (; doublings > 0; --doublings) {
    covariance += (map * covariance * map.transpose()).eval();
    forced += (map * forced).eval();
    map = (map * map).eval();
  }
  const double u = dynamics.noise_amplitude, noise = friction * u * dynamics.temperature;
  return {map(0, 0),
          map(0, 1),
          -u * forced[0],
          map(1, 0),
          map(1, 1),
          -u * forced[1],
          noise * covariance(0, 0),
          noise * square(map(0, 1)),
          noise * covariance(1, 1)};
}

class Flow {
 public:
  Flow(const Dynamics& dynamics, double time, double k)
      : moments_(flow_moments(dynamics, time, k)) {
    x_noise_ = std::sqrt(moments_.var_x);
    shared_noise_ = x_noise_ > 0 ? moments_.cov_xv / x_noise_ : 0;
    v_noise_ = std::sqrt(std::max(0.0, moments_.var_v - square(shared_noise_)));
  }

  // With g = 0.
  void free(Phase& phase, Random& random) const { apply</*kForced=*/false>(phase, random); }

  // With g = phase.gradient.
  void forced(Phase& phase, Random& random) const { apply</*kForced=*/true>(phase, random); }

 private:
  template <bool kForced>
  void apply(Phase& phase, Random& random) const {
    const Index size = phase.x.size();
    const float* noise = random.normals(2 * size);
    const Flow flow = *this;  // a local copy cannot alias the vectors, so it stays in registers
    const Moments& m = flow.moments_;
    double* __restrict x = phase.x.data();
    double* __restrict v = phase.v.data();
    const double* __restrict g = phase.gradient.data();
    for (Index i = 0; i < size; ++i) {
      const double first = noise[i], second = noise[size + i];
      double new_x = m.x_from_x * x[i] + m.x_from_v * v[i] + flow.x_noise_ * first;
      double new_v = m.v_from_x * x[i] + m.v_from_v * v[i] + flow.shared_noise_ * first +
                     flow.v_noise_ * second;
      if constexpr (kForced) {
        new_x += m.x_from_gradient * g[i];
        new_v += m.v_from_gradient * g[i];
      }
      x[i] = new_x;
      v[i] = new_v;
    }
  }

  Moments moments_;
  double x_noise_, shared_noise_, v_noise_;  // the covariance's Cholesky factor
};

}  // namespace ulmc
