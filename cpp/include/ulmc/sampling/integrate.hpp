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
  const std::vector<double> precision = settings.vector("precision"),
                            mean = settings.vector("mean");
  const Index size = std::ssize(x) / chains, steps = *settings.number("steps");
  Phase phase(size);
  Vector gap(size);
  const auto check = [&] {
    if (!within(phase.x, kLargest) || !within(phase.v, kLargest))
      throw_divergence(dynamics.step_size);
  };
  Index calls = 0;
  const auto gradient = [&](const Vector& position, Vector& out) {
    Heartbeat::report(100 + 20.0 * size + precision.size());
    if (++calls % 256 == 0 || mean.empty()) check();
    if (mean.empty()) {
      settings.functions.at("gradient")({{position.data(), size}}, {out.data(), out.data() + size});
    } else if (precision.size() == mean.size()) {
      out = view(precision).cwiseProduct(position - view(mean));
    } else {
      gap = position - view(mean);
      out.noalias() = Eigen::Map<const Matrix>(precision.data(), size, size) * gap;
    }
  };
  for (Index first = 0; first < std::ssize(x); first += size) {
    phase.x = view(x.subspan(first, size));
    phase.v = view(v.subspan(first, size));
    run(integrator, phase, std::ref(gradient), random, steps);
    check();
    std::copy_n(phase.x.data(), size, &x[first]);
    std::copy_n(phase.v.data(), size, &v[first]);
  }
}

}  // namespace ulmc
