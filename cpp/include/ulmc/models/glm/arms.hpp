// The arms of a generalised linear model on dense features, and the two ways in which rows reach
// them: one by one, at O(d²) each, or as a large batch that is fitted at once.
//
// A row with an outlying feature counts for less: exp(1 - excess²) (support/scaler.hpp). A typo
// then has no leverage, even under a log link, and a straight line stays straight. No reward is
// ever changed.
#pragma once

#include "ulmc/models/clock.hpp"
#include "ulmc/models/glm/candidate_scores.hpp"
#include "ulmc/models/glm/families/by_name.hpp"
#include "ulmc/models/glm/first_rows.hpp"
#include "ulmc/models/glm/priors.hpp"
#include "ulmc/models/glm/upkeep.hpp"

namespace ulmc {

class GlmArms {
 public:
  explicit GlmArms(const Settings& settings)
      : options(settings),
        likelihood_(family_of(settings)),
        is_policy_(settings.number("is_policy").value_or(true)),
        priors_({{options.features, *settings.number("intercept") != 0},
                 likelihood_,
                 options.network_features},
                options),
        first_rows_(options.features),
        upkeep_(dimension()),
        z_(dimension()) {
    configure(options);
  }

  Index size() const { return std::ssize(arms_); }
  Index dimension() const { return frame().dimension(); }
  const GlmArm& operator[](Index arm) const { return arms_[arm]; }
  const Likelihood& likelihood() const { return *likelihood_; }
  const Frame& frame() const { return priors_.frame; }
  const Clock& clock() const { return clock_; }
  bool is_policy() const { return is_policy_; }
  bool is_young() const { return first_rows_.has_value(); }

  std::optional<Gaussian> shared_posterior() const {
    return priors_.hierarchy.shared_posterior(arms_, frame());
  }

  void configure(const Options& changed) {
    options = changed;
    clock_.set(options);
    upkeep_.configure(options, likelihood_->is_gaussian(), arms_);
  }

  void add_arms(const Settings& model, Index count) {
    const GivenPrior given(model);
    const Evidence blank(likelihood_, plain_prior(given, frame()), 1);
    GlmArm arm{ArmFit(blank), given, is_policy_ && given.is_empty()};
    priors_.reset(arm);
    arms_.insert(arms_.end(), count, arm);
  }

  void remove_arm(Index arm) {
    arms_.erase(arms_.begin() + arm);
    if (first_rows_) first_rows_->remove_arm(arm);
  }

  GlmPosterior posterior(Index arm) const { return arms_[arm].fit.current(); }
  GlmPosterior cooled(Index arm) const {
    GlmPosterior target = posterior(arm);
    target.is_centred = options.sampler.is_usual();
    return target;
  }
  GlmPosterior at_epoch_start(Index arm) const {
    return options.sampler.moves_along() ? arms_[arm].fit.at_epoch_start() : posterior(arm);
  }
  Index epoch(Index arm) const {
    return options.sampler.moves_along() ? arms_[arm].fit.epoch() : arms_[arm].fit.version();
  }

  // A feature that has never varied has no scale yet, so its units must not decide among arms.
  void encode(Index arm, Values context, Vector& z) const {
    frame().coordinates.encode(context, z);
    if (!arms_[arm].in_hierarchy || options.shared) return;
    frame().scaler.drop_constant(z, frame().coordinates.first_slope());
  }
  bool encodes_alike(Index a, Index b) const {
    return arms_[a].in_hierarchy == arms_[b].in_hierarchy;
  }

  void score(Index arm, const Candidates& group, const Vector& theta, double* scores) const {
    if (group.shared) return score_candidates(group, frame().coordinates, theta, scores);
    encode(arm, group.features(0), z_);
    *scores = dot(z_, theta);
  }

  void score_many(const Candidates& group, const Matrix& thetas, Matrix& scores) const {
    score_candidates(group, frame().coordinates, thetas, scores);
  }

