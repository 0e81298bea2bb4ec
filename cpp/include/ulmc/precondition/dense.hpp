// A Gaussian with a centre m, and an upper triangular S with covariance S Sᵀ.
// Keeping S, the inverse of the precision's Cholesky factor, makes every use a product, which
// vectorises, instead of a solve, which does not.
#pragma once

#include <Eigen/Cholesky>

#include "ulmc/precondition/preconditioner.hpp"
#include "ulmc/support/insertion.hpp"

namespace ulmc {

class Gaussian {
 public:
  explicit Gaussian(Index dimension)
      : centre(dimension), root_(Matrix::Zero(padded(dimension), dimension)) {}

  static Gaussian standard(Index dimension) {
    Gaussian gaussian(dimension);
    gaussian.root_.setIdentity();
    return gaussian;
  }

  Index dimension() const { return centre.size(); }
  auto root() const { return root_.topRows(dimension()); }

  // The diagonal of the covariance.
  Eigen::VectorXd variances() const {
    Eigen::VectorXd total = Eigen::VectorXd::Zero(dimension());
    for (Index j = 0; j < dimension(); ++j)
      total.head(j + 1) += root_.col(j).head(j + 1).cwiseAbs2();
    return total;
  }

  // out = S ξ
  [[gnu::noinline]] void colour(const Vector& xi, Vector& out) const {
    Heartbeat::report(square(xi.size()));
    out.setZero();
    for_columns([&]<Index kCount>(Index first) {
      // Local copies stay in registers, though a store may alias anything.
      double weights[kCount];
      const double* columns[kCount];
      for (Index c = 0; c < kCount; ++c) {
        weights[c] = xi[first + c];
        columns[c] = &root_(0, first + c);
      }
      double* sums = out.data();
      for (Index i = 0; i < first + kCount; i += kPack) {
        Pack total = load(sums + i);
        for (Index c = 0; c < kCount; ++c) total += weights[c] * load(columns[c] + i);
        store(sums + i, total);
      }
    });
  }

  void unwhiten(const Vector& y, double scale, Vector& theta) const {
    colour(y, theta);
    theta = centre + scale * theta;
  }

  // y = S⁻¹ (θ - m), by back substitution.
  [[gnu::noinline]] void whiten(const Vector& theta, Vector& y) const {
    y = theta - centre;
    for (Index j = dimension() - 1; j >= 0; --j) {
      const double solved = y[j] / root_(j, j);
      add_scaled(y.data(), -solved, &root_(0, j), j);
      y[j] = solved;
    }
  }

  // out = P (θ - m)
  [[gnu::noinline]] void gradient(const Vector& theta, Vector& out) const {
    whiten(theta, out);
    for (Index j = 0; j < dimension(); ++j) {
      const double whitened = std::exchange(out[j], 0);
      out[j] = (whitened - dot(&root_(0, j), out.data(), j)) / root_(j, j);
    }
  }

  // out = scale · Sᵀ g, which takes a gradient in θ back to the whitened coordinates.
  [[gnu::noinline]] void pull_back(const Vector& g, double scale, Vector& out) const {
    pull_back_packs(g, scale, out, [](Index k) { return k * kPack; });
  }

  // out = Sᵀz. An update usually follows a decision on the same row, so long rows are cached.
  void pull_back_row(const Vector& z, Vector& out) const {
    if (dimension() < kLeastCachedDimension) return pull_back(z, 1, out);
    if (!has_cache_ || std::memcmp(cached_row_.data(), z.data(), z.size() * sizeof(double)) != 0) {
      has_cache_ = false;
      if (cached_row_.size() != z.size()) {  // allocate
        cached_row_ = z;
        cached_result_ = z;
      }
      std::copy_n(z.data(), z.size(), cached_row_.data());
      pull_back_sparse(z, cached_result_);
      has_cache_ = true;
    }
    std::copy_n(cached_result_.data(), z.size(), out.data());
  }

  // Sets the density to exp(pull·θ - θᵀPθ/2), so m = P⁻¹ pull, given P's lower triangle. Returns
  // false if an input is not finite, or if P is far from positive definite.
  bool assign(Matrix precision, const Vector& pull) {
    if (!pull.allFinite() || !invert(precision)) return false;
    Vector whitened(dimension());
    pull_back(pull, 1, whitened);
    colour(whitened, centre);
    return true;
  }

  // Adds `curvature` z zᵀ to the precision, for a loss with `slope` at the centre. `u` is Sᵀz.
  // This is Carlson's square-root update: one pass over S, which also yields S u.
  // With t_j = 1 + curvature Σ_{i≤j} u_i², and g_j = Σ_{i<j} u_i S_i for the old columns S_i,
  //
  //   S_j ← (t_{j-1} S_j - curvature u_j g_j) / √(t_{j-1} t_j)
  //
  // `gain` and `keeps` are scratch space. `gain` first holds 1 / √(t_{j-1} t_j), and then g.
  [[gnu::noinline]] void absorb(const Vector& u, double slope, double curvature, Vector& gain,
                                Vector& keeps) {
    const Index size = dimension();
    has_cache_ = false;
    // The coefficients come first, in whole registers, so that the pass waits for no division.
    double total = 1;
    if (removes_.size() != size) removes_ = Vector(size);
    for (Index j = 0; j < size; ++j) {
      keeps[j] = total;
      total += curvature * square(u[j]);
      removes_[j] = total;
    }
    gain = (keeps.cwiseSqrt().cwiseProduct(removes_.cwiseSqrt())).cwiseInverse();
    keeps.array() *= gain.array();
    removes_ = curvature * u.cwiseProduct(gain);
    gain.setZero();
    double* __restrict k = gain.data();
    for_columns([&]<Index kCount>(Index first) {
      double keep[kCount], remove[kCount], entry[kCount];
      double* columns[kCount];
      for (Index c = 0; c < kCount; ++c) {
        entry[c] = u[first + c];
        keep[c] = keeps[first + c];
        remove[c] = removes_[first + c];
        columns[c] = &root_(0, first + c);
      }
      for (Index i = 0; i < first + kCount; i += kPack) {
        Pack partial = load(k + i);
        Pack old[kCount];
        for (Index c = 0; c < kCount; ++c) old[c] = load(columns[c] + i);
        for (Index c = 0; c < kCount; ++c) {
          store(columns[c] + i, keep[c] * old[c] - remove[c] * partial);
          partial += entry[c] * old[c];
        }
        store(k + i, partial);
      }
    });
    add_scaled(centre.data(), -slope / total, k, size);
  }

