// The arms of a generalised linear model: what they share, and whose turn it is for upkeep.
#pragma once

#include "ulmc/models/clock.hpp"
#include "ulmc/models/glm/candidate_scores.hpp"
#include "ulmc/models/glm/families.hpp"
#include "ulmc/models/glm/first_rows.hpp"
#include "ulmc/models/glm/pooled_noise.hpp"
#include "ulmc/models/glm/wild_values.hpp"

namespace ulmc {

class GlmArms {
 public:
  explicit GlmArms(const Settings& settings)
      : options(settings),
        likelihood_(family_of(settings)),
        guarded_(settings.number("refuse_outliers").value_or(true)),
        coordinates_(options.features, *settings.number("intercept")),
        scales_(dimension()),
        feature_guard_(options.features),
        wild_(options.features),
        z_(dimension()),
        work_(dimension()) {
    if (guarded_) first_rows_.emplace(options.features);
    configure(options);
  }

  Index size() const { return std::ssize(arms_); }
  Index dimension() const { return coordinates_.dimension(); }

  void configure(const Options& changed) {
    clock_.set(options = changed);
    const bool gaussian = likelihood_->is_gaussian();
    const double hottest = options.smoothing ? 1 : std::ranges::max(options.temperatures);
    const UpkeepRules before =
        std::exchange(rules_, {gaussian && !options.sampler.plain ? 0 : options.max_history,
                               !gaussian && options.sampler.scheme != Scheme::kGaussian,
                               std::sqrt(std::max(hottest, 1.0))});
    // Hotter chains reach further, into places that may need a shorter step.
    if (rules_.spread <= before.spread) return;
    for (GlmArm& arm : arms_) arm.probe_again(rules_);
    maintain_all(kBudget);
  }

  void add_arms(const Settings& model, Index count) {
    const GivenPrior given(model);
    located_ += count * !given.learns_location();
    follow_freedom();
    const AdaptivePrior pooled = adaptive_prior(given.learns_intercept);
    arms_.insert(
        arms_.end(), count,
        GlmArm{Regression({likelihood_, pooled.prior(given, true), noise_.fresh(given)}), given});
  }

  void remove_arm(Index arm) {
    located_ -= !arms_[arm].given.learns_location();
    arms_.erase(arms_.begin() + arm);
    follow_freedom();
    if (first_rows_) first_rows_->remove_arm(arm);
  }

  GlmPosterior posterior(Index arm) const { return arms_[arm].current(); }
  GlmPosterior settled(Index arm) const {
    return options.sampler.moves_along() ? arms_[arm].settled() : posterior(arm);
  }
  Index epoch(Index arm) const {
    return options.sampler.moves_along() ? arms_[arm].epoch() : arms_[arm].version();
  }

  // A feature that has never varied has no scale yet, so its units must not decide anything.
  void encode(Values context, Vector& z) const {
    coordinates_.encode(context, z);
    if (located_ == 0) scales_.drop_unscaled(z);
  }

  void score(Index, const Candidates& group, const Vector& theta, double* scores) const {
    if (group.shared) return score_candidates(group, coordinates_, theta, scores);
    encode(group.features(0), z_);
    *scores = dot(z_, theta);
  }

  void score_draws(const Candidates& group, const Matrix& thetas, Matrix& scores) const {
    score_candidates(group, coordinates_, thetas, scores);
  }

  double observations(Index arm) const {
    return arms_[arm].data().total_weight + arms_[arm].data().withheld;
  }
  double idleness() const { return is_free() ? pooling_.idleness : 0; }
  void to_rewards(std::span<double> scores) const {
    Output eta(scores.data(), scores.size());
    likelihood_->mean_rewards(eta += coordinates_.reward_origin());
  }
  void to_coefficients(Vector& theta) const { coordinates_.to_coefficients(theta); }