  double observations(Index arm) const {
    return arms_[arm].fit.data().total_weight + arms_[arm].fit.data().withheld;
  }
  void to_rewards(std::span<double> scores) const {
    Output eta(scores.data(), scores.size());
    likelihood_->mean_rewards(eta += frame().coordinates.reward_origin());
  }
  void to_coefficients(Vector& theta) const { frame().coordinates.to_coefficients(theta); }

  void check_rewards(const Observations& batch) const {
    batch.check_each([&](const Observation& row) {
      check_dense("reward", row.reward, 1);
      likelihood_->check_reward(row.reward[0]);
    });
    likelihood_->try_rewards(batch.rewards);
  }

  // Refuses a batch that `learn_row` would refuse halfway through.
  void check_sizes(const Observations& batch) {
    batch.check_each([&](const Observation& row) {
      const ArmFit& fit = arms_[row.arm].fit;
      frame().coordinates.encode(row.context, z_);
      if (!fit.can_take(z_, row.reward[0], row.weight, upkeep_.work)) ArmFit::overflow();
    });
  }

  // The row at the weight that its features allow.
  Observation downweighted(const Observation& row) const {
    const double excess = is_young() ? 1 : feature_excess(row, frame());
    return excess > 1 ? row.downweighted(std::exp(1 - std::min(square(excess), 400.0))) : row;
  }

  // Whether refitting every arm is cheap beside the batch itself.
  bool is_large(const Observations& batch) const {
    const double held =
        std::min<double>(frame().scaler.seen(), 10 * clock_.updates_per_half_life());
    return !is_policy_ || batch.size() >= 20'000 || (batch.size() > 1 && 4 * batch.size() >= held);
  }

  // Takes a large batch, whose rows have their arm's offset. If it throws, nothing has changed.
  void learn_at_once(const Observations& batch, Values offsets) {
    GlmArms next = *this;
    const Clock::Steps steps = next.clock_.advance(batch);
    next.decay(steps.ticks);
    next.fit(batch.size(), [&](Index i) {
      Observation row = batch[i].aged(steps.ages[i]);
      row.offset = offsets[row.arm];
      return row;
    });
    *this = std::move(next);
  }

  // Takes a row that is already downweighted. A row of no weight only moves the clock.
  void learn_row(Observation row) {
    // The clock moves only once the row cannot be refused.
    row = row.aged(Clock(clock_).advance(row.time).age);
    const auto move_clock = [&] { decay(clock_.advance(row.time).ticks); };
    if (is_negligible(row)) {
      move_clock();
    } else if (frame().scaler.seen() == 0) {
      GlmArms next = *this;
      next.start_from({&row, 1});
      next.add(row, [&] { next.clock_.advance(row.time); });
      *this = std::move(next);
    } else {
      add(row, move_clock);
    }
    upkeep_.maintain(arms_, row.arm);
    // An error in cached draws reaches a probability only as often as draws are used.
    if (options.explore || !options.sampler.is_usual()) {
      arms_[row.arm].fit.start_epoch_if_moved(0.2 / options.explore.value_or(1));
    }
  }

  // What has happened since the last call, for the other parts of a model.
  struct Events {
    double half_lives = 0;
    bool restarted = false;  // the first rows were learned again, without their offsets
    double outlying_reward = 0, excess = 0;  // the reward furthest beyond the rewards' reach
  };
  Events take_events() { return std::exchange(events_, {}); }

  void serialize(const Snapshot& snapshot) {
    snapshot("clock", clock_);
    const Snapshot pooled = snapshot.at("pooled");
    priors_.serialize(pooled);
    pooled.optional("first_rows", first_rows_, options.features);
    pooled.require(!first_rows_ || first_rows_->fits(size()), "first_rows");
    pooled("pending", upkeep_.pending);
    for (Index arm = 0; arm < size(); ++arm) {
      arms_[arm].fit.serialize(snapshot.at("arms").at(arm));
      snapshot.at("arms").at(arm)("unusual", arms_[arm].unusual);
      snapshot.at("arms").at(arm)("dispersion", arms_[arm].dispersion);
    }
  }

