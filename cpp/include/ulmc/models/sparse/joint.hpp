// The joint posterior of one arm's dense and sparse coefficients, as a chain sees it. Each kind is
// whitened by its Gaussian part, and the stored rows' exact loss couples them. Rows that are no
// longer stored count only by their quadratics.
#pragma once

#include "ulmc/models/glm/coordinates.hpp"
#include "ulmc/models/glm/fit/posterior.hpp"
#include "ulmc/models/sparse/rows.hpp"
#include "ulmc/models/sparse/weights.hpp"

namespace ulmc {

class JointPosterior {
 public:
  JointPosterior(GlmPosterior dense, const Coordinates& coordinates, const SparseFeatures& features,
                 const SparseWeights& weights, const SparseRows& rows, Index arm)
      : dense_(dense),
        reward_origin_(coordinates.reward_origin()),
        dense_dimension_(dense.part.dimension()),
        noise_(weights.arms()[arm].noise),
        work_(dense_dimension_),
        theta_(dense_dimension_),
        gradient_(dense_dimension_),
        whitened_(dense_dimension_) {
    std::vector<Cell> unstored;
    for (Index feature = 0; feature < features.size(); ++feature) {
      const Variances variances = weights.variances(features.field(feature));
      background_.push_back(weights.prior(feature, variances, arm));
      unstored.push_back(weights.cell(feature, arm));
      const Normal marginal = weights.posterior(background_.back(), unstored.back(), arm);
      axes_.push_back({marginal.mean, std::sqrt(marginal.variance)});
    }
    Vector z(dense_dimension_);
    for (const SparseRow& row : rows) {
      if (row.arm != arm) continue;
      coordinates.encode(row.dense, z);
      const Index first = std::ssize(terms_);
      for (Index j = 0; j < dense_dimension_; ++j) {
        if (z[j] != 0) terms_.push_back({j, z[j]});
      }
      const Index first_sparse = std::ssize(terms_);
      for (const auto& [feature, field, value, precision, information] : row.entries) {
        terms_.push_back({feature, value});
        unstored[feature].precision -= precision;
        unstored[feature].information -= information;
      }
      rows_.push_back({first, first_sparse, std::ssize(terms_), row.reward, row.weight / noise_,
                       row.offset, row.other_terms, row.dense_fraction});
    }
    for (Index feature = 0; feature < std::ssize(unstored); ++feature)
      background_[feature] = weights.posterior(background_[feature], unstored[feature], arm);
    sparse.resize(unstored.size());
  }

  Index dimension() const { return dense_dimension_ + std::ssize(axes_); }

  Shape dense_shape() const { return dense_.shape(); }

  // Sets `sparse`, and returns the dense coefficients.
  Vector& unwhiten(const Vector& y) {
    whitened_ = y.head(dense_dimension_);
    dense_.part.unwhiten(whitened_, 1, theta_);
    for (Index j = 0; j < std::ssize(axes_); ++j)
      sparse[j] = axes_[j].centre + axes_[j].sd * y[dense_dimension_ + j];
    return theta_;
  }

  // ∇U in the whitened coordinates y, which are the dense ones and then the sparse ones.
  // The dense part's remainder comes from a minibatch of this size.
  void gradient(const Vector& y, Index batch_size, Random& random, Vector& out) {
    Heartbeat::report(20.0 * y.size());
    unwhiten(y);
    dense_.remainder(theta_, batch_size, work_, random, gradient_);
    double* slopes = out.data() + dense_dimension_;
    for (std::size_t j = 0; j < sparse.size(); ++j)
      slopes[j] = (sparse[j] - background_[j].mean) / background_[j].variance;
    for (Index first = 0; first < std::ssize(rows_); first += kRun)
      add_rows(std::span(rows_).subspan(first, std::min(kRun, std::ssize(rows_) - first)), slopes);
    dense_.part.pull_back(gradient_, 1, whitened_);
    out.head(dense_dimension_) = whitened_ + y.head(dense_dimension_);
    for (std::size_t j = 0; j < sparse.size(); ++j) slopes[j] *= axes_[j].sd;
  }

  std::vector<double> sparse;

 private:
  static constexpr Index kRun = 128;
  // A coefficient's index and its feature. Levels make most dense features zero, so they too are
  // listed only if they are not.
  struct Term {
    Index index;
    double value;
  };
  // A `SparseRow`, as positions in `terms_`: its dense features, and then its entries.
  struct Row {
    Index first, first_sparse, end;
    double reward, weight, offset, other_terms, dense_fraction;
  };
  // How one sparse coefficient is whitened.
  struct Axis {
    double centre, sd;
  };

  // Adds the gradient of the rows' exact loss. The dense posterior already has each row, at a fixed
  // offset and a fraction of its weight, so that term is subtracted. The first `size` entries of
  // each array are for the exact loss, and the next `size` for that term.
  void add_rows(std::span<const Row> rows, double* slopes) {
    const Index size = std::ssize(rows);
    double eta[2 * kRun], reward[2 * kRun], slope[2 * kRun];
    Heartbeat::report(4.0 * (rows.back().end - rows.front().first) + 40 * size);
    for (Index i = 0; i < size; ++i) {
      const Row& row = rows[i];
      const double dense = reward_origin_ + product(row.first, row.first_sparse, theta_.data());
      eta[i] = dense + row.other_terms + product(row.first_sparse, row.end, sparse.data());
      eta[size + i] = dense + row.offset;
      reward[i] = reward[size + i] = row.reward;
    }
    dense_.data.likelihood->slope({eta, 2 * size}, {reward, 2 * size}, {slope, 2 * size});
    for (Index i = 0; i < size; ++i) {
      const Row& row = rows[i];
      const double dense_slope = slope[i] - row.dense_fraction * slope[size + i];
      add(row.first, row.first_sparse, row.weight * dense_slope, gradient_.data());
      add(row.first_sparse, row.end, row.weight * slope[i], slopes);
    }
  }

  double product(Index first, Index end, const double* coefficients) const {
    const auto term = [&](Index k) { return terms_[k].value * coefficients[terms_[k].index]; };
    // Even and odd terms have separate sums, so that the additions can overlap.
    double even = 0, odd = 0;
    Index k = first;
    for (; k + 1 < end; k += 2) {
      even += term(k);
      odd += term(k + 1);
    }
    return even + odd + (k < end ? term(k) : 0);
  }

  void add(Index first, Index end, double scale, double* out) const {
    for (Index k = first; k < end; ++k) out[terms_[k].index] += scale * terms_[k].value;
  }

  GlmPosterior dense_;
  double reward_origin_;  // from which the dense part's η is measured
  Index dense_dimension_;
  double noise_;
  std::vector<Axis> axes_;
  std::vector<Normal> background_;  // the prior, times the quadratics of the rows no longer stored
  std::vector<Row> rows_;
  std::vector<Term> terms_;
  Workspace work_;
  Vector theta_, gradient_, whitened_;
};

}  // namespace ulmc
