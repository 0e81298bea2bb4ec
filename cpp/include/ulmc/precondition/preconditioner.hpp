// The map between a chain's coordinates y and a model's:  θ = m + scale · S y.
// The diagonal and dense ones are also a posterior's Gaussian part, N(m, S Sᵀ), of precision P.
#pragma once

#include "ulmc/support/vector.hpp"

namespace ulmc {

template <class M>
concept Preconditioner = requires(const M& map, const Vector& in, double scale, Vector& out) {
  map.unwhiten(in, scale, out);   // θ from y
  map.whiten(in, out);            // y from θ, at scale 1
  map.pull_back(in, scale, out);  // scale · Sᵀ g, for a gradient g in θ
};

// The paper's chain runs on θ itself.
struct Identity {
  void unwhiten(const Vector& y, double scale, Vector& theta) const { theta = scale * y; }
  void whiten(const Vector& theta, Vector& y) const { y = theta; }
  void pull_back(const Vector& g, double scale, Vector& out) const { out = scale * g; }
};

// A Gaussian's largest curvature, by power iteration, which never overstates it.
double largest_curvature(const auto& gaussian) {
  Vector direction(gaussian.centre.size()), theta = direction;
  direction.setOnes();
  for (int iteration = 0; iteration < 6; ++iteration) {
    // A stride as large as the centre is not lost to rounding when it is added to the centre.
    const double stride = 1 + gaussian.centre.norm();
    theta = gaussian.centre + stride / direction.norm() * direction;
    gaussian.gradient(theta, direction);
    direction /= stride;
  }
  return direction.norm();
}

}  // namespace ulmc
