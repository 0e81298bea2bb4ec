// How often each candidate would score best. `decide` draws from these very numbers, so it reports
// exact propensities however roughly they follow `select`.
#pragma once

#include <numeric>

#include "ulmc/policy/race.hpp"
#include "ulmc/policy/thompson.hpp"

namespace ulmc {

class WinProbabilities {
 public:
  template <class Model>
  Values of(const Thompson<Model>& policy, const Candidates& candidates) {
    const double explore = policy.rest(candidates, true);
    const Index size = candidates.size, groups = candidates.groups();
    std::vector<double>& resting = policy.scores;
    to_worth(policy.model, candidates.question, resting, size);
    // The error of a probability goes as the draws in a round over the root of those imagined.
    // One shared chain is renewed far less often than many arms' are, and can take longer.
    const double share = square(std::min(1.0, explore * groups));
    const Effort effort{
        kWork * (candidates.shared ? explore : share / groups),
        std::bit_ceil<unsigned>(std::max<double>(DrawCache::kFewest, kDraws * share / groups))};
    chances_.assign(size, 0);
    if (candidates.shared || explore == 0) {
      credit(resting.data(), 1, 1 - explore);
      if (explore > 0) {
        Matrix scores = policy.model.imagine(candidates, 0, effort);
        to_worth(policy.model, candidates.question, {scores.data(), scores.data() + scores.size()},
                 size);
        credit(scores.data(), scores.rows(), explore);
      }
    } else {
      quantiles_.resize(size * Race::kQuantiles);
      for (Index i = 0; i < size; ++i) {
        policy.model.law(candidates, i, {policy.centres[i], policy.sds[i]}, effort)
            .quantiles(&quantiles_[i * Race::kQuantiles]);
      }
      to_worth(policy.model, candidates.question, quantiles_, size);
      for (auto q = quantiles_.begin(); q != quantiles_.end(); q += Race::kQuantiles) {
        if (q[0] < q[Race::kQuantiles - 1])
          std::reverse(q, q + Race::kQuantiles);  // a negative value
      }
      if (within(quantiles_, 1e300) && within(resting, 1e300))
        race_.run(resting, quantiles_, explore, chances_);
    }
    const double total = std::accumulate(chances_.begin(), chances_.end(), 0.0),
                 floor = candidates.question.floor;
    if (!(total > 0)) fail("the scores overflow: rescale the features or the prior");
    for (double& p : chances_) p = size == 1 ? 1 : p / total * (1 - floor) + floor / size;
    return chances_;
  }

 private:
  // The most that one call spends on chains, in multiply-adds, and the most draws that it takes.
  // With less, probabilities stray from `select`'s; with more, a call pauses.
  static constexpr double kWork = 2.4e7, kDraws = 16384;

  // Splits `share` among some draws, and each draw's part among the candidates that are best in it.
  void credit(const double* scores, Index draws, double share) {
    const Eigen::Map<const Eigen::ArrayXXd> all(scores, draws, chances_.size());
    Eigen::ArrayXd top = all.col(0), parts = Eigen::ArrayXd::Zero(draws);
    for (Index i = 1; i < all.cols(); ++i) {
      for (Index k = 0; k < draws; ++k) top[k] = std::max(top[k], all(k, i));
    }
    winners_.clear();
    for (Index i = 0; i < all.cols(); ++i) {
      long won = 0;
      for (Index k = 0; k < draws; ++k) won |= all(k, i) == top[k];
      if (won) winners_.push_back(i);
    }
    for (const Index i : winners_) {
      for (Index k = 0; k < draws; ++k) parts[k] += all(k, i) == top[k];
    }
    parts = share / draws / parts;
    for (const Index i : winners_) {
      double total = 0;
      for (Index k = 0; k < draws; ++k) total += all(k, i) == top[k] ? parts[k] : 0;
      chances_[i] += total;
    }
  }

  std::vector<double> chances_, quantiles_;
  std::vector<Index> winners_;
  Race race_;
};

}  // namespace ulmc
