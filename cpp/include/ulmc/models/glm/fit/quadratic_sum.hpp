// A sum of rows' quadratics:  θᵀHθ/2 + gᵀθ.
#pragma once

#include <bit>

#include "ulmc/gradients/control_variate.hpp"
#include "ulmc/support/insertion.hpp"

namespace ulmc {

class QuadraticSum {
 public:
  explicit QuadraticSum(Index dimension)
      : hessian_(Matrix::Zero(padded(dimension), dimension)), linear_(dimension) {}

  Index dimension() const { return linear_.size(); }
  const Vector& linear() const { return linear_; }
  auto upper() const { return hessian_.topRows(dimension()); }  // only its upper triangle is valid

  // `z` must be readable to its padded size.
  void add(const double* z, double weight, Quadratic quadratic) {
    const Index size = dimension();
    const double curvature = weight * quadratic.curvature;
    add_scaled(linear_.data(), weight * quadratic.offset, z, size);
    linear_.clear_padding();
    // One-hot rows are mostly zeros. A bit mask of the other entries, 64 at a time, avoids a
    // mispredicted branch for each.
    for (Index first = 0; first < size; first += 64) {
      std::uint64_t nonzero = 0;
      const Index count = std::min<Index>(64, size - first);
      for (Index j = 0; j < count; ++j) nonzero |= std::uint64_t{z[first + j] != 0} << j;
      while (std::popcount(nonzero) % 4 != 0) add_to_columns<1>(first, nonzero, z, curvature);
      while (nonzero) add_to_columns<4>(first, nonzero, z, curvature);
    }
  }

  // Adds the columns of `z` at once, which is faster when H does not fit in the cache.
  template <class Rows, class Array>
  void add_block(const Rows& z, const Array& offsets, const Array& curvatures) {
    linear_.noalias() += z * offsets.matrix();
    const Matrix scaled = z * curvatures.sqrt().matrix().asDiagonal();
    hessian_.topRows(dimension()).template selfadjointView<Eigen::Upper>().rankUpdate(scaled);
  }

  void scale(double factor) {
    hessian_ *= factor;
    linear_ *= factor;
    pearson *= factor;
  }

  // out += Hθ + g
  void add_gradient(const Vector& theta, Vector& out) const {
    out += linear_;
    for (Index j = 0; j < dimension(); ++j) {
      const auto above = hessian_.col(j).head(j);
      out.head(j) += theta[j] * above;
      out[j] += above.dot(theta.head(j)) + hessian_(j, j) * theta[j];
    }
  }

  double value(const Vector& theta) const {
    // θᵀ(Hθ + 2g) / 2
    Vector gradient = linear_;
    add_gradient(theta, gradient);
    return dot(gradient, theta) / 2;
  }

  void widen(const Insertion& insert) {
    insert(hessian_, /*diagonal=*/0);
    insert(linear_);
  }

  void serialize(const Snapshot& snapshot) {
    snapshot.triangle("hessian", hessian_);
    snapshot("linear", linear_);
    snapshot.unless_zero("pearson", pearson);
  }

  double pearson = 0;  // Pearson's statistic, with each row's residual taken where it was expanded

 private:
  // Adds some columns of curvature × z zᵀ, down to the last one's diagonal. They are those of the
  // lowest set bits in `mask`, counted from `first`, and it clears those bits.
  template <Index kCount>
  void add_to_columns(Index first, std::uint64_t& mask, const double* z, double curvature) {
    double* columns[kCount];
    double factors[kCount];
    Index j = 0;
    for (Index c = 0; c < kCount; ++c) {
      j = first + std::countr_zero(mask);
      mask &= mask - 1;
      columns[c] = &hessian_(0, j);
      factors[c] = curvature * z[j];
    }
    for (Index i = 0; i <= j; i += kPack) {
      const Pack values = load(z + i);
      for (Index c = 0; c < kCount; ++c)
        store(columns[c] + i, load(columns[c] + i) + factors[c] * values);
    }
  }

  Matrix hessian_;
  Vector linear_;
};

}  // namespace ulmc
