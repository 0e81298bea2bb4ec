// The paper's model: each observation is a vector y ~ N(θ, Σ), Σ diagonal. Every cost is O(d).
#pragma once

#include "ulmc/posterior/target.hpp"

namespace ulmc {

struct LocationModel {
  Vector noise_precision, prior_mean, prior_precision;
  Index max_history;  // rows kept for plain minibatches; the other gradients need none
};

class Location {
 public:
  explicit Location(const LocationModel& model)
      : model_(model),
        rows_(dimension() + 1),
        sum_(dimension()),
        folded_sum_(dimension()),
        centre_(dimension()),
        precision_(dimension()),
        sd_(dimension()) {
    solve();
  }

  Index dimension() const { return model_.prior_mean.size(); }
  Index version() const { return version_; }
  bool has_data() const { return weight_ > 0; }

  void observe(Values y, double weight) {
    sum_ += weight * view(y);
    weight_ += weight;
    if (model_.max_history > 0) {
      *std::copy(y.begin(), y.end(), rows_.append()) = weight;
      if (rows_.size() > model_.max_history) fold_oldest();
    }
    solve();
  }

  void decay(double factor) {
    sum_ *= factor;
    folded_sum_ *= factor;
    weight_ *= factor;
    folded_weight_ *= factor;
    for (Index row = rows_.begin(); row < rows_.end(); ++row) rows_[row][dimension()] *= factor;
    while (rows_.size() > 0 && rows_[rows_.begin()][dimension()] < 1e-9 * weight_) fold_oldest();
    solve();
  }

  const Vector& centre() const { return centre_; }
  void colour(const Vector& xi, Vector& out) const { out = sd_.cwiseProduct(xi); }
  void whiten(const Vector& g, Vector& out) const { colour(g, out); }
  void remainder(const Vector&, Index, Workspace&, Random&, Vector& out) const { out.setZero(); }

  void add_gaussian_gradient(const Vector& theta, Workspace&, Vector& out) const {
    out += precision_.cwiseProduct(theta - centre_);
  }

  void minibatch_gradient(const Vector& theta, Index batch_size, Workspace& work, Random& random,
                          Vector& out) const {
    const Index n = rows_.size(), k = std::min(batch_size, n), size = dimension();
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
    out = model_.noise_precision.cwiseProduct(weight * theta - out) +
          model_.prior_precision.cwiseProduct(theta - model_.prior_mean);
  }

  bool is_gaussian() const { return true; }
  Index rows() const { return rows_.size(); }
  Roughness roughness() const { return {}; }
  double curvature_bound() const { return largest_precision_; }
  double variance_bound() const { return largest_variance_; }

  void serialize(const Archive& archive) {
    archive("rows", rows_);
    archive("sum", sum_);
    archive("weight", weight_);
    archive("folded_sum", folded_sum_);
    archive("folded_weight", folded_weight_);
    Index version = version_;
    archive("version", version);
    solve();
    version_ = version;
  }

 private:
  void fold_oldest() {
    const double* row = rows_[rows_.begin()];
    folded_sum_ += row[dimension()] * view({row, row + dimension()});
    folded_weight_ += row[dimension()];
    rows_.drop_before(rows_.begin() + 1);
  }

  void solve() {
    precision_ = weight_ * model_.noise_precision + model_.prior_precision;
    centre_ = (model_.noise_precision.cwiseProduct(sum_) +
               model_.prior_precision.cwiseProduct(model_.prior_mean))
                  .cwiseQuotient(precision_);
    sd_ = precision_.cwiseInverse().cwiseSqrt();
    largest_precision_ = precision_.maxCoeff();
    largest_variance_ = 1 / precision_.minCoeff();
    ++version_;
  }

  LocationModel model_;
  Table rows_;  // y, then its weight
  Vector sum_, folded_sum_, centre_, precision_, sd_;
  double weight_ = 0, folded_weight_ = 0, largest_precision_ = 0, largest_variance_ = 0;
  Index version_ = 0;
};

}  // namespace ulmc
