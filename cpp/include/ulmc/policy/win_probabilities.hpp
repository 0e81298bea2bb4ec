// How often each candidate scores best, from many imagined rounds.
#pragma once

#include <bit>
#include <numbers>

#include "ulmc/models/reward_model.hpp"
#include "ulmc/policy/choice.hpp"

namespace ulmc {

class WinProbabilities {
 public:
  // A candidate scores `resting` or, with probability `explore`, a draw.
  Values of(const Inspectable auto& model, const Candidates& candidates, Values resting,
            double explore) {
    // A power of two of distinct draws that keeps a probability's standard error under 0.01.
    const Index draws = std::bit_ceil<std::size_t>(std::max(64.0, 0.7 * kRounds * square(explore)));
    chances_.assign(candidates.size, 0);
    if (candidates.shared || explore == 0) {
      credit(resting, 1 - explore);
      const auto visit = [&](Values scores) { credit(scores, explore / draws); };
      if (explore > 0) model.imagine(candidates, 0, draws, visit);
    } else {
      best_.assign(kRounds, -INFINITY);
      winners_.assign(kRounds, 0);
      resting_.clear();
      for (Index i = 0; i < candidates.size; ++i)
        enter(resting[i], explore, model.law(candidates, i, draws));
      finish(chances_);
    }
    // A little of the uniform keeps a logged probability from being zero.
    const double total = std::accumulate(chances_.begin(), chances_.end(), 0.0);
    for (double& p : chances_) p = p / total + kFloor * (1.0 / candidates.size - p / total);
    return chances_;
  }

 private:
  static constexpr Index kRounds = 8192, kTallies = 4;
  static constexpr double kFloor = 1e-3;
  static constexpr std::array<float, 512> kNoDeviations{};

  // Splits `share` among the candidates with the best score.
  void credit(Values scores, double share) {
    const double top = view(scores).maxCoeff();
    share /= std::ranges::count(scores, top);
    for (std::size_t i = 0; i < scores.size(); ++i) chances_[i] += scores[i] == top ? share : 0;
  }

  void enter(double resting, double explore, ScoreLaw arm) {
    Heartbeat::report(10.0 * kRounds);
    if (arm.deviations.empty()) arm.deviations = kNoDeviations;
    // Each arm reads the shuffled tables from a place of its own, as if by independent coins.
    const Index position = std::ssize(resting_), start = position * 5063 % kRounds;
    const Index size = std::ssize(arm.deviations);
    const auto code = static_cast<std::int32_t>(2 * position);  // plus one for a win by a draw
    for (Index first = 0; first < kRounds; first += size) {
      const float* __restrict coins = &tables().coins[start + first];
      const float* __restrict normals = &tables().normals[start + first];
      const float* __restrict deviations = arm.deviations.data();
      double* __restrict best = &best_[first];
      std::int32_t* __restrict winners = &winners_[first];
      for (Index i = 0; i < size; ++i) {
        const bool drawn = coins[i] < static_cast<float>(explore);
        const double draw = arm.centre + arm.sd * normals[i] + arm.scale * deviations[i];
        const double score = drawn ? draw : resting, top = best[i];
        const std::int32_t winner = winners[i];
        winners[i] = score > top ? code + (score != resting) : winner;
        best[i] = score > top ? score : top;
      }
    }
    resting_.emplace_back(resting, position);
  }

  void finish(std::span<double> probabilities) {
    // Several tallies let the increments of one winner overlap.
    tallies_.assign(2 * resting_.size(), {});
    for (Index i = 0; i < kRounds; ++i) ++tallies_[winners_[i]][i % kTallies];
    const auto share = [&](Index code) {
      return std::accumulate(tallies_[code].begin(), tallies_[code].end(), 0.0) / kRounds;
    };
    // Arms with equal resting scores split the rounds that those scores won.
    std::sort(resting_.begin(), resting_.end());
    for (auto first = resting_.begin(), last = first; first != resting_.end(); first = last) {
      double tied = 0;
      do tied += share(2 * last->second);
      while (++last != resting_.end() && last->first == first->first);
      for (auto arm = first; arm != last; ++arm) {
        probabilities[arm->second] = tied / (last - first) + share(2 * arm->second + 1);
      }
    }
  }

  // Evenly spaced coins, each paired with a normal quantile so that the rounds under any coin have
  // evenly spread normals. They are shuffled, and stored twice over for reading from any place.
  struct Tables {
    Tables() {
      Random random(0);
      const std::vector<Index> order = shuffled(kRounds, random);
      for (Index i = 0; i < kRounds; ++i) {
        const double rank = order[i] + 0.5;
        coins[i] = coins[i + kRounds] = rank / kRounds;
        normals[i] = normals[i + kRounds] = quantile(std::fmod(rank / std::numbers::phi, 1.0));
      }
    }

    static double quantile(double p) {
      double x = 0, step = 1;
      while (std::abs(step) > 1e-6) {
        const double density = std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
        x -= step = (std::erfc(-x / std::numbers::sqrt2) / 2 - p) / density;
      }
      return x;
    }

    std::array<float, 2 * kRounds> coins, normals;
  };

  static const Tables& tables() {
    static const Tables shared;
    return shared;
  }

  std::vector<double> chances_, best_;
  std::vector<std::int32_t> winners_;
  std::vector<std::pair<double, Index>> resting_;
  std::vector<std::array<std::int32_t, kTallies>> tallies_;
};

}  // namespace ulmc
