// How a posterior becomes a score to choose by. The default is one rule:
//
//   score = centre + √T sd × (√(1 - r) o + √((1 - r) 0.3² / (1 + sd²) + d(r)) z)
//
//   o² = 0.36 + 0.3 ln(sd² / the least sd²) + 1.5 ln(the arms' typical rows / its rows) c / (1 + c)
//
// Here sd is the score's posterior sd, T is the temperature, and z is a draw from the arm's chain.
// The decisions that still wait (waiting.hpp) will resolve the share r of the variance.
//
// With none waiting, r = 0, and the rule is an optimism bonus o, like UCB's, plus a narrow draw
// that divides decisions among close rivals. The bonus grows as a choice falls behind the
// best-known one, so one that began badly gets another turn.
//
// The bonus's last term, where c is the chain's part of sd², is for an arm with few rows. Its prior
// is learned from the other arms, and may hide that it suits some contexts. That is likely if most
// arms have proved useful, so their typical rows are a geometric mean. The term lifts no score past
// a good one, so it is spent only where no known arm does well.
//
// Optimism counts on a reward before the next decision. So the part that is already being found out
// is drawn instead, and with very many waiting, r = 1, the rule is Thompson sampling. Short of that
// the draw is cooled, d(r) = r (0.15 + 0.85 r²), since the bonus that is left explores too. And if
// rewards overtake each other, those that have come may be the good ones alone. A centre then loses
// the share r of its lead over a usual score.
//
// If the chain's variance is not known without draws, a warmer chain replaces its bonus. If the
// user sets `explore`, the score is a full draw at T with that probability, and otherwise the
// centre.
#pragma once

#include "ulmc/models/scoring/chains.hpp"
#include "ulmc/policy/waiting.hpp"

namespace ulmc {

// This is d(r) in the rule above, for a number or an array of them.
inline auto drawn_share(const auto& resolved) {
  return resolved *
         (defaults::kLeastDrawnShare + (1 - defaults::kLeastDrawnShare) * resolved * resolved);
}

class Exploration {
 public:
  void apply(const PosteriorArms auto& arms, const Candidates& candidates, const Waiting& waiting,
             Scores& scores) {
    if (!arms.options.explore) return apply_default(arms, candidates, waiting, scores);
    chance = *arms.options.explore;
    cooling = 1;
    chain_cooling = 1;
  }

  // The default rule: adds the bonus to the scores' centres, and scales their deviations.
  [[gnu::flatten]] void apply_default(const PosteriorArms auto& arms, const Candidates& candidates,
                                      const Waiting& waiting, Scores& scores) {
    measure(arms, candidates, waiting, scores);
    const double narrow_sd =
        scores.has_chain_variances ? defaults::kDrawSd : defaults::kDrawSdWithoutBonus;
    // A cooled chain is nearly Gaussian, and so cheap. A draw of nearly the whole posterior needs
    // its true shape, so the chains then run at the full temperature.
    const bool is_cooled = most_resolved_ < kHeatedShare;
    chance = 1;
    cooling = is_cooled ? square(defaults::kDrawSd) : 1;
    chain_cooling = is_cooled ? square(narrow_sd) : 1;

    // The ratio is capped by the number of observations, so that one choice's tight prior cannot
    // inflate the others' bonuses.
    const auto ratios = (variances_ / least_variance_).max(1.0).min(1 + total_rows_);
    optimism2_ = square(defaults::kOptimism) + defaults::kBonusGrowth * ratios.log();
    bonuses_ = (bonus_variances_ * optimism2_).sqrt();
    add_bonuses(candidates.question.values, waiting.bias(), scores);

    const double per_unit2 = 1 / square(scores.unit), heating = 1 / chain_cooling;
    const auto narrow = (1 - resolved_) * square(narrow_sd) / (1 + variances_ * per_unit2);
    multipliers_ = ((narrow + drawn_share(resolved_)) * heating).sqrt();
    scores.scale_deviations([&](Index i) { return multipliers_[i]; });
  }

  bool has_waiting() const { return most_resolved_ > 0; }
  // The sd of the part of a choice's draw that is due to the waiting decisions.
  double wide_sd(Index i, double temperature) const {
    return std::sqrt(temperature * variances_[i] * drawn_share(resolved_[i]));
  }

