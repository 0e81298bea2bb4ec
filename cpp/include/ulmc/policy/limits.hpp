// Refuses a value that is a million times the size of the others in its column. One such row would
// swamp, in double precision, everything that the other rows say.
#pragma once

#include "ulmc/support/archive.hpp"

namespace ulmc {

class Limits {
 public:
  explicit Limits(Index columns) : largest_(columns) {}

  // Checks `count` rows against the history and against each other.
  void check(const char* name, const double* rows, Index count) const {
    const Index columns = largest_.size();
    if (columns == 0 || count == 0) return;
    if (count == 1 && is_ordinary(rows)) return;
    const auto sizes = Eigen::Map<const Matrix>(rows, columns, count).cwiseAbs();
    const Eigen::VectorXd tops = sizes.rowwise().maxCoeff();
    Eigen::VectorXd near = Eigen::VectorXd::Zero(columns), nonzero = near;
    for (Index row = 0; row < count; ++row) {
      near += (kRatio * sizes.col(row).array() >= tops.array()).cast<double>().matrix();
      nonzero += (sizes.col(row).array() > 0).cast<double>().matrix();
    }
    for (Index j = 0; j < columns; ++j) {
      const double far = nonzero[j] - near[j] + (largest_[j] > 0);
      // Once a tenth of a batch is that large, it is the column's scale and no outlier.
      if (tops[j] <= kRatio * largest_[j] || far <= 0 || near[j] > 1 + far / 10) continue;
      Index row;
      sizes.row(j).maxCoeff(&row);
      // A column that has held only rounding error must not refuse an ordinary value.
      double usual = largest_.maxCoeff();
      if (count > 1) usual = std::max(usual, sizes.col((row + 1) % count).maxCoeff());
      if (tops[j] <= kRatio * std::min(usual, 1.0)) continue;
      std::ostringstream place;
      if (count > 1) place << "row " << row << ": ";
      place << name;
      if (columns > 1) place << " " << j;
      fail(place.str(), " is ", rows[row * columns + j],
           ", over a million times the size of its other values, and is refused as an outlier");
    }
  }

  // Whether all that came before is an outlier beside `row`, by a wide margin.
  bool dwarfs(const double* row) const {
    const Index columns = largest_.size();
    if (columns == 0) return false;
    const double size = view({row, row + columns}).cwiseAbs().maxCoeff();
    return size > 0 && largest_.maxCoeff() > 100 * kRatio * size;
  }

  void admit(const double* row) {
    largest_ = largest_.cwiseMax(view({row, row + largest_.size()}).cwiseAbs());
  }

  const Vector& largest() const { return largest_; }

  void serialize(const Archive& archive) { archive("largest", largest_); }

 private:
  static constexpr double kRatio = 1e6;

  bool is_ordinary(const double* row) const {
    long outside = 0;
    for (Index j = 0; j < largest_.size(); ++j) {
      outside |= (std::abs(row[j]) > kRatio * largest_[j]) & (largest_[j] > 0);
    }
    return !outside;
  }

  Vector largest_;
};

}  // namespace ulmc
