// The bare integrators, on a gradient of the caller's or on a compiled quadratic.
#pragma once

#include "ulmc/integrators/schemes.hpp"

namespace ulmc {

// Advances `chains` independent rows of x and v in place. ∇U is the function "gradient", or else
// that of U = (x - mean)ᵀ P (x - mean) / 2, where "precision" holds P's diagonal or all of it.
inline void integrate(const Settings& settings, Index chains, std::span<double> x,
                      std::span<double> v, Random& random) {
  const Dynamics dynamics{*settings.number("step_size"), *settings.number("friction"),
                          *settings.number("noise_amplitude"), *settings.number("temperature")};
  const auto integrator = make_integrator(scheme_named(settings.words.at("integrator")), dynamics);
  const std::vector<double> precision = settings.vector("precision");
  const std::vector<double> mean = settings.vector("mean");
  const bool has_callback = mean.empty();
  const Index dimension = std::ssize(x) / chains;
  const Index steps = *settings.number("steps");
  Phase phase(dimension);
  Vector deviation(dimension);
  const auto check = [&] {
    if (!within(phase.x, kLargest) || !within(phase.v, kLargest))
      throw_divergence(dynamics.step_size);
  };
  Index calls = 0;
  const auto gradient = [&](const Vector& position, Vector& out) {
    Heartbeat::report(100 + 20.0 * dimension + precision.size());
    // The quadratic is checked only now and then, but the caller's function before every call.
    if (++calls % 256 == 0 || has_callback) check();
    if (has_callback) {
      settings.functions.at("gradient")({{position.data(), dimension}},
                                        {out.data(), out.data() + dimension});
    } else if (precision.size() == mean.size()) {
      out = view(precision).cwiseProduct(position - view(mean));
    } else {
      deviation = position - view(mean);
      out.noalias() = Eigen::Map<const Matrix>(precision.data(), dimension, dimension) * deviation;
    }
  };
  for (Index first = 0; first < std::ssize(x); first += dimension) {
    phase.x = view(x.subspan(first, dimension));
    phase.v = view(v.subspan(first, dimension));
    run(integrator, phase, std::ref(gradient), random, steps);
    check();
    std::copy_n(phase.x.data(), dimension, &x[first]);
    std::copy_n(phase.v.data(), dimension, &v[first]);
  }
}

}  // namespace ulmc