  Options options;

 private:
  static bool is_negligible(const Observation& row) { return row.weight == 0 || row.age < 1e-12; }

  double memory() const { return 2 * clock_.updates_per_half_life(); }

  FitRow encoded(const Observation& row) {
    frame().coordinates.encode(row.context, z_);
    return {row.reward[0] - frame().coordinates.reward_origin(), row.weight, row.age, row.offset};
  }

  Frame frame_around(std::span<const Observation> rows) const {
    Coordinates coordinates(options.features, frame().coordinates.has_intercept());
    if (options.sampler.precondition) coordinates.centre_on(rows, likelihood_->is_gaussian());
    return {coordinates, likelihood_, options.network_features};
  }

  // Drops all data, and moves the origin to these rows.
  void start_from(std::span<const Observation> rows) {
    priors_ = Priors(frame_around(rows), options);
    for (GlmArm& arm : arms_) priors_.reset(arm);
  }

  // Outside the hierarchy a row counts in full for as long as double precision can hold the rest.
  double feature_excess(const Observation& row, const Frame& measured) const {
    if (!is_policy_) return 1;
    const double slack = arms_[row.arm].in_hierarchy ? 1 : 1e5;
    return measured.scaler.largest_excess(measured.columns_of(row), measured.given_end()) / slack;
  }

  void note_reward(double reward, const Frame& measured) {
    const double excess = measured.reward_excess(reward);
    if (excess <= events_.excess) return;
    events_.outlying_reward = reward;
    events_.excess = excess;
  }

  // Notes an outlying reward, and widens the reach of every column that the row exceeds.
  void note_outliers(const Vector& columns, double reward) {
    if (is_young()) return;
    note_reward(reward, frame());
    priors_.frame.scaler.widen(columns);
  }

  void add(const Observation& row, auto on_accept) {
    ArmFit& fit = arms_[row.arm].fit;
    const double residual = fit.observe(upkeep_.rules, z_, encoded(row), upkeep_.work, on_accept);
    if (row.trust < 1) fit.withhold(row.weight / row.trust - row.weight);
    const Vector& columns = frame().columns_of(row);
    note_outliers(columns, row.reward[0]);
    const bool scale_is_off = priors_.frame.observe(columns, row.weight, memory());
    // One residual may outweigh all the arm's others.
    const bool noise_is_off = residual > arms_[row.arm].dispersion * (fit.data().count / 2 + 10);
    if (first_rows_) {
      first_rows_->add(row);
      if (first_rows_->is_complete() && judge_first_rows()) return;
    }
    if (scale_is_off || noise_is_off) {
      adapt(false);
    } else if (priors_.is_due()) {
      adapt(true);
    }
  }

  // Measures the frame again. The hierarchy can learn only from fits whose scales were about right.
  void adapt(bool learn_hierarchy) {
    priors_.frame.scaler.measure();
    priors_.frame.measure_rewards();
    if (learn_hierarchy) {
      priors_.hierarchy.learn(arms_, frame());
      priors_.schedule(clock_.updates_per_half_life());
    }
    priors_.hand_out(arms_);
    upkeep_.pending = true;
  }

  // If the first rows hold an outlying feature, learns them again as a batch and returns true.
  bool judge_first_rows() {
    const FirstRows first = *std::exchange(first_rows_, std::nullopt);
    const std::vector<Observation> rows = first.rows();
    Frame judge = frame_around(rows);
    for (const Observation& row : rows) judge.observe(judge.columns_of(row), row.weight, INFINITY);
    judge.scaler.measure();
    for (const Observation& row : rows) note_reward(row.reward[0], judge);
    const auto is_outlier = [&](const Observation& row) { return feature_excess(row, judge) > 1; };
    if (std::ranges::none_of(rows, is_outlier)) return false;
    GlmArms next = *this;
    next.first_rows_ = first;
    next.fit(0, [&](Index) { return rows[0]; });
    *this = std::move(next);
    return true;
  }

