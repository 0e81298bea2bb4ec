// How well one arm's output is known, as if the hidden units were fixed features. A cold chain
// cannot say: it would never try an arm again where that arm once looked bad.
#pragma once

#include "ulmc/models/glm/fit/new_site.hpp"
#include "ulmc/precondition/dense.hpp"

namespace ulmc {

class LastLayer {
 public:
  // So many of the units stand for all, which bounds the cost.
  static constexpr Index kMostUnits = 64;

  explicit LastLayer(Index units)
      : gaussian_(std::min(units, kMostUnits)),
        scale_(std::sqrt(1.0 * units / gaussian_.dimension())) {
    gaussian_.assign(Matrix::Identity(dimension(), dimension()), Vector(dimension()));
  }

  Index dimension() const { return gaussian_.dimension(); }

  double variance(const Vector& hidden, Workspace& work) const {
    gaussian_.carry(hidden, scale_, work.theta);
    return dot(work.theta, work.theta);
  }

  // Follows `variance` for the same row.
  void absorb(double curvature, Workspace& work) {
    gaussian_.absorb(work.theta, 0, curvature, work.a, work.b);
  }

  // The precision P becomes factor P + (1 - factor) I.
  void decay(double factor) {
    Matrix precision = (1 - factor) * gaussian_.root().transpose().lazyProduct(gaussian_.root());
    precision.diagonal().array() += factor;
    if (Gaussian inner(dimension()); inner.assign(precision, Vector(dimension())))
      gaussian_.reshape(inner);
  }

  void keep(const Snapshot& snapshot) { gaussian_.keep(snapshot); }

 private:
  Gaussian gaussian_;
  double scale_;
};

}  // namespace ulmc
