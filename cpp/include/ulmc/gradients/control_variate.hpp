// The control variate: the Gaussian part already holds each row's site, so a batch has to estimate
// only  Σ w [ℓ'(η) - site'(η)] z.  That is unbiased for any sites, and small for good ones.
#pragma once

#include "ulmc/gaussian/quadratic.hpp"
#include "ulmc/gradients/batch.hpp"

namespace ulmc {

inline Site site_of(const Table& sites, Index row) { return {sites[row][0], sites[row][1]}; }

inline void append_site(Table& sites, Site site) {
  double* entry = sites.append();
  entry[0] = site.offset;
  entry[1] = site.curvature;
}

inline void add_remainder(Batch& batch, const Likelihood& likelihood, const Table& sites,
                          const Vector& theta, Vector& out) {
  batch.predict(theta);
  batch.evaluate(likelihood, &Likelihood::slope, batch.slope);
  for (Index i = 0; i < batch.size(); ++i) {
    batch.slope[i] -= site_of(sites, batch.number(i)).slope(batch.eta[i]);
  }
  batch.add_gradient(out);
}

}  // namespace ulmc
