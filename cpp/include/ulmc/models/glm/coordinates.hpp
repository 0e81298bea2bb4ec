// The coordinates that a regression works in: a leading 1 for the intercept, and features and
// rewards measured from the first row seen, so that a large common offset costs no precision.
#pragma once

#include "ulmc/support/snapshot.hpp"

namespace ulmc {

class Coordinates {
 public:
  Coordinates(Index features, bool intercept)
      : first_slope_(intercept), origin_(features + intercept) {}

  bool has_intercept() const { return first_slope_; }
  Index first_slope() const { return first_slope_; }
  Index dimension() const { return origin_.size(); }
  Index features() const { return dimension() - first_slope_; }
  const Vector& origin() const { return origin_; }
  double reward_origin() const { return reward_origin_; }

  // A constant column has no spread, so its size stands in. Column dimension() is the reward.
  double size_of(Index column) const {
    const double origin = column < dimension() ? origin_[column] : reward_origin_;
    return origin != 0 ? std::max(std::abs(origin), 1 / kLargest) : 1;
  }

  // Only an intercept can make up for a shift. One-hot columns are left sparse.
  void set_origin(Values context, double reward) {
    if (!has_intercept()) return;
    for (Index j = 0; j < features(); ++j) origin_[j + 1] = context[j] == 1 ? 0 : context[j];
    reward_origin_ = reward;
  }

  void encode(Values context, Vector& z) const {
    z[0] = 1;
    for (Index j = first_slope_; j < dimension(); ++j)
      z[j] = context[j - first_slope_] - origin_[j];
  }

  // Rewrites θ for the features and rewards as they were passed.
  void to_coefficients(Vector& theta) const {
    if (has_intercept()) theta[0] += reward_origin_ - dot(origin_, theta);
  }

  void keep(const Snapshot& snapshot) {
    snapshot("origin", origin_);
    snapshot("reward_origin", reward_origin_);
  }

 private:
  Index first_slope_;
  Vector origin_;
  double reward_origin_ = 0;
};

}  // namespace ulmc
