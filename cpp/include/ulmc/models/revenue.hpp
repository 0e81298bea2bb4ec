// A hurdle model, for rewards that are mostly zero and otherwise amounts:
//
//   mean reward = the chance of an order × its mean amount + the mean refund, which is negative
//
// Each of the three is a regression on the features. The chance is logistic, the amount is fitted
// to the orders alone (glm/families/gamma.hpp), and the refund is linear.
//
// A score is the chance's η, plus the deviation of the log amount, plus the deviation of the refund
// divided by the reward's scale. A `Product` (scoring/scores.hpp) turns it back into a reward.
//
// A candidate that never sells teaches nothing about its amount, which the regression then
// extrapolates exponentially. So past the largest order, a candidate's amount grows only linearly.
#pragma once

#include "ulmc/models/regression.hpp"
#include "ulmc/models/reward_model.hpp"

namespace ulmc {

template <class Chance>
class Revenue {
 public:
  static constexpr bool kSketches = Sketches<Chance>;

  explicit Revenue(const Settings& settings)
      : chance_(chance_settings(settings)),
        amount_(part_settings(settings, "Gamma")),
        refund_(part_settings(settings, "Linear")) {}

  auto& chains() { return chance_.chains(); }
  const auto& chains() const { return chance_.chains(); }

  void configure(Options options) {
    chance_.configure(options);
    options.sampler = amount_.dense().options.sampler;
    amount_.configure(options);
    refund_.configure(options);
  }

  void add_arms(const Settings& model, Index count, Random& random) {
    chance_.add_arms(model, count, random);
    amount_.add_arms(part_settings(model, "Gamma"), count, random);
    refund_.add_arms(part_settings(model, "Linear"), count, random);
  }

  void remove_arm(Index arm) {
    chance_.remove_arm(arm);
    amount_.remove_arm(arm);
    refund_.remove_arm(arm);
  }

  void add_slots(Index count) {
    chance_.add_slots(count);
    amount_.add_slots(count);
    refund_.add_slots(count);
  }

  void note_offer(const Candidates& offer) {
    chance_.note_offer(offer);
    amount_.note_offer(offer);
    refund_.note_offer(offer);
  }

  Candidates candidates_for(const Question& question, Index size) const {
    return chance_.candidates_for(question, size);
  }

  void describe(const Candidates& candidates, Detail detail, Scores& scores) const {
    chance_.describe(candidates, std::max(detail, Detail::kVariances), scores);
    const Candidates asked = candidates.as_asked();
    describe_amounts(asked, detail);
    refunds_.reset(candidates.size);
    if (has_refunds_) refund_.describe_as_normal(asked, detail, refunds_);

    const std::vector<double> chance_variances = scores.total_variances();
    const std::vector<double> amount_variances = amounts_.total_variances();
    const std::vector<double> refund_variances = refunds_.total_variances();
    // A reward's scale is its mean before refunds, or the refund's sd if that is larger.
    std::vector<double> reward_scales;
    const bool has_knee = candidates.shared && largest_order_ > 0;
    const double knee = has_knee ? std::log(largest_order_) : Product{}.knee;
    for (Index i = 0; i < candidates.size; ++i) {
      Product product{.eta = scores[i].centre, .log_amount = amounts_[i].centre, .knee = knee};
      const double gross = product.reward(product.eta);
      reward_scales.push_back(std::max({gross, std::sqrt(refund_variances[i]), 1e-100}));
      product.refund = refunds_[i].centre + refund_.dense().frame().coordinates.reward_origin();
      set_slopes({chance_variances[i], amount_variances[i],
                  refund_variances[i] / square(reward_scales[i])},
                 gross, reward_scales[i], product);
      scores.products.push_back(product);
    }
    refunds_.scale_deviations([&](Index i) { return 1 / reward_scales[i]; });
    scores.add_deviations(amounts_);
    scores.add_deviations(refunds_);
  }

  void to_rewards(std::span<double> scores) const { chance_.to_rewards(scores); }

  Screening screening(Index arm) const { return amount_.screening(arm); }

