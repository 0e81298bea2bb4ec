// The list of integrators, and the choice of one by name.
#pragma once

#include <string_view>
#include <variant>

#include "ulmc/integrators/baoab.hpp"
#include "ulmc/integrators/exponential.hpp"
#include "ulmc/integrators/overdamped.hpp"
#include "ulmc/integrators/ubu.hpp"

namespace ulmc {

// kGaussian has no dynamics: it draws from the Gaussian part directly.
enum class Scheme { kSplit, kExponential, kUbu, kBaoab, kOverdamped, kGaussian };

inline Scheme scheme_named(std::string_view name) {
  if (name == "split") return Scheme::kSplit;
  if (name == "exponential") return Scheme::kExponential;
  if (name == "ubu") return Scheme::kUbu;
  if (name == "baoab") return Scheme::kBaoab;
  if (name == "overdamped") return Scheme::kOverdamped;
  if (name == "gaussian") return Scheme::kGaussian;
  fail("unknown integrator ", name);
}

using Integrator = std::variant<Ubu, Exponential, Baoab, Overdamped>;

inline Integrator make_integrator(Scheme scheme, const Dynamics& dynamics) {
  switch (scheme) {
    case Scheme::kExponential:
      return Exponential(dynamics);
    case Scheme::kUbu:
      return Ubu(dynamics);
    case Scheme::kBaoab:
      return Baoab(dynamics);
    case Scheme::kOverdamped:
      return Overdamped(dynamics);
    default:
      return Ubu::split(dynamics);
  }
}

void run(const Integrator& integrator, Phase& phase, Gradient auto& gradient, Random& random,
         Index steps) {
  std::visit([&](const auto& scheme) { scheme.run(phase, gradient, random, steps); }, integrator);
}

}  // namespace ulmc
