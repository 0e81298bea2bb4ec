// The control variate. A row's site is a quadratic approximation of its loss ℓ. The posterior's
// Gaussian part already holds every site, so a minibatch has to estimate only
//
//   Σ w [ℓ'(η) - site'(η)] z       over rows with weight w and features z
//
// The estimate is unbiased for any sites, and its variance is small for good ones.
#pragma once

#include "ulmc/gradients/batch.hpp"

namespace ulmc {

// One observation's loss, expanded to second order: its slope at η is offset + curvature * η.
struct Site {
  double offset = 0, curvature = 0;

  static Site at(double eta, double slope, double curvature) {
    return {slope - curvature * eta, curvature};
  }
  static Site of(const Table& sites, Index row) { return {sites[row][0], sites[row][1]}; }
  void append_to(Table& sites) const {
    std::ranges::copy(std::array{offset, curvature}, sites.append());
  }
  double slope(double eta) const { return offset + curvature * eta; }
};

inline void subtract_sites(Batch& batch, const Table& sites) {
  for (Index i = 0; i < batch.size(); ++i) {
    batch.slope[i] -= Site::of(sites, batch.number(i)).slope(batch.eta[i]);
  }
}

}  // namespace ulmc