  void learn(const Observations& batch, double explore) {
    check(batch);
    // Refitting every arm has to be cheap beside the batch itself.
    const double held = std::min<double>(scales_.seen(), 10 * clock_.updates_per_half_life());
    if (!guarded_ || batch.size() >= 20'000 ||
        (batch.size() >= FirstRows::kRows && 4 * batch.size() >= held)) {
      GlmArms copy = *this;  // which leaves the policy whole if the call is cancelled
      copy.refit(batch);
      *this = std::move(copy);
      return;
    }
    Heartbeat::commit();
    for (Index i = 0; i < batch.size(); ++i) {
      // The clock moves only once the row cannot be refused.
      const Observation row = tamed(batch[i]);
      const double age = Clock(clock_).advance(row.time).age;
      learn_checked(row.aged(age), explore, [&] { advance(row.time); });
    }
  }

  void keep(const Snapshot& snapshot) {
    snapshot("clock", clock_);
    const Snapshot pooled = snapshot.at("pooled");
    coordinates_.keep(pooled);
    pooled("scales", scales_);
    pooled("unit", noise_.unit), pooled("noise", noise_.variance);
    pooling_.keep(pooled.at("spreads"), dimension()), pooled("wild", wild_);
    pooled("features", feature_guard_), pooled("rewards", reward_guard_);
    pooled.optional("first_rows", first_rows_, options.features);
    pooled.require(!first_rows_ || first_rows_->fits(size()), "first_rows");
    pooled("next_adaptation", next_adaptation_), pooled("pending", pending_);
    for (Index arm = 0; arm < size(); ++arm) arms_[arm].keep(snapshot.at("arms").at(arm));
  }

  Options options;

 protected:
  bool is_guarded() const { return guarded_; }
  bool learns_noise(Index arm) const { return arms_[arm].given.learns_noise; }
  double reward_origin() const { return coordinates_.reward_origin(); }
  double unit() const { return likelihood_->is_gaussian() ? noise_.unit : 1; }  // of η
  double level() const {
    return reward_origin() + likelihood_->level(scales_.rewards(scales_.rewards(0).mean));
  }
  const Clock& clock() const { return clock_; }
  double take_forgotten() { return std::exchange(forgotten_, 0); }

  void check(const Observations& batch) const {
    batch.check_each([&](const Observation& row) {
      check_values("reward", row.reward, 1);
      likelihood_->check_reward(row.reward[0]);
    });
    likelihood_->try_rewards(batch.rewards);
    if (guarded_) feature_guard_.check(batch.contexts.data(), batch.size(), true);
    if (guarded_ && has_unbounded_rewards())
      reward_guard_.check(batch.rewards.data(), batch.size(), false);
  }

  // Moves the clock for a new row, and returns that row's age.
  double advance(double time) {
    const auto [ticks, age] = clock_.advance(time);
    if (ticks > 0) decay(ticks);
    return age;
  }

  // The result is valid until the next call.
  Observation tamed(const Observation& row) {
    if (!is_free() || first_rows_) return row;
    startled_ |= wild_.observe(row) && caps_rewards();
    return retamed(row);
  }
  Observation retamed(const Observation& row) {
    return is_free() ? wild_.tamed(row, caps_rewards()) : row;
  }

  // Returns false if this row showed that earlier ones were outliers.
  bool learn_checked(const Observation& row, double explore, auto on_accept) {
    observe(row, on_accept);
    if (first_rows_) first_rows_->add(row);
    const bool restarted = first_rows_ && first_rows_->is_complete() && judge_first_rows();
    maintain(arms_[row.arm]);
    // An error in cached draws reaches a probability only as often as draws are used.
    arms_[row.arm].settle_if_moved(0.2 / explore);
    return !restarted;
  }

 private:
  // Multiply-adds of upkeep in one update. Less lets sites go stale; more makes a call pause.
  static constexpr double kBudget = 2e7;
  static constexpr double kVisit = 5e4;  // what any upkeep of an arm costs, which adds up over many
  static constexpr double kForgotten = 1e-12;  // a row of a lower age is not worth storing

  // Whether a policy's priors are all left to it. Only then does it depart from the plain family.
  bool is_free() const { return guarded_ && located_ == 0; }

  // The user's own likelihood, or noise, may be meant for wild rewards.
  bool caps_rewards() const {
    return likelihood_->is_overdispersed() || (size() > 0 && arms_[0].given.learns_noise);
  }

  bool has_unbounded_rewards() const {
    return likelihood_->is_gaussian() || likelihood_->curvature_bound() == 0;
  }