  double chance;                  // that a posterior is scored by a draw
  double cooling, chain_cooling;  // the factors of T, for the normal parts and for the chain

 private:
  // The resolved share from which the chains run at the full temperature.
  static constexpr double kHeatedShare = 0.9;

  // A score that rests on n rows, with w more to come, will lose the share w / (n + w) of its
  // variance. A shared policy's rows are spread over its candidates, so there n is the number of
  // rows that would give the candidate's variance.
  void measure(const PosteriorArms auto& arms, const Candidates& candidates, const Waiting& waiting,
               const Scores& scores) {
    for (Eigen::ArrayXd* each : {&variances_, &resolved_, &bonus_variances_, &log_rows_}) {
      each->resize(padded(candidates.size));
      each->tail<kPack>().setZero();
    }
    total_rows_ = 0;
    double least_variance = INFINITY, most_resolved = 0;
    for (Index group = 0; group < candidates.groups(); ++group) {
      const Index arm = candidates.arm(group);
      const double rows = arms.observations(arm);
      const double to_come = waiting.of(arm);
      const double temperature = arms.options.temperature(arm);
      total_rows_ += rows;
      log_rows_[group] = rows;  // until the end
      for (Index i = group, end = group + candidates.group_size(); i < end; ++i) {
        const double variance = scores[i].variance();
        double resolved = 0;
        if (to_come > 0) {
          double known = rows + defaults::kPriorRows;
          if (candidates.shared) known = std::min(known, scores.row_variance / variance);
          resolved = to_come / (known + to_come);
        }
        variances_[i] = variance;
        resolved_[i] = resolved;
        bonus_variances_[i] = temperature * variance * (1 - resolved);
        if (variance > 0) least_variance = std::min(least_variance, variance);
        most_resolved = std::max(most_resolved, resolved);
      }
    }
    least_variance_ = least_variance;
    most_resolved_ = most_resolved;
    if (candidates.shared) {
      log_rows_.setZero();
    } else {
      log_rows_ = (1 + log_rows_).log();
    }
    mean_log_rows_ = log_rows_.sum() / candidates.size;
  }

  void add_bonuses(Values values, double bias, Scores& scores) const {
    const double usual = scores.usual, unit = scores.unit;
    const bool is_biased = bias > 0 && std::isfinite(unit);
    for (Index i = 0; i < scores.size(); ++i) {
      // Under a negative value, a lower score is better.
      const double sign = !values.empty() && values[i] < 0 ? -1 : 1;
      double centre = scores[i].centre;
      const double lead = sign * (centre - usual);
      if (is_biased && lead > 0) centre -= sign * bias * resolved_[i] * lead;
      const double untried = squared_optimism_of_few_rows(log_rows_[i], scores[i], unit);
      double bonus = bonuses_[i];
      if (untried > 0) {
        const double to_good_score = sign * (usual - centre) + unit;
        const double most = std::sqrt(bonus_variances_[i] * (optimism2_[i] + untried));
        bonus = std::max(bonus, std::min(to_good_score, most));
      }
      scores[i].centre = centre + sign * bonus;
    }
  }

  double squared_optimism_of_few_rows(double log_rows, const Score& score, double unit) const {
    if (log_rows >= mean_log_rows_) return 0;
    const double own_variance = square(score.gain / unit) * score.chain_variance;
    const double prior_share = own_variance / (1 + own_variance);
    return defaults::kFewRowsGrowth * (mean_log_rows_ - log_rows) * prior_share;
  }

  // Scratch space, which holds nothing between calls. Each array has an entry for each choice. They
  // are padded to whole registers, so that equal choices are rounded alike and stay tied.
  Eigen::ArrayXd variances_, log_rows_;
  Eigen::ArrayXd resolved_;             // r
  Eigen::ArrayXd bonus_variances_;      // T sd² (1 - r)
  Eigen::ArrayXd optimism2_, bonuses_;  // without the term for few rows
  Eigen::ArrayXd multipliers_;          // of the deviations
  double least_variance_, mean_log_rows_, total_rows_, most_resolved_;
};

}  // namespace ulmc
