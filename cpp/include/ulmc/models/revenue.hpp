// Rewards that are mostly zero, and otherwise amounts:
//
//   mean reward = the chance of an order × its mean size - the arm's mean refund
//
// The chance is a logistic model of every row. The size is a regression of its own on the orders
// alone (glm/families/gamma.hpp). A score is the logarithm of their product.
#pragma once

#include "ulmc/models/regression.hpp"

namespace ulmc {

template <class Chance>
class Revenue {
 public:
  explicit Revenue(const Settings& settings)
      : chance_(of_chance(settings)), amount_(of_amount(settings)) {}

  auto& chains() { return chance_.chains(); }
  const auto& chains() const { return chance_.chains(); }

  void configure(Options options) {
    chance_.configure(options);
    options.sampler = amount_.dense().options.sampler;
    amount_.configure(options);
  }

  void add_arms(const Settings& model, Index count, Random& random) {
    chance_.add_arms(model, count, random);
    amount_.add_arms(of_amount(model), count, random);
    refunds_.resize(amount_.dense().size());
  }

  void remove_arm(Index arm) {
    chance_.remove_arm(arm);
    amount_.remove_arm(arm);
    refunds_.erase(refunds_.begin() + arm);
  }

  // The log chance is taken to be linear in η, with the slope 1 - chance.
  void describe(const Candidates& candidates, Detail detail, Scores& scores) const {
    chance_.describe(candidates, detail, scores);
    amount_.describe_as_normal(candidates, detail, amounts_);
    scores.scale_deviations([&](Index i) { return 1 / (1 + std::exp(scores[i].centre)); });
    for (const auto& [candidate, factor, value] : amounts_.loadings) {
      scores.loadings.push_back({candidate, scores.factors + factor, value});
    }
    scores.factors += amounts_.factors;
    for (Index i = 0; i < candidates.size; ++i) {
      Score& score = scores[i];
      const double eta = score.centre;
      score.centre = std::min(eta, 0.0) - std::log1p(std::exp(-std::abs(eta))) + amounts_[i].centre;
      score.own_variance += amounts_[i].own_variance;
      score.factor_variance += amounts_[i].factor_variance;
      const Refunds& refunds = refunds_[candidates.arm(i)];
      if (refunds.sum == 0) continue;
      scores.has_deductions = true;
      score.deduction = refunds.sum / refunds.rows;
      // The mean refund's error joins the score's, as a share of what is at stake.
      const double stake = std::max(std::exp(score.centre), score.deduction);
      score.own_variance += refunds.squares / square(refunds.rows * stake);
    }
  }

  void to_rewards(std::span<double> scores) const { amount_.to_rewards(scores); }

  void learn(const Observations& batch) {
    batch.check_each([](const Observation& row) { check_values("reward", row.reward, 1); });
    std::vector<double> ordered, amounts, weights;
    for (Index i = 0; i < batch.size(); ++i) {
      const bool is_order = batch.rewards[i] >= 1 / kLargest;
      ordered.push_back(is_order);
      amounts.push_back(is_order ? batch.rewards[i] : 1);
      weights.push_back(is_order ? batch.weights[i] : 0);
    }
    Observations chances = batch, orders = batch;
    chances.rewards = ordered;
    orders.rewards = amounts;
    orders.weights = weights;
    const Clock clock = amount_.dense().clock();
    chance_.learn(chances);
    Heartbeat::commit();
    count_refunds(batch, clock);
    amount_.learn(orders);
  }

  // The coefficients are those of the chance.
  std::unique_ptr<Draws> draws(Index arm, std::optional<std::uint64_t> seed) const {
    return chance_.draws(arm, seed);
  }
  std::vector<double> sparse_names() const { return chance_.sparse_names(); }

  void keep(const Snapshot& snapshot) {
    chance_.keep(snapshot);
    amount_.keep(snapshot.at("amount"));
    for (std::size_t arm = 0; arm < refunds_.size(); ++arm) {
      const Snapshot refunds = snapshot.at("refunds").at(arm);
      refunds("rows", refunds_[arm].rows);
      refunds("sum", refunds_[arm].sum);
      refunds("squares", refunds_[arm].squares);
    }
  }

 private:
  // Weighted sums over all an arm's rows.
  struct Refunds {
    double rows = 0, sum = 0, squares = 0;
  };

  static Settings of_chance(Settings settings) {
    settings.words["family"] = "Logistic";
    return settings;
  }

  // The user's priors and sampler are for the chance.
  static Settings of_amount(Settings settings) {
    settings = with_sampler(std::move(settings), "gaussian");
    settings.words["family"] = "Gamma";
    for (const char* name :
         {"prior_mean", "prior_sd", "intercept_mean", "intercept_sd", "sparse_mean", "sparse_sd"}) {
      settings.numbers.erase(name);
    }
    settings.numbers["intercept"] = {1};
    return settings;
  }

  void count_refunds(const Observations& batch, Clock clock) {
    for (Index i = 0; i < batch.size(); ++i) {
      const Observation row = batch[i];
      const auto [ticks, age] = clock.advance(row.time);
      for (std::size_t arm = 0; ticks > 0 && arm < refunds_.size(); ++arm) {
        // Before the sums turn subnormal, they are dropped.
        const double factor = refunds_[arm].rows > 1e-30 ? clock.share(ticks) : 0;
        refunds_[arm].rows *= factor;
        refunds_[arm].sum *= factor;
        refunds_[arm].squares *= factor;
      }
      const double refund = std::max(0.0, -row.reward[0]);
      refunds_[row.arm].rows += age * row.weight;
      refunds_[row.arm].sum += age * row.weight * refund;
      refunds_[row.arm].squares += age * row.weight * square(refund);
    }
  }

  Chance chance_;
  Regression amount_;
  std::vector<Refunds> refunds_;
  mutable Scores amounts_;  // scratch space
};

}  // namespace ulmc
