// A Gaussian with independent coordinates. Every cost is O(d).
#pragma once

#include "ulmc/precondition/preconditioner.hpp"

namespace ulmc {

struct DiagonalGaussian {
  Vector centre, sd, precision;

  void unwhiten(const Vector& y, double scale, Vector& theta) const {
    theta = centre + scale * sd.cwiseProduct(y);
  }
  void whiten(const Vector& theta, Vector& y) const { y = (theta - centre).cwiseQuotient(sd); }
  void pull_back_row(const Vector& z, Vector& out) const { pull_back(z, 1, out); }
  void pull_back(const Vector& g, double scale, Vector& out) const {
    out = scale * sd.cwiseProduct(g);
  }

  // out = P (θ - m)
  void gradient(const Vector& theta, Vector& out) const {
    out = precision.cwiseProduct(theta - centre);
  }
};

}  // namespace ulmc