  // Replaces this Gaussian by `inner`, which is given in this one's whitened coordinates.
  void reshape(const Gaussian& inner) {
    Gaussian next(dimension());
    unwhiten(inner.centre, 1, next.centre);
    Vector column(dimension()), coloured(dimension());
    for (Index j = 0; j < dimension(); ++j) {
      column = inner.root().col(j);
      colour(column, coloured);
      next.root_.col(j).head(dimension()) = coloured;
    }
    *this = std::move(next);
  }

  // Adds independent coordinates of mean 0.
  void widen(const Insertion& insert, double sd) {
    insert(centre);
    insert(root_, sd);
    has_cache_ = false;
  }

  void serialize(const Snapshot& snapshot) {
    snapshot("centre", centre);
    snapshot.triangle("root", root_);
    has_cache_ = false;
  }

  Vector centre;

 private:
  static constexpr Index kLeastCachedDimension = 32;

  // Visits the columns in order, four at a time where it can: they then share their loads, and
  // their sums overlap. Below its diagonal S holds zeros, so four columns can have one length.
  void for_columns(auto visit) const {
    Index first = 0;
    for (; first + 4 <= dimension(); first += 4) visit.template operator()<4>(first);
    for (; first < dimension(); ++first) visit.template operator()<1>(first);
  }

  // out = scale · Sᵀ g. The kth pack of g that may not be zero starts at `start_of(k)`.
  void pull_back_packs(const Vector& g, double scale, Vector& out, auto start_of) const {
    const double* values = g.data();
    for_columns([&]<Index kCount>(Index first) {
      Pack totals[kCount]{};
      for (Index k = 0; start_of(k) < first + kCount; ++k) {
        const Index i = start_of(k);
        for (Index c = 0; c < kCount; ++c)
          totals[c] += load(values + i) * load(&root_(i, first + c));
      }
      for (Index c = 0; c < kCount; ++c) out[first + c] = scale * sum(totals[c]);
    });
  }

  // out = Sᵀz, without reading the rows of S for which z has a whole pack of zeros.
  [[gnu::noinline]] void pull_back_sparse(const Vector& z, Vector& out) const {
    const Index size = dimension();
    pack_starts_.resize(padded(size) / kPack + 1);
    Index* starts = pack_starts_.data();
    Index count = 0;
    for (Index i = 0; i < size; i += kPack) {
      starts[count] = i;
      count += !is_zero(load(z.data() + i));
    }
    starts[count] = size;
    pull_back_packs(z, 1, out, [starts](Index k) { return starts[k]; });
  }

  // Sets S from the lower triangle of a precision matrix.
  bool invert(Matrix& precision) {
    const Index size = dimension();
    const Eigen::VectorXd diagonal = precision.diagonal();
    if (!diagonal.allFinite()) return false;
    // Collinear features under a flat prior leave pivots that are only rounding error. The diagonal
    // is then inflated by a growing jitter, until the factorisation is sound.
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

  // S = L⁻ᵀ, for the Cholesky factor L.
  void invert_factor(const Matrix& lower) {
    const Index size = dimension();
    root_.setZero();
    has_cache_ = false;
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
    // Column j is  S_j = (e_j - Σ_{k<j} L_jk S_k) / L_jj.
    for_columns([&]<Index kCount>(Index first) {
      // The terms of the columns before these, whose loads they share.
      for (Index i = 0; i < first; i += kPack) {
        Pack totals[kCount]{};
        for (Index k = i; k < first; ++k) {
          const Pack earlier = load(&root_(i, k));
          for (Index c = 0; c < kCount; ++c) totals[c] -= lower(first + c, k) * earlier;
        }
        for (Index c = 0; c < kCount; ++c) store(&root_(i, first + c), totals[c]);
      }
      for (Index j = first; j < first + kCount; ++j) {
        double* column = &root_(0, j);
        for (Index k = first; k < j; ++k) add_scaled(column, -lower(j, k), &root_(0, k), k + 1);
        const double inverse = 1 / lower(j, j);
        for (Index i = 0; i < j; i += kPack) store(column + i, inverse * load(column + i));
        column[j] = inverse;
      }
    });
  }

  Matrix root_;
  Vector removes_;  // scratch space
  // The cache of `pull_back_row`.
  mutable Vector cached_row_, cached_result_;
  mutable bool has_cache_ = false;
  mutable std::vector<Index> pack_starts_;  // scratch space
};

}  // namespace ulmc
