// The chance that each of some independent scores is the highest:  ∫ Π_{b≠a} F_b dF_a.
//
// A score rests at one value or, with probability `explore`, is a draw with known quantiles. The
// integral runs down from the top, in cells that end wherever some score's F bends or jumps. A cell
// holds the highest score with the chance by which Π F falls across it, and the scores share that
// chance as their own F fell.
#pragma once

#include "ulmc/models/scoring/score_law.hpp"

namespace ulmc {

class Race {
 public:
  static constexpr Index kQuantiles = ScoreLaw::kQuantiles;

  // `quantiles` holds each score's, the highest first. Adds to the `contenders`' chances.
  void run(std::span<const Index> contenders, Values resting, Values quantiles, double explore,
           std::span<double> chances) {
    runners_.clear();
    for (const Index a : contenders) runners_.push_back({a});
    // Rare draws matter little, so a cell may then span several quantiles.
    const Index stride = explore > 0.2 ? 1 : 4;
    double x = INFINITY, below = 1;
    while (below > kNegligible) {
      Heartbeat::report(20.0 * runners_.size());
      double after = 1, falls = 0, next = -INFINITY;
      for (Runner& runner : runners_) {
        const Index a = runner.position;
        const double* q = &quantiles[a * kQuantiles];
        Index& k = runner.passed;
        while (k < kQuantiles && q[k] > x) ++k;
        double drawn = k == 0;
        if (k > 0 && k < kQuantiles)
          drawn = kLevels[k] + (kLevels[k - 1] - kLevels[k]) * (x - q[k]) / (q[k - 1] - q[k]);
        const double level = explore * drawn + (resting[a] <= x ? 1 - explore : 0);
        runner.fall = level < runner.level ? (runner.level - level) / (runner.level + level) : 0;
        runner.level = level;
        after *= level;
        falls += runner.fall;
        if (k < kQuantiles) next = std::max(next, q[std::min(k + stride, kQuantiles - 1)]);
        if (resting[a] <= x && explore < 1) next = std::max(next, resting[a]);
      }
      const double share = falls > 0 ? (below - after) / falls : 0;
      for (const Runner& runner : runners_) chances[runner.position] += share * runner.fall;
      // A jump gets a cell of its own, one bit wide, in which equal scores tie.
      x = next < x ? next : std::nextafter(x, -INFINITY);
      below = after;
    }
  }

 private:
  static constexpr double kNegligible = 1e-3;
  // The normal distribution function at ScoreLaw's scores, with the tails drawn in.
  static constexpr std::array<double, kQuantiles> kLevels{
      1,        0.999423, 0.99702, 0.987776, 0.959941, 0.89435, 0.773373, 0.598706,
      0.401294, 0.226627, 0.10565, 0.040059, 0.012224, 0.00298, 0.000577, 0};

  struct Runner {
    Index position;
    Index passed = 0;  // quantiles above the cell
    double level = 1, fall = 0;
  };

  std::vector<Runner> runners_;
};

}  // namespace ulmc
