// What a chain needs from a posterior. With U = -log posterior, and m and P the centre and the
// precision of its Gaussian part:  ∇U(θ) = P (θ - m) + remainder(θ).
#pragma once

#include "ulmc/gradients/minibatch.hpp"
#include "ulmc/precondition/preconditioner.hpp"

namespace ulmc {

// How far a posterior is from its Gaussian part, in whitened coordinates.
struct Roughness {
  double stiffness = 0;  // the remainder's curvature
  double noise = 0;      // the variance, per coordinate, of its estimate from one row

  void serialize(const Snapshot& snapshot) {
    snapshot("stiffness", stiffness);
    snapshot("noise", noise);
    snapshot.require(stiffness >= 0 && noise >= 0, "stiffness");
  }
};

struct Shape : Roughness {
  Index dimension, rows;
  bool is_gaussian;  // the remainder is zero
};

// The extremes of U's curvature, for a chain with no preconditioner. `most` is the paper's L_n.
struct Curvature {
  double least, most;
};

template <class P>
concept Posterior = requires(const P& posterior, const Vector& theta, Index batch_size,
                             Workspace& work, Random& random, Vector& out) {
  { posterior.gaussian() } -> Preconditioner;
  posterior.gradient(theta, batch_size, work, random, out);   // ∇U, from a plain minibatch
  posterior.remainder(theta, batch_size, work, random, out);  // by a control variate
  { posterior.shape() } -> std::same_as<Shape>;
  { posterior.curvature() } -> std::same_as<Curvature>;
};

}  // namespace ulmc
