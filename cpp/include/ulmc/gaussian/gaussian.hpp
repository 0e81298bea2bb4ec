// The Gaussian part of a posterior: a centre m and an upper triangular S with covariance S Sᵀ.
// Keeping S, the inverse of the precision's Cholesky factor, makes every use a product, which
// vectorises, instead of a solve, which does not.
#pragma once

#include <Eigen/Cholesky>

#include "ulmc/gaussian/prior.hpp"
#include "ulmc/gaussian/quadratic.hpp"
#include "ulmc/support/heartbeat.hpp"

namespace ulmc {

class Gaussian {
 public:
  explicit Gaussian(Index dimension)
      : centre_(dimension), root_(Matrix::Zero(padded(dimension), dimension)) {}

  Index dimension() const { return centre_.size(); }
  const Vector& centre() const { return centre_; }
  auto root() const { return root_.topRows(dimension()); }

  // out = S ξ
  void colour(const Vector& xi, Vector& out) const {
    out.setZero();
    for (Index j = 0; j < dimension(); ++j) add_scaled(out.data(), xi[j], &root_(0, j), j + 1);
  }

  // out = Sᵀ g
  void whiten(const Vector& g, Vector& out) const {
    for (Index j = 0; j < dimension(); ++j) out[j] = dot(&root_(0, j), g.data(), j + 1);
  }

  // Becomes the prior times exp(-data / noise).
  void factor(const Prior& prior, const Quadratic& data, double noise) {
    const Index size = dimension();
    Matrix precision = data.upper().transpose() / noise;
    precision.noalias() += prior.pivot * prior.pivot.transpose();
    precision.diagonal() += prior.precision;
    Vector pull = prior.mean, whitened(size);
    pull = prior.precision.cwiseProduct(prior.mean) + prior.pivot.dot(prior.mean) * prior.pivot -
           data.linear() / noise;
    if (!pull.allFinite() || !invert(precision)) {
      fail("the posterior overflows: rescale the features, rewards, weights or prior");
    }
    whiten(pull, whitened);
    colour(whitened, centre_);
  }

  // Adds `curvature` z zᵀ to the precision, for a loss with `slope` at the centre. `u` is Sᵀz.
  // This is Carlson's square-root update: one pass over S, which also yields S u.
  void absorb(const Vector& u, double slope, double curvature, Vector& gain, Vector& roots) {
    const Index size = dimension();
    double total = 1;
    for (Index j = 0; j < size; ++j) roots[j] = total += curvature * square(u[j]);
    roots = roots.cwiseSqrt().cwiseInverse();
    gain.setZero();
    double* __restrict k = gain.data();
    double before = 1, running = 1;
    for (Index j = 0; j < size; ++j) {
      const double both = before * roots[j], entry = u[j];
      const double keep = running * both, remove = curvature * entry * both;
      double* __restrict column = &root_(0, j);
      for (Index i = 0; i <= j; i += kPack) {
        const Pack old = load(column + i), sum = load(k + i);
        store(column + i, keep * old - remove * sum);
        store(k + i, sum + entry * old);
      }
      before = roots[j];
      running += curvature * square(entry);
    }
    add_scaled(centre_.data(), -slope / total, k, size);
  }

  // Becomes the Gaussian that has this mean and covariance in the present whitened coordinates.
  void reshape(const Vector& mean, const Matrix& covariance) {
    const Index size = dimension();
    Gaussian inner(size);
    Matrix precision = covariance.llt().solve(Matrix::Identity(size, size));
    if (!inner.invert(precision)) return;
    Vector shift(size);
    colour(mean, shift);
    centre_ += shift;
    root_.topRows(size) = (root() * inner.root()).eval();
  }

  void serialize(const Archive& archive) {
    archive("centre", centre_);
    archive.triangle("root", root_);
  }

 private:
  // Sets S from the lower triangle of a precision matrix.
  bool invert(Matrix& precision) {
    const Index size = dimension();
    const Eigen::VectorXd diagonal = precision.diagonal();
    if (!diagonal.allFinite()) return false;
    // Collinear features under a flat prior leave pivots that are only rounding error.
    for (double jitter = 1e-13; jitter < 1; jitter *= 100) {
      const Eigen::LLT<Matrix> cholesky(precision);
      const Matrix& lower = cholesky.matrixLLT();
      if (cholesky.info() == Eigen::Success &&
          (lower.diagonal().array().square() > 1e-14 * diagonal.array()).all()) {
        invert_factor(lower);
        return true;
      }
      precision.diagonal() = diagonal * (1 + jitter * size);
    }
    return false;
  }

  void invert_factor(const Matrix& lower) {
    const Index size = dimension();
    root_.setZero();
    if (size > 128) {  // out of the cache, Eigen's blocked solve is faster
      root_.topRows(size).setIdentity();
      for (Index first = 0; first < size; first += 64) {
        const Index end = std::min(size, first + 64);
        Heartbeat::report(32 * square(end));
        lower.topLeftCorner(end, end).transpose().triangularView<Eigen::Upper>().solveInPlace(
            root_.block(0, first, end, end - first));
      }
      return;
    }
    for (Index j = 0; j < size; ++j) {
      const double inverse = 1 / lower(j, j);
      double* column = &root_(0, j);
      for (Index i = 0; i < j; i += kPack) {
        Pack sum{};
        for (Index k = i; k < j; ++k) sum += lower(j, k) * load(&root_(i, k));
        store(column + i, -inverse * sum);
      }
      column[j] = inverse;
    }
  }

  Vector centre_;
  Matrix root_;
};

}  // namespace ulmc
