// One arm's posterior under a likelihood of z·θ: its rows, their sites, and the Gaussian part that
// these add up to. A new row costs O(d²); the rest of the upkeep is spread over later updates.
#pragma once

#include <memory>
#include <optional>

#include "ulmc/posterior/expansion.hpp"
#include "ulmc/posterior/survey.hpp"

namespace ulmc {

// What the arms of a policy share.
struct RegressionModel {
  std::shared_ptr<const Likelihood> likelihood;
  Prior prior;
  Index max_history;  // 0 for a Gaussian likelihood whose sampler needs no rows
  bool surveyed;      // whether a chain needs to know the roughness
  double spread;      // the widest that a draw's sd is, against the posterior's
};

class Regression {
 public:
  Regression(const RegressionModel& model, double noise)
      : rows_(model.prior.mean.size() + 2),
        sites_(2),
        total_(dimension()),
        gaussian_(dimension()),
        anchor_(model.prior.mean),
        noise_(noise) {
    gaussian_.factor(model.prior, total_, noise_);
  }

  Index dimension() const { return rows_.width() - 2; }
  const Gaussian& gaussian() const { return gaussian_; }
  double count() const { return count_; }
  Index version() const { return version_; }
  Index epoch() const { return epoch_; }

  // For a Gaussian likelihood: Σ w (y - z·m)².
  double residual_squares() const {
    return std::max(0.0, reward_squares_ + 2 * total_.value(gaussian_.centre()));
  }

  // Adds a row, or throws and changes nothing. `maintain` should follow.
  void observe(const RegressionModel& model, const Vector& z, double reward, double weight,
               Workspace& work) {
    const Likelihood& likelihood = *model.likelihood;
    Vector& u = work.theta;
    gaussian_.whiten(z, u);
    const double eta = dot(z, gaussian_.centre()), variance = dot(u, u);
    const Site site = expand(likelihood, eta, variance, reward, weight);
    const double slope = weight / noise_ * site.slope(eta);
    const double curvature = weight / noise_ * site.curvature;
    const double shrink = 1 + curvature * variance, pull = slope * variance / shrink;
    if (!(shrink < 1e300 && std::abs(pull) < 1e300)) {
      fail("this row overflows the posterior: rescale the features, rewards, weights or prior");
    }
    if (importance_) {
      const double sd = model.spread * std::sqrt(variance / shrink), reach = RowForce::reach(sd);
      importance_->append(RowForce::of(eta - pull, sd, weight, site,
                                       likelihood.slope_at(eta - pull - reach, reward),
                                       likelihood.slope_at(eta - pull + reach, reward)));
    }
    gaussian_.absorb(u, slope, curvature, work.a, work.b);
    total_.add(z.data(), weight, site);
    if (model.max_history > 0) append_site(sites_, site);
    record(model, z, reward, weight, 1);
    const double change = std::min(1e6, std::log(shrink) + slope * pull);
    drift_ += change;
    unsettled_ += change;
  }

  // Begins a new epoch if the posterior's shape may have changed by about `tolerance` sds.
  void settle_if_moved(double tolerance) {
    const double change = unsettled_ * std::min(1.0, roughness_.stiffness);
    if (settled_ ? change > square(tolerance) * dimension() : rows_.size() > 0) settle();
  }

  // Adds a row of a large batch, `age` being the share of it that is not yet forgotten.
  // The posterior is unusable until `rebuild`.
  void append(const RegressionModel& model, const Vector& z, double reward, double weight,
              double age) {
    if (model.max_history == 0) total_.add(z.data(), weight, {-reward, 1});
    record(model, z, reward, weight, age);
  }

  // Finds the mode, however long that takes. Only the `final` fit is precise, and folds rows.
  void rebuild(const RegressionModel& model, Workspace& work, bool final) {
    survey_.reset();
    importance_.reset();
    double budget = std::numeric_limits<double>::infinity();
    if (rows_.size() == 0) {
      refactor(model);
    } else {
      start_refresh(model, final ? model.max_history : kAllRows, final ? 1e-6 : 1);
      adopt_refresh(model, *refresh_->advance(evidence(model), work.batch, budget));
    }
    if (final) maintain(model, work, budget);
  }

