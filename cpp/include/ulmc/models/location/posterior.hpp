// The paper's model: each observation is a vector y ~ N(θ, Σ), Σ diagonal. Every cost is O(d).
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
    solve();
  }

  double weight() const { return weight_; }
  Index version() const { return version_; }

  // Rows are kept for plain minibatches; the other gradients need none.
  void observe(Values y, double weight, Index max_history) {
    sum_ += weight * view(y);
    weight_ += weight;
    if (max_history > 0) *std::copy(y.begin(), y.end(), rows_.append()) = weight;
    while (rows_.size() > max_history) fold_oldest();
    solve();
  }

  void decay(double factor) {
    sum_ *= factor;
    folded_sum_ *= factor;
    weight_ *= factor;
    folded_weight_ *= factor;
    for (Index row = rows_.begin(); row < rows_.end(); ++row) rows_[row][sum_.size()] *= factor;
    while (rows_.size() > 0 && rows_[rows_.begin()][sum_.size()] < 1e-9 * weight_) fold_oldest();
    solve();
  }

  const DiagonalGaussian& gaussian() const { return gaussian_; }
  Shape shape() const { return {{}, sum_.size(), rows_.size(), true}; }
  Curvature curvature() const { return curvature_; }
  void remainder(const Vector&, Index, Workspace&, Random&, Vector& out) const { out.setZero(); }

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
    if (snapshot.reading()) solve();
    snapshot("version", version_);
  }

 private:
  void fold_oldest() {
    const double* row = rows_[rows_.begin()];
    folded_sum_ += row[sum_.size()] * view({row, row + sum_.size()});
    folded_weight_ += row[sum_.size()];
    rows_.drop_before(rows_.begin() + 1);
  }

  void solve() {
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
