// All that an arm has worked out from its rows. It is small, so an update works on a copy.
#pragma once

#include "ulmc/precondition/dense.hpp"
#include "ulmc/sampling/posterior.hpp"

namespace ulmc {

struct ParametricFit {
  explicit ParametricFit(Index dimension)
      : gaussian(dimension), anchor(dimension), anchor_gradient(dimension), folded(dimension) {}

  void serialize(const Snapshot& snapshot) {
    gaussian.serialize(snapshot);
    roughness.serialize(snapshot);
    snapshot("anchor", anchor);
    snapshot("anchor_gradient", anchor_gradient);
    snapshot("folded", folded);
    snapshot("folded_weight", folded_weight);
    snapshot("begin", begin);
    snapshot("end", end);
    snapshot("now", now);
    snapshot("weight", weight);
    snapshot("drift", drift);
    snapshot("refitted_end", refitted_end);
    snapshot("version", version);
  }

  Gaussian gaussian;
  Roughness roughness;
  Vector anchor, anchor_gradient;  // the control variate: a point, and the rows' gradient there
  Gaussian folded;                 // the prior times the rows that are no longer stored
  double folded_weight = 0;        // the fraction of those rows' weight that is not yet forgotten
  Index begin = 0, end = 0;        // the rows that count
  double now = 0;                  // in half-lives
  double weight = 0;               // the total of all the rows, stored or folded, after forgetting
  double drift = 0;                // the change since the last refit, in squared sds
  Index refitted_end = 0;          // `end` at the last refit
  Index version = 0;
};

}  // namespace ulmc
