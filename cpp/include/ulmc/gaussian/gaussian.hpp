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
    for_columns([&]<Index kCount>(Index first) {
      for (Index i = 0; i < first + kCount; i += kPack) {
        Pack total = load(&out[i]);
        for (Index j = first; j < first + kCount; ++j) total += xi[j] * load(&root_(i, j));
        store(&out[i], total);
      }
    });
  }

  // out = Sᵀ g
  void whiten(const Vector& g, Vector& out) const {
    for_columns([&]<Index kCount>(Index first) {
      Pack totals[kCount]{};
      for (Index i = 0; i < first + kCount; i += kPack) {
        for (Index c = 0; c < kCount; ++c)
          totals[c] += load(g.data() + i) * load(&root_(i, first + c));
      }
      for (Index c = 0; c < kCount; ++c) out[first + c] = sum(totals[c]);
    });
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
    for_columns([&]<Index kCount>(Index first) {
      double keep[kCount], remove[kCount], entry[kCount];
      double* columns[kCount];
      for (Index c = 0; c < kCount; ++c) {
        const double both = std::exchange(before, roots[first + c]) * roots[first + c];
        entry[c] = u[first + c];
        keep[c] = running * both;
        remove[c] = curvature * entry[c] * both;
        running += curvature * square(entry[c]);
        columns[c] = &root_(0, first + c);
      }
      for (Index i = 0; i < first + kCount; i += kPack) {
        Pack partial = load(k + i);
        for (Index c = 0; c < kCount; ++c) {
          const Pack old = load(columns[c] + i);
          store(columns[c] + i, keep[c] * old - remove[c] * partial);
          partial += entry[c] * old;
        }
        store(k + i, partial);
      }
    });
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
  // Visits the columns in order, four at a time where it can: they then share their loads, and
  // their sums overlap. Below its diagonal S holds zeros, so four columns can have one length.
  void for_columns(auto visit) const {
    Index first = 0;
    for (; first + 4 <= dimension(); first += 4) visit.template operator()<4>(first);
    for (; first < dimension(); ++first) visit.template operator()<1>(first);
  }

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
        Pack even{}, odd{};
        Index k = i;
        for (; k + 1 < j; k += 2) {
          even += lower(j, k) * load(&root_(i, k));
          odd += lower(j, k + 1) * load(&root_(i, k + 1));
        }
        if (k < j) even += lower(j, k) * load(&root_(i, k));
        store(column + i, -inverse * (even + odd));
      }
      column[j] = inverse;
    }
  }

  Vector centre_;
  Matrix root_;
};

}  // namespace ulmc