  // Takes a large batch at once. If this throws, the arms must be discarded.
  void refit(const Observations& batch) {
    const Clock::Steps steps = clock_.advance(batch);
    const auto aged = [&](Index i) { return batch[i].aged(steps.ages[i]); };
    if (steps.ticks > 0) decay(steps.ticks);
    Index learned = 0, judged = 0;
    if (first_rows_) {
      while (!first_rows_->is_complete()) first_rows_->add(aged(learned++));
      judged = learned;
      if (!judge_first_rows()) learned = 0;
    }
    for (Index i = judged; i < batch.size() && is_free(); ++i) wild_.observe(batch[i]);
    for (Index i = learned; i < batch.size(); ++i) {
      Heartbeat::report(row_work(dimension()));
      const Observation row = retamed(aged(i));
      admit(row, [&](Regression& arm, double reward) {
        if (row.age > kForgotten) arm.append(rules_, z_, reward, row.weight, row.age);
      });
    }
    // The prior and the fit depend on each other. Rows are folded only under the final prior.
    measure([&](GlmArm& arm, Prior prior) {
      arm.replace_prior(std::move(prior), noise_.fresh(arm.given));
    });
    for (int round = any(&GivenPrior::learns_noise) || is_free() ? 4 : 0; round >= 0; --round) {
      for (GlmArm& arm : arms_) arm.rebuild(rules_, work_, round == 0);
      if (round > 0) adapt();
    }
    next_adaptation_ = adaptation_due();
    pending_ = false;
  }

  // Adds one row to its arm, and adapts the priors if it is time. `maintain` should follow.
  void observe(const Observation& row, auto on_accept) {
    const bool urgent = admit(row, [&](Regression& arm, double reward) {
      if (row.age <= kForgotten) return on_accept();
      arm.observe(rules_, z_, reward, row.weight, row.age, row.offset, work_, on_accept);
    });
    const bool scheduled = scales_.seen() >= next_adaptation_;
    if (scheduled) next_adaptation_ = adaptation_due();
    if (std::exchange(startled_, false) || scheduled || urgent) adapt();
  }

  // Spends one update's budget: on the arm that was updated, then on any that wait.
  void maintain(GlmArm& arm) {
    if (noise_.learns(arm.given) && arm.is_due())
      arm.replace_prior(arm.data().prior, noise_.of(arm, wild_.reward_limit()));
    double budget = kBudget;
    if (arm.needs_upkeep(rules_)) arm.maintain(rules_, work_, budget);
    if (pending_ || budget <= 0) maintain_all(budget);
  }

  void maintain_all(double budget) {
    pending_ = true;  // stays set if the user's likelihood throws
    bool unfinished = false;
    for (GlmArm& arm : arms_) {
      if (!arm.needs_upkeep(rules_)) continue;
      budget -= kVisit;
      arm.maintain(rules_, work_, budget);
      unfinished |= arm.needs_upkeep(rules_);
    }
    pending_ = unfinished;
  }

  // Hands the encoded row to `add`, then to the pooled statistics. True if the prior cannot wait.
  bool admit(const Observation& row, auto add) {
    const bool first = scales_.seen() == 0;
    if (first) {
      const double level = likelihood_->is_gaussian() ? row.reward[0] : 0;
      if (options.sampler.precondition) coordinates_.set_origin(row.context, level);
      reset_arms();
    }
    const double reward = row.reward[0] - coordinates_.reward_origin();
    coordinates_.encode(row.context, z_);
    try {
      add(arms_[row.arm], reward);
    } catch (...) {
      if (first) forget_all();
      throw;
    }
    if (row.trust < 1) arms_[row.arm].withhold(row.weight / row.trust - row.weight);
    if (!first_rows_) widen_guards(row);
    return scales_.observe(z_, reward, row.weight, 2 * clock_.updates_per_half_life(),
                           coordinates_);
  }

  void widen_guards(const Observation& row) {
    feature_guard_.admit(row.context.data());
    reward_guard_.admit(row.reward.data());
  }

