// Refuses a value that is a million times the size of the others in its column. One such row would
// swamp, in double precision, everything that the other rows say.
#pragma once

#include "ulmc/support/snapshot.hpp"

namespace ulmc {

class OutlierGuard {
 public:
  explicit OutlierGuard(Index columns) : largest_(columns) {}

  // Whether a row passes against the history.
  bool accepts(const double* row) const {
    const double floor = lowest_limit(overall_);
    long outside = 0;
    for (Index j = 0; j < largest_.size(); ++j) {
      outside |= (std::abs(row[j]) > std::max(kRatio * largest_[j], floor)) & long{largest_[j] > 0};
    }
    return !outside;
  }

  // Checks `count` rows against the history and against each other.
  void check(const double* rows, Index count, bool are_features) const {
    const Index columns = largest_.size();
    if (columns == 0 || count == 0 || (count == 1 && accepts(rows))) return;
    const auto sizes = Eigen::Map<const Eigen::ArrayXXd>(rows, columns, count).abs();
    Eigen::ArrayXd tops = Eigen::ArrayXd::Zero(columns), near = tops, nonzero = tops;
    for (Index row = 0; row < count; ++row) tops = tops.max(sizes.col(row));
    for (Index row = 0; row < count; ++row) {
      near += (kRatio * sizes.col(row) >= tops).cast<double>();
      nonzero += (sizes.col(row) > 0).cast<double>();
    }
    for (Index j = 0; j < columns; ++j) {
      const double far = nonzero[j] - near[j];
      const bool known = largest_[j] > 0 || far >= 5;
      // Once a tenth of a batch is that large, it is the column's scale and no outlier.
      if (!known || tops[j] <= kRatio * largest_[j] || near[j] > 1 + far / 10) continue;
      Index row;
      sizes.row(j).maxCoeff(&row);
      const double neighbour = count > 1 ? sizes.col((row + 1) % count).maxCoeff() : 0;
      if (tops[j] <= lowest_limit(std::max(overall_, neighbour))) continue;
      BadInput error(text_of(
          are_features ? "is " : "the reward is ", rows[row * columns + j],
          ", over a million times the size of its other values, and is refused as an outlier"));
      error.row = count > 1 ? row : -1;
      error.feature = are_features ? j : -1;
      throw error;
    }
  }

  void admit(const double* row) {
    if (largest_.size() == 0) return;
    largest_ = largest_.cwiseMax(view({row, row + largest_.size()}).cwiseAbs());
    overall_ = largest_.maxCoeff();
  }

  void keep(const Snapshot& snapshot) {
    snapshot("largest", largest_);
    overall_ = largest_.size() > 0 ? largest_.maxCoeff() : 0;
  }

 private:
  static constexpr double kRatio = 1e6;

  // A column that has held only rounding error must not refuse an ordinary value.
  static double lowest_limit(double overall) { return kRatio * std::min(overall, 1.0); }

  Vector largest_;
  double overall_ = 0;
};

}  // namespace ulmc
