// A Gaussian prior: independent slopes, and an intercept that is independent of them at a pivot.
#pragma once

#include "ulmc/support/snapshot.hpp"

namespace ulmc {

struct Prior {
  explicit Prior(Index dimension) : mean(dimension), precision(dimension), pivot(dimension) {}

  double value(const Vector& theta) const {
    const auto gap = theta - mean;
    return (gap.cwiseAbs2().dot(precision) + square(gap.dot(pivot))) / 2;
  }

  void gradient(const Vector& theta, Vector& out) const {
    const auto gap = theta - mean;
    out = precision.cwiseProduct(gap) + gap.dot(pivot) * pivot;
  }

  template <class Columns>
  Matrix precision_times(const Columns& columns) const {
    return precision.asDiagonal() * columns + pivot * (pivot.transpose() * columns);
  }

  void add_precision(Matrix& total) const {
    total.noalias() += pivot * pivot.transpose();
    total.diagonal() += precision;
  }

  double curvature_bound() const { return precision.maxCoeff() + pivot.squaredNorm(); }

  void serialize(const Snapshot& snapshot) {
    snapshot("mean", mean);
    snapshot("precision", precision);
    snapshot("pivot", pivot);
  }

  // The precision matrix is diag(precision) + pivot pivotᵀ.
  Vector mean, precision, pivot;
};

}  // namespace ulmc
