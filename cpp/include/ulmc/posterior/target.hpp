// What a chain needs from a posterior. With U = -log posterior, m and S the Gaussian part's centre
// and root, and P its precision:  ∇U(θ) = P (θ - m) + remainder(θ).
#pragma once

#include <concepts>

#include "ulmc/gradients/minibatch.hpp"

namespace ulmc {

// How far a posterior is from its Gaussian part, in whitened coordinates.
struct Roughness {
  double stiffness = 0;  // the remainder's curvature
  double noise = 0;      // the variance, per coordinate, of its estimate from one row

  void serialize(const Archive& archive) {
    archive("stiffness", stiffness);
    archive("noise", noise);
    archive.require(stiffness >= 0 && noise >= 0, "stiffness");
  }
};

template <class T>
concept Target = requires(const T& target, const Vector& in, Vector& out, Index batch_size,
                          Workspace& work, Random& random) {
  { target.centre() } -> std::same_as<const Vector&>;
  target.colour(in, out);                                        // S ξ
  target.whiten(in, out);                                        // Sᵀ g
  target.remainder(in, batch_size, work, random, out);           // by the control variate
  target.add_gaussian_gradient(in, work, out);                   // += P (θ - m)
  target.minibatch_gradient(in, batch_size, work, random, out);  // ∇U, with no control variate
  { target.is_gaussian() } -> std::same_as<bool>;                // the remainder is zero
  { target.rows() } -> std::same_as<Index>;
  { target.roughness() } -> std::same_as<Roughness>;
  { target.curvature_bound() } -> std::same_as<double>;  // the paper's L_n
  { target.variance_bound() } -> std::same_as<double>;   // on the widest direction
};

}  // namespace ulmc
