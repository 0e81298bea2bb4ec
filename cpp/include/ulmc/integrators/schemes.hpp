// The list of integrators, and the choice of one by name.
#pragma once

#include <variant>

#include "ulmc/integrators/baoab.hpp"
#include "ulmc/integrators/exponential.hpp"
#include "ulmc/integrators/overdamped.hpp"
#include "ulmc/integrators/ubu.hpp"

namespace ulmc {

// kGaussian has no dynamics: it draws from the Gaussian part directly.
enum class Scheme { kSplit, kExponential, kUbu, kBaoab, kOverdamped, kGaussian };

inline Scheme scheme_named(const std::string& name) {
  // In the order of Scheme.
  constexpr std::array kNames{"split", "exponential", "ubu", "baoab", "overdamped", "gaussian"};
  return static_cast<Scheme>(std::ranges::find(kNames, name) - kNames.begin());
}

using Integrator = std::variant<Ubu, Exponential, Baoab, Overdamped>;

inline Integrator make_integrator(Scheme scheme, const Dynamics& dynamics) {
  if (scheme == Scheme::kExponential) return Exponential(dynamics);
  if (scheme == Scheme::kUbu) return Ubu(dynamics);
  if (scheme == Scheme::kBaoab) return Baoab(dynamics);
  if (scheme == Scheme::kOverdamped) return Overdamped(dynamics);
  return Ubu::split(dynamics);
}

inline void run(const Integrator& integrator, Phase& phase, Gradient gradient, Random& random,
                Index steps) {
  std::visit([&](const auto& scheme) { scheme.run(phase, gradient, random, steps); }, integrator);
}

}  // namespace ulmc