  // Drops all data. The counters go on, so that nothing cached is mistaken for current.
  void reset(const RegressionModel& model, double noise) {
    const Index version = version_, epoch = epoch_;
    *this = Regression(model, noise);
    version_ = version + 1;
    epoch_ = epoch + 1;
  }

  // The prior or the noise variance has changed. `maintain` should follow.
  void invalidate(double noise) {
    noise_ = noise;
    stale_ = true;
  }

  // Multiplies every weight. Rows that are `lifetime` decays old get folded.
  void decay(double factor, Index lifetime) {
    if (count_ == 0) return;
    if (count_ < 1e-30) factor = 0;  // before the sums turn subnormal
    for (Index row = rows_.begin(); row < rows_.end(); ++row) rows_[row][dimension() + 1] *= factor;
    total_.scale(factor);
    if (folded_) folded_->scale(factor);
    if (refresh_) refresh_->decay(factor);
    for (double* sum : {&count_, &reward_squares_, &feature_squares_}) *sum *= factor;
    drift_ += dimension() * (1 - factor);
    ends_.push_back(rows_.end());
    if (std::ssize(ends_) > lifetime) {
      expired_ = ends_.front();
      ends_.erase(ends_.begin());
    }
    stale_ = true;
  }

  // Whether the sites have gone stale: the data have grown, or the Gaussian part has moved.
  bool is_due(double growth = 0.4) const {
    return added_ > growth * (count_ - added_) || drift_ > 2.5 * growth * (dimension() + 1);
  }

  bool needs_upkeep(const RegressionModel& model) const {
    return stale_ || refresh_ || survey_ || is_due() || has_surplus(model.max_history);
  }

  // Brings the Gaussian part up to date, and spends `budget` on refreshing the sites.
  void maintain(const RegressionModel& model, Workspace& work, double& budget) {
    if (rows_.size() == 0) {
      if (stale_ || is_due()) refactor(model);
      added_ = drift_ = 0;
      return;
    }
    const auto start_if = [&](bool due) {
      if (due && !refresh_ && !survey_) start_refresh(model, model.max_history, 0.3);
    };
    // A refresh that is nearly due anyway saves the factorisation that a new prior needs.
    start_if((stale_ ? is_due(0.15) : is_due()) || has_surplus(model.max_history));
    if (stale_ && !refresh_) {
      refactor(model);
      start_if(is_due());
    }
    if (refresh_) {
      if (auto gaussian = refresh_->advance(evidence(model), work.batch, budget)) {
        adopt_refresh(model, std::move(*gaussian));
      }
    }
    if (stale_) refactor(model);
    if (survey_ &&
        survey_->advance(evidence(model), sites_, gaussian_, model.spread, work.batch, budget)) {
      adopt_survey();
    }
  }

  void serialize(const Archive& archive) {
    archive("rows", rows_);
    archive("sites", sites_);
    archive("total", total_);
    archive.optional("folded", folded_, dimension());
    archive("gaussian", gaussian_);
    archive.optional("settled", settled_, dimension());
    archive("settled_end", settled_end_);
    archive("unsettled", unsettled_);
    archive("anchor", anchor_);
    archive("roughness", roughness_);
    archive.optional("importance", importance_, 0);
    archive.optional("refresh", refresh_, dimension());
    archive.optional("survey", survey_, 0);
    archive("ends", ends_);
    archive("expired", expired_);
    archive("noise", noise_);
    archive("count", count_);
    archive("reward_squares", reward_squares_);
    archive("feature_squares", feature_squares_);
    archive("added", added_);
    archive("drift", drift_);
    archive("stale", stale_);
    archive("version", version_);
    archive("epoch", epoch_);
    archive.require(
        sites_.begin() == rows_.begin() && sites_.end() == rows_.end() &&
            (!settled_ || (rows_.begin() <= settled_end_ && settled_end_ <= rows_.end())) &&
            (!importance_ || importance_->covers(rows_.begin(), rows_.end())) &&
            (!refresh_ || refresh_->fits(rows_)) && (!survey_ || survey_->fits(rows_)),
        "rows");
  }