  // Learns `count` rows at once. A young model starts again, from its first rows and these.
  void fit(Index count, const std::function<Observation(Index)>& new_row) {
    const FirstRows first = first_rows_.value_or(FirstRows(options.features));
    std::vector<Observation> rows = first.rows();
    events_.restarted |= !rows.empty();
    for (Index i = 0; i < count; ++i) {
      if (const Observation row = new_row(i); !is_negligible(row)) rows.push_back(row);
    }
    if (first_rows_) {
      const auto earliest = std::span(rows).first(std::min(std::ssize(rows), FirstRows::kRows));
      start_from(earliest);
      first_rows_.emplace(options.features);
      for (const Observation& row : earliest) first_rows_->add(row);
      if (first_rows_->is_complete()) first_rows_.reset();
    }
    measure(rows);
    for (const Observation& given : rows) {
      Heartbeat::report(row_work(dimension()));
      const Observation row = downweighted(given);
      arms_[row.arm].fit.append(upkeep_.rules, z_, encoded(row));
      arms_[row.arm].fit.withhold(given.weight - row.weight);
    }
    fit_priors();
  }

  // Measures the frame on its sample together with as many of the rows as is cheap.
  void measure(std::span<const Observation> rows) {
    Table table = frame().scaler.sample();
    const Index most = std::min<Index>(20'000, 2'000'000 / table.width());
    for (const Observation& row : rows.first(std::min(std::ssize(rows), most))) {
      std::ranges::copy(frame().columns_of(row), table.append());
    }
    for (const Observation& row : rows) {
      priors_.frame.observe(frame().columns_of(row), row.weight, memory());
    }
    priors_.frame.scaler.measure(table);
    priors_.frame.measure_rewards();
    for (const Observation& row : rows) note_outliers(frame().columns_of(row), row.reward[0]);
  }

  // The priors and the fits depend on each other, so they take turns. Expanding the rows again is
  // dear and needed seldom. Rows are folded only under the final prior.
  void fit_priors() {
    priors_.hand_out_blind(arms_);
    const bool learns = std::ranges::any_of(
        arms_, [](const GlmArm& arm) { return arm.in_hierarchy || arm.learns_noise(); });
    for (int round = 0; learns && round < 12; ++round) {
      for (GlmArm& arm : arms_) {
        round % 3 == 0 ? arm.fit.rebuild(upkeep_.rules, upkeep_.work, false) : arm.fit.refactor();
      }
      priors_.hierarchy.learn(arms_, frame());
      priors_.hand_out(arms_);
    }
    for (GlmArm& arm : arms_) arm.fit.rebuild(upkeep_.rules, upkeep_.work, true);
    priors_.schedule(clock_.updates_per_half_life());
    upkeep_.pending = false;
  }

  void decay(double ticks) {
    if (ticks == 0) return;
    const double factor = clock_.share(ticks);
    events_.half_lives -= std::log2(factor);
    if (first_rows_) first_rows_->decay(factor);
    priors_.frame.decay(factor);
    for (GlmArm& arm : arms_) arm.fit.decay(factor, ticks, clock_.lifetime());
    // After a gap few rows are left, and few new ones outweigh them.
    priors_.hasten(clock_.updates_per_half_life());
    upkeep_.pending = true;
  }

  std::shared_ptr<const Likelihood> likelihood_;
  bool is_policy_;  // otherwise it serves `sample`, which takes the rows and the family as they are
  Clock clock_;
  Priors priors_;
  std::optional<FirstRows> first_rows_;
  std::vector<GlmArm> arms_;
  Upkeep upkeep_;
  Events events_;
  mutable Vector z_;
};

}  // namespace ulmc
