// The paper's model: each observation is a vector y ~ N(θ, Σ), Σ diagonal. Every cost is O(d).
//
// The prior is normal, so the posterior is exactly normal, and depends only on the weighted sum of
// the y and on the total weight. A folded row is one that is no longer stored, but still counts in
// those sums.
#pragma once

#include "ulmc/precondition/diagonal.hpp"
#include "ulmc/sampling/posterior.hpp"

namespace ulmc {

class Location {
 public:
  Location(const Settings& model, Index size)
      : noise_precision_(size),
        prior_mean_(size),
        prior_precision_(size),
        rows_(size + 1),
        sum_(size),
        folded_sum_(size),
        gaussian_{sum_, sum_, sum_} {
    noise_precision_ = view(model.vector("noise_sd")).cwiseAbs2().cwiseInverse();
    prior_mean_ = view(model.vector("prior_mean"));
    prior_precision_ = view(model.vector("prior_sd")).cwiseAbs2().cwiseInverse();
    update_posterior();
  }

  double weight() const { return weight_; }
  Index version() const { return version_; }

  // Stores up to `max_history` rows. Only minibatches without a control variate need any.
  void observe(Values y, double weight, Index max_history) {
    sum_ += weight * view(y);
    weight_ += weight;
    if (max_history > 0) {
      double* row = rows_.append();
      std::copy(y.begin(), y.end(), row);
      row[y.size()] = weight;
    }
    while (rows_.size() > max_history) fold_oldest();
    update_posterior();
  }

  void decay(double factor) {
    sum_ *= factor;
    folded_sum_ *= factor;
    weight_ *= factor;
    folded_weight_ *= factor;
    for (Index row = rows_.begin(); row < rows_.end(); ++row) weight_of(row) *= factor;
    while (rows_.size() > 0 && weight_of(rows_.begin()) < kNegligible * weight_) fold_oldest();
    update_posterior();
  }

  const DiagonalGaussian& gaussian() const { return gaussian_; }
  Shape shape() const { return {{}, sum_.size(), rows_.size(), /*is_gaussian=*/true}; }
  Curvature curvature() const { return curvature_; }
  void remainder(const Vector&, Index, Workspace&, Random&, Vector& out) const { out.setZero(); }

  // ∇U = Σ⁻¹ Σᵢ wᵢ (θ - yᵢ) + the prior's term. A minibatch of k estimates the n stored rows' part.
  void gradient(const Vector& theta, Index batch_size, Workspace& work, Random& random,
                Vector& out) const {
    const Index n = rows_.size(), k = std::min(batch_size, n), size = sum_.size();
    Heartbeat::report(k * (size + 16.0));
    const double scale = k > 0 ? static_cast<double>(n) / k : 0;
    double weight = folded_weight_;
    out = folded_sum_;
    for (const Index chosen : work.subset.draw(n, k, random)) {
      const double* row = rows_[rows_.begin() + chosen];
      add_scaled(out.data(), scale * row[size], row, size);
      weight += scale * row[size];
    }
    out.clear_padding();
    out = noise_precision_.cwiseProduct(weight * theta - out) +
          prior_precision_.cwiseProduct(theta - prior_mean_);
  }

  void serialize(const Snapshot& snapshot) {
    snapshot("rows", rows_);
    snapshot("sum", sum_);
    snapshot("weight", weight_);
    snapshot("folded_sum", folded_sum_);
    snapshot("folded_weight", folded_weight_);
    if (snapshot.reading()) update_posterior();
    snapshot("version", version_);
  }

 private:
  static constexpr double kNegligible = 1e-9;  // a fraction of the total weight

  double& weight_of(Index row) { return rows_[row][sum_.size()]; }

  void fold_oldest() {
    const double* row = rows_[rows_.begin()];
    folded_sum_ += row[sum_.size()] * view({row, row + sum_.size()});
    folded_weight_ += row[sum_.size()];
    rows_.drop_before(rows_.begin() + 1);
  }

  // The conjugate update.
  void update_posterior() {
    auto& [centre, sd, precision] = gaussian_;
    precision = weight_ * noise_precision_ + prior_precision_;
    centre = (noise_precision_.cwiseProduct(sum_) + prior_precision_.cwiseProduct(prior_mean_))
                 .cwiseQuotient(precision);
    sd = precision.cwiseInverse().cwiseSqrt();
    curvature_ = {precision.minCoeff(), precision.maxCoeff()};
    ++version_;
  }

  Vector noise_precision_, prior_mean_, prior_precision_;
  Table rows_;  // y, then its weight
  Vector sum_, folded_sum_;
  double weight_ = 0, folded_weight_ = 0;
  DiagonalGaussian gaussian_;
  Curvature curvature_;
  Index version_ = 0;
};

}  // namespace ulmc