 private:
  friend class RegressionTarget;

  Evidence evidence(const RegressionModel& model) const {
    return {*model.likelihood, model.prior, rows_, folded_, noise_};
  }

  void record(const RegressionModel& model, const Vector& z, double reward, double weight,
              double age) {
    if (model.max_history > 0) {
      double* tail = std::copy_n(z.data(), z.size(), rows_.append());
      tail[0] = reward;
      tail[1] = weight;
    }
    count_ += age;
    added_ += age;
    reward_squares_ += weight * square(reward);
    feature_squares_ += weight * dot(z, z);
    ++version_;
  }

  bool has_surplus(Index max_history) const {
    return rows_.size() > max_history || 4 * (expired_ - rows_.begin()) > rows_.size();
  }

  void start_refresh(const RegressionModel& model, Index max_history, double tolerance) {
    // Folding a quarter more than is needed leaves room until the next refresh.
    const Index kept = rows_.size() > max_history ? max_history - max_history / 4 : rows_.size();
    const Index fold_until = std::clamp(expired_, rows_.end() - kept, rows_.end());
    refresh_.emplace(dimension());
    refresh_->start(evidence(model), gaussian_.centre(), anchor_, fold_until, tolerance);
  }

  void adopt_refresh(const RegressionModel& model, Gaussian gaussian) {
    gaussian_ = std::move(gaussian);
    total_ = std::move(refresh_->total);
    if (refresh_->folded) folded_ = std::move(refresh_->folded);
    sites_ = std::move(refresh_->sites);
    anchor_ = refresh_->point;
    refresh_.reset();
    rows_.drop_before(sites_.begin());
    added_ = drift_ = 0;
    stale_ = false;
    if (model.surveyed) survey_.emplace(rows_.begin());
    settle();
  }

  void adopt_survey() {
    roughness_ = survey_->roughness(rows_.size(), dimension());
    importance_.reset();
    if (survey_->needs_importance(rows_.size(), dimension())) {
      importance_ = std::move(survey_->importance);
    }
    survey_.reset();
    settle();
  }

  void refactor(const RegressionModel& model) {
    Vector shift = gaussian_.centre(), pull(dimension());
    gaussian_.factor(model.prior, total_, noise_);
    stale_ = false;
    if (rows_.size() > 0) {
      // The Gaussian part's gradient at the old centre measures the shift in sds.
      model.prior.gradient(shift, pull);
      total_.add_gradient(shift, 1 / noise_, pull);
      shift -= gaussian_.centre();
      drift_ += std::min(1e6, std::abs(dot(pull, shift)));
    }
    settle();
  }

  void settle() {
    settled_.reset();
    if (rows_.size() > 0) settled_ = gaussian_;
    settled_end_ = rows_.end();
    unsettled_ = 0;
    ++epoch_;
    ++version_;
  }

  Table rows_, sites_;
  Quadratic total_;                  // all the sites, those of folded rows too
  std::optional<Quadratic> folded_;  // the sites of the rows no longer stored
  Gaussian gaussian_;

  // The posterior when this epoch began. Within an epoch, rows are only appended.
  std::optional<Gaussian> settled_;
  Index settled_end_ = 0;
  double unsettled_ = 0;  // squared sds of change since

  Vector anchor_;  // where the last refresh expanded the rows
  Roughness roughness_;
  std::optional<Importance> importance_;
  std::optional<Refresh> refresh_;
  std::optional<Survey> survey_;

  std::vector<double> ends_;  // rows_.end() at each recent decay
  Index expired_ = 0;

  double noise_, count_ = 0, reward_squares_ = 0, feature_squares_ = 0;
  double added_ = 0, drift_ = 0;  // since the last refresh: rows, and squared sds of change
  bool stale_ = false;
  Index version_ = 0, epoch_ = 0;
};

}  // namespace ulmc