  // If the first rows held outliers, starts again from the others, and returns true.
  bool judge_first_rows() {
    const FirstRows first = *std::exchange(first_rows_, std::nullopt);
    const std::vector<Observation> ordinary = first.ordinary_rows(has_unbounded_rewards());
    for (const Observation& row : ordinary) widen_guards(row);
    if (is_free() && !ordinary.empty()) wild_.start(ordinary);
    const auto is_tame = [&](const Observation& row) {
      const Observation tame = retamed(row);
      return tame.weight == row.weight && tame.reward[0] == row.reward[0];
    };
    if (std::ssize(ordinary) == first.size() && std::ranges::all_of(ordinary, is_tame))
      return false;
    forget_all();
    for (const Observation& row : ordinary) observe(retamed(row), [] {}), maintain(arms_[row.arm]);
    return true;
  }

  void forget_all() {
    coordinates_ = Coordinates(options.features, coordinates_.has_intercept());
    scales_ = Scales(dimension());
    noise_ = {}, pooling_ = {};
    next_adaptation_ = 0;
    follow_freedom();
    reset_arms();
  }

  void reset_arms() {
    measure([&](GlmArm& arm, Prior prior) {
      arm.reset({likelihood_, std::move(prior), noise_.fresh(arm.given)});
    });
  }

  void decay(double ticks) {
    const double factor = clock_.share(ticks);
    forgotten_ -= std::log2(factor);
    if (first_rows_) first_rows_->decay(factor);
    scales_.decay(factor);
    for (GlmArm& arm : arms_) arm.decay(factor, ticks, clock_.lifetime());
    // After a gap few rows are left, and few new ones outweigh them.
    next_adaptation_ = std::min(next_adaptation_, adaptation_due());
    pending_ = true;
  }

  bool any(bool GivenPrior::* learns) const {
    return std::ranges::any_of(arms_, [&](const GlmArm& arm) { return arm.given.*learns; });
  }

  void follow_freedom() {
    noise_.cautious = is_free(), noise_.disperses = is_free() && likelihood_->is_overdispersed();
  }

  AdaptivePrior adaptive_prior(bool needs_level) const {
    static const Pooling none;
    return {scales_,
            coordinates_,
            *likelihood_,
            needs_level,
            is_free() ? pooling_ : none,
            is_free() && likelihood_->is_gaussian() && coordinates_.has_intercept()
                ? PooledNoise::reward_spread(arms_)
                : 0};
  }

  // Measures the pooled rows again, and hands each arm its new prior.
  void measure(auto take) {
    const AdaptivePrior pooled = adaptive_prior(any(&GivenPrior::learns_intercept));
    noise_.unit = pooled.reward_scale();
    for (GlmArm& arm : arms_)
      take(arm, pooled.prior(arm.given, arm.data().count == 0 && scales_.seen() > 30 * size()));
  }

  void adapt() {
    const bool slopes = options.features > 0 && any(&GivenPrior::learns_slopes);
    if (!slopes && !any(&GivenPrior::learns_intercept) && !any(&GivenPrior::learns_noise)) return;
    noise_.measure(arms_);
    if (is_free()) pooling_.measure(arms_, coordinates_.first_slope(), scales_.rewards(0));
    measure([&](GlmArm& arm, Prior prior) {
      arm.replace_prior(std::move(prior), noise_.of(arm, wild_.reward_limit()));
    });
    pending_ = true;
  }

  Index adaptation_due() const {
    const double wait = std::min(0.3 * scales_.seen(), clock_.updates_per_half_life());
    return scales_.seen() + static_cast<Index>(std::clamp(wait, 1.0, 1e15));
  }

  std::shared_ptr<const Likelihood> likelihood_;
  bool guarded_;
  UpkeepRules rules_{0, false, INFINITY};
  Clock clock_;
  Coordinates coordinates_;
  Scales scales_;
  PooledNoise noise_;
  Pooling pooling_;
  OutlierGuard feature_guard_, reward_guard_{1};
  WildValues wild_;
  bool startled_ = false;  // by a reward, since the priors were last adapted
  std::optional<FirstRows> first_rows_;
  std::vector<GlmArm> arms_;
  Index located_ = 0;  // arms that were given a prior for the slopes or the intercept
  Index next_adaptation_ = 0;
  double forgotten_ = 0;  // half-lives, since `take_forgotten`
  bool pending_ = false;  // some arm other than the one updated may need upkeep
  mutable Vector z_;
  Workspace work_;
};

}  // namespace ulmc
