// Detects a user's step size that is too large for the posterior. Where the likelihood's
// gradient is bounded, such a chain does not diverge: its draws are merely far too wide.
#pragma once

#include "ulmc/sampling/sampler.hpp"

namespace ulmc {

// Returns a safe step size, if the user's is so much larger that sds are off by 15% or more.
std::optional<double> safer_step(const Sampler& sampler, const Posterior auto& posterior) {
  constexpr double kMargin = 4;
  if (!sampler.step_size || sampler.draws_gaussian(posterior.shape())) return {};
  Sampler automatic = sampler;
  automatic.step_size.reset();
  const Tuning tuning = tune(automatic, posterior, /*temperature=*/1);
  if (*sampler.step_size <= kMargin * tuning.step_size) return {};
  if (sampler.precondition) return tuning.step_size;
  // The bound L_n can be loose, so check again with the curvature at the mode.
  const double top = tuning.noise_amplitude * largest_curvature(posterior.gaussian());
  const double safe = safe_step(sampler, tuning.friction, top);
  return *sampler.step_size > kMargin * safe ? std::optional(safe) : std::nullopt;
}

}  // namespace ulmc