  void learn(const Observations& batch) {
    batch.check_each([](const Observation& row) { check_dense("reward", row.reward, 1); });
    std::vector<double> ordered, amounts, weights, refunded;
    for (Index i = 0; i < batch.size(); ++i) {
      const bool is_order = batch.rewards[i] >= 1 / kLargest;
      ordered.push_back(is_order);
      // A row with no order has no weight in the amount's regression, so its 1 is a placeholder.
      amounts.push_back(is_order ? batch.rewards[i] : 1);
      weights.push_back(is_order ? batch.weights[i] : 0);
      refunded.push_back(std::min(batch.rewards[i], 0.0));
    }
    const auto with = [&](Values rewards, Values weights) {
      Observations part = batch;
      part.rewards = rewards;
      part.weights = weights;
      return part;
    };
    // The chance goes first: only it has the user's priors, so only it can refuse a row.
    chance_.learn(with(ordered, batch.weights));
    Heartbeat::commit();
    amount_.learn(with(amounts, weights));
    refund_.learn(with(refunded, batch.weights));
    for (const double reward : batch.rewards) {
      if (reward >= 1 / kLargest) largest_order_ = std::max(largest_order_, reward);
    }
    has_refunds_ |= std::ranges::any_of(refunded, [](double refund) { return refund < 0; });
  }

  // The coefficients are those of the chance.
  std::unique_ptr<Draws> draws(Index arm, std::optional<std::uint64_t> seed) const {
    return chance_.draws(arm, seed);
  }
  std::vector<double> sparse_names() const { return chance_.sparse_names(); }

  void for_each_part(auto visit) {
    chance_.for_each_part(visit);
    amount_.for_each_part(visit);
    refund_.for_each_part(visit);
  }

  void serialize(const Snapshot& snapshot) {
    chance_.serialize(snapshot);
    snapshot("amount", amount_);
    snapshot("refund", refund_);
    snapshot("has_refunds", has_refunds_);
    // A file that has orders but does not say how large they were gets no knee, and stays so.
    if (largest_order_ < kLargest) snapshot.unless_zero("largest_order", largest_order_);
    if (snapshot.reading() && largest_order_ == 0 && has_orders()) largest_order_ = kLargest;
  }

 private:
  struct PartVariances {
    double chance;  // of the chance's η
    double amount;  // of the log amount
    double refund;  // of the refund divided by the reward's scale
  };

  bool has_orders() const { return amount_.dense().frame().scaler.seen() > 0; }

  // Until the first order, the amount's regression has no scale for the features, so they are left
  // out. Otherwise the candidate with the largest numbers would seem to bring a boundless amount.
  void describe_amounts(Candidates candidates, Detail detail) const {
    std::vector<double> zeros;
    if (!has_orders()) {
      Question& question = candidates.question;
      zeros.resize(question.features.size() + question.dense_context.size());
      question.features = Values(zeros).first(question.features.size());
      question.dense_context = Values(zeros).last(question.dense_context.size());
    }
    amount_.describe_as_normal(candidates, detail, amounts_);
  }

  // Sets how far each part moves when the score moves. The likeliest way to reach a given reward
  // moves each part in proportion to its variance times its effect, which is the derivative of
  // reward / `reward_scale` in that part.
  static void set_slopes(PartVariances variance, double gross, double reward_scale,
                         Product& product) {
    const double amount_effect = gross / reward_scale;
    const double chance_effect = amount_effect / (1 + std::exp(product.eta));
    const double reward_variance = square(chance_effect) * variance.chance +
                                   square(amount_effect) * variance.amount + variance.refund;
    const double scale =
        std::sqrt(reward_variance * (variance.chance + variance.amount + variance.refund));
    if (!(scale > 0)) return;
    // Among very many shared candidates the chance's variance is not worked out.
    if (variance.chance > 0) product.chance_slope = chance_effect * variance.chance / scale;
    product.amount_slope = amount_effect * variance.amount / scale;
    product.refund_slope = reward_scale * variance.refund / scale;
  }

  static Settings chance_settings(Settings settings) {
    settings.words["family"] = "Logistic";
    return settings;
  }

  // The settings of the amount or the refund. The user's priors and sampler apply only to the
  // chance.
  static Settings part_settings(Settings settings, const char* family) {
    settings = with_sampler(std::move(settings), "gaussian");
    settings.words["family"] = family;
    for (const char* name :
         {"prior_mean", "prior_sd", "intercept_mean", "intercept_sd", "sparse_mean", "sparse_sd"}) {
      settings.numbers.erase(name);
    }
    settings.numbers["intercept"] = {1};
    return settings;
  }

  Chance chance_;
  Regression amount_, refund_;
  bool has_refunds_ = false;
  double largest_order_ = 0;
  mutable Scores amounts_, refunds_;  // scratch space
};

}  // namespace ulmc
