// The arms of a model given by the user's gradient and mean functions. They share only the clock.
#pragma once

#include "ulmc/models/clock.hpp"
#include "ulmc/models/parametric/arm.hpp"
#include "ulmc/models/scoring/scores.hpp"

namespace ulmc {

class ParametricArms {
 public:
  explicit ParametricArms(const Settings& settings)
      : options(settings), work_(*settings.number("dimension")) {
    configure(options);
  }

  Index size() const { return std::ssize(arms_); }
  Index dimension() const { return work_.theta.size(); }
  void configure(const Options& changed) { clock_.set(options = changed); }
  void add_arms(const Settings& model, Index count) {
    arms_.resize(size() + count, ParametricArm(model, dimension(), options.features));
  }
  void remove_arm(Index arm) { arms_.erase(arms_.begin() + arm); }

  ParametricPosterior posterior(Index arm) const { return arms_[arm].posterior(arms_[arm].fit); }
  ParametricPosterior cooled(Index arm) const { return posterior(arm); }
  ParametricPosterior at_epoch_start(Index arm) const {
    return options.sampler.follows_posterior() ? arms_[arm].posterior(arms_[arm].epoch_fit)
                                               : posterior(arm);
  }
  Index epoch(Index arm) const { return at_epoch_start(arm).fit.version; }

  void score(Index arm, const Candidates& group, const Vector& theta, double* scores) const {
    group.check(options.features);
    Heartbeat::report(1e4 + 10.0 * group.size);
    arms_[arm].mean({{theta.data(), dimension()},
                     {group.question.features.data(), group.size, options.features}},
                    {scores, scores + group.size});
  }
  double observations(Index arm) const { return arms_[arm].fit.weight; }
  void to_rewards(std::span<double>) const {}
  void to_coefficients(Vector&) const {}

  // The user's function may fail at any call, so nothing is adopted until every arm is done.
  void learn(const Observations& batch) {
    batch.check_each([&](const Observation& row) { check_dense("reward", row.reward, 1); });
    Clock clock = clock_;
    double now = now_;
    std::vector<std::pair<Index, ParametricFit>> fits;

    try {
      for (Index i = 0; i < batch.size(); ++i) {
        const Observation row = batch[i];
        // The features are followed by the time in half-lives, the reward and the weight.
        double* tail =
            std::copy(row.context.begin(), row.context.end(), arms_[row.arm].rows.append());
        const auto [ticks, retained] = clock.advance(row.time);
        now -= std::log2(clock.decay_factor(ticks));
        tail[0] = now + std::log2(retained);
        tail[1] = row.reward[0];
        tail[2] = row.weight;
      }
      for (Index arm = 0; arm < size(); ++arm) {
        if (now == now_ && arms_[arm].rows.end() == arms_[arm].fit.end) continue;
        fits.emplace_back(arm, updated(arm, now, batch));
      }
    } catch (...) {
      for (ParametricArm& each : arms_) each.rows.drop_from(each.fit.end);
      throw;
    }
    for (auto& [position, fit] : fits) arms_[position].adopt(std::move(fit));
    clock_ = clock;
    now_ = now;
  }

  void serialize(const Snapshot& snapshot) {
    snapshot("clock", clock_);
    snapshot("now", now_);
    for (Index arm = 0; arm < size(); ++arm) arms_[arm].serialize(snapshot.at("arms").at(arm));
  }

  Options options;

 private:
  // Returns the arm's new fit. If a row of this batch has an undefined gradient, the error gets
  // that row's position in the batch.
  ParametricFit updated(Index arm, double now, const Observations& batch) {
    try {
      return arms_[arm].updated(now, options.max_history, work_);
    } catch (UndefinedGradient& error) {
      for (Index i = 0, number = arms_[arm].fit.end; i < batch.size() && batch.numbered; ++i) {
        if (batch[i].arm == arm && number++ == error.number) error.row = batch.place(i);
      }
      throw;
    }
  }

  Clock clock_;
  double now_ = 0;  // in half-lives
  std::vector<ParametricArm> arms_;
  Workspace work_;
};

}  // namespace ulmc
