// Rewards that are mostly zero, and otherwise amounts:
//
//   mean reward = the chance of an order × its mean size + the mean refund, which is negative
//
// Each is a regression on the features. The chance is logistic, the size is of the orders alone
// (glm/families/gamma.hpp), and the refund is linear. A score is the chance's η, plus the
// deviations of the other two in proportion to what is at stake.
#pragma once

#include "ulmc/models/regression.hpp"

namespace ulmc {

template <class Chance>
class Revenue {
 public:
  explicit Revenue(const Settings& settings)
      : chance_(of_chance(settings)),
        amount_(of_part(settings, "Gamma")),
        refund_(of_part(settings, "Linear")) {}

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
    amount_.add_arms(of_part(model, "Gamma"), count, random);
    refund_.add_arms(of_part(model, "Linear"), count, random);
  }

  void remove_arm(Index arm) {
    chance_.remove_arm(arm);
    amount_.remove_arm(arm);
    refund_.remove_arm(arm);
  }

  Candidates candidates_for(const Question& question, Index size) const {
    return chance_.candidates_for(question, size);
  }

  void describe(const Candidates& candidates, Detail detail, Scores& scores) const {
    chance_.describe(candidates, std::max(detail, Detail::kSpread), scores);
    const Candidates asked = candidates.as_asked();
    amount_.describe_as_normal(asked, detail, sizes_);
    refunds_.reset(candidates.size);
    if (has_refunds_) refund_.describe_as_normal(asked, detail, refunds_);

    const std::vector<double> of_chances = scores.whole_variances();
    const std::vector<double> of_sizes = sizes_.whole_variances();
    const std::vector<double> of_refunds = refunds_.whole_variances();
    std::vector<double> stakes;
    for (Index i = 0; i < candidates.size; ++i) {
      Product product{scores[i].centre, sizes_[i].centre};
      const double gross = product.reward(product.eta);
      stakes.push_back(std::max({gross, std::sqrt(of_refunds[i]), 1e-100}));
      product.refund = refunds_[i].centre + refund_.dense().frame().coordinates.reward_origin();
      divide({of_chances[i], of_sizes[i], of_refunds[i] / square(stakes[i])}, gross, stakes[i],
             product);
      scores.products.push_back(product);
    }
    refunds_.scale_deviations([&](Index i) { return 1 / stakes[i]; });
    scores.add_deviations(sizes_);
    scores.add_deviations(refunds_);
  }

  void to_rewards(std::span<double> scores) const { chance_.to_rewards(scores); }

  void learn(const Observations& batch) {
    batch.check_each([](const Observation& row) { check_dense("reward", row.reward, 1); });
    std::vector<double> ordered, sizes, weights, refunded;
    for (Index i = 0; i < batch.size(); ++i) {
      const bool is_order = batch.rewards[i] >= 1 / kLargest;
      ordered.push_back(is_order);
      sizes.push_back(is_order ? batch.rewards[i] : 1);
      weights.push_back(is_order ? batch.weights[i] : 0);
      refunded.push_back(std::min(batch.rewards[i], 0.0));
    }
    const auto with = [&](Values rewards, Values weights) {
      Observations part = batch;
      part.rewards = rewards;
      part.weights = weights;
      return part;
    };
    // Only the chance has priors of the user's, so only it can refuse a row.
    chance_.learn(with(ordered, batch.weights));
    Heartbeat::commit();
    amount_.learn(with(sizes, weights));
    refund_.learn(with(refunded, batch.weights));
    has_refunds_ |= std::ranges::any_of(refunded, [](double refund) { return refund < 0; });
  }

  // The coefficients are those of the chance.
  std::unique_ptr<Draws> draws(Index arm, std::optional<std::uint64_t> seed) const {
    return chance_.draws(arm, seed);
  }
  std::vector<double> sparse_names() const { return chance_.sparse_names(); }

  void for_each_sparse_part(auto visit) {
    chance_.for_each_sparse_part(visit);
    amount_.for_each_sparse_part(visit);
    refund_.for_each_sparse_part(visit);
  }

  void serialize(const Snapshot& snapshot) {
    chance_.serialize(snapshot);
    snapshot("amount", amount_);
    snapshot("refund", refund_);
    snapshot("has_refunds", has_refunds_);
  }

 private:
  // Of the chance's η, of the log size, and of the refund over the stake.
  struct PartVariances {
    double chance, size, refund;
  };

  // Divides a score's deviation among the parts, along the likeliest way to such a reward. A part
  // moves by its variance times its effect on the reward.
  static void divide(PartVariances variance, double gross, double stake, Product& product) {
    const double size_effect = gross / stake;
    const double chance_effect = size_effect / (1 + std::exp(product.eta));
    const double of_reward = square(chance_effect) * variance.chance +
                             square(size_effect) * variance.size + variance.refund;
    const double scale = std::sqrt(of_reward * (variance.chance + variance.size + variance.refund));
    if (!(scale > 0)) return;
    // Among very many shared candidates the chance's variance is not worked out.
    if (variance.chance > 0) product.chance_slope = chance_effect * variance.chance / scale;
    product.size_slope = size_effect * variance.size / scale;
    product.refund_slope = stake * variance.refund / scale;
  }

  static Settings of_chance(Settings settings) {
    settings.words["family"] = "Logistic";
    return settings;
  }

  // The user's priors and sampler are for the chance.
  static Settings of_part(Settings settings, const char* family) {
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
  mutable Scores sizes_, refunds_;  // scratch space
};

}  // namespace ulmc
