// The probability that each of some independent scores is the highest. With distribution functions
// F, score a wins with probability  ∫ Π_{b≠a} F_b dF_a.
//
// A score is a draw with known quantiles, with probability `explore`, and otherwise equals its
// centre. The integral runs downwards over cells that end wherever some F bends or jumps. The fall
// in Π F across a cell is the probability that the maximum lies in that cell. The scores divide it
// in proportion to the relative falls of their own F.
#pragma once

#include "ulmc/models/scoring/score_law.hpp"

namespace ulmc {

class Race {
 public:
  static constexpr Index kQuantiles = ScoreLaw::kQuantiles;

  // Adds each contender's probability of winning to `chances`. `quantiles` holds kQuantiles values
  // for each score, the highest first.
  void run(std::span<const Index> contenders, Values centres, Values quantiles, double explore,
           std::span<double> chances) {
    contenders_.clear();
    for (const Index a : contenders) contenders_.push_back({a});
    // Rare draws matter little, so a cell may then span several quantiles.
    const Index stride = explore > 0.2 ? 1 : 4;
    double x = INFINITY;       // the cell's lower end
    double product_above = 1;  // Π F at its upper end
    while (product_above > kNegligible) {
      Heartbeat::report(20.0 * contenders_.size());
      // `product` is Π F at x, and `next` is the next cell's lower end.
      double product = 1, total_fall = 0, next = -INFINITY;
      for (Contender& contender : contenders_) {
        const Index a = contender.position;
        const double* q = &quantiles[a * kQuantiles];
        Index& k = contender.passed;
        while (k < kQuantiles && q[k] > x) ++k;
        // The draw's distribution function at x, interpolated between its quantiles.
        double draw_cdf = k == 0 ? 1 : 0;
        if (k > 0 && k < kQuantiles)
          draw_cdf = kProbabilities[k] +
                     (kProbabilities[k - 1] - kProbabilities[k]) * (x - q[k]) / (q[k - 1] - q[k]);
        const double cdf = explore * draw_cdf + (centres[a] <= x ? 1 - explore : 0);
        contender.fall = cdf < contender.cdf ? (contender.cdf - cdf) / (contender.cdf + cdf) : 0;
        contender.cdf = cdf;
        product *= cdf;
        total_fall += contender.fall;
        if (k < kQuantiles) next = std::max(next, q[std::min(k + stride, kQuantiles - 1)]);
        if (centres[a] <= x && explore < 1) next = std::max(next, centres[a]);
      }
      const double chance_per_fall = total_fall > 0 ? (product_above - product) / total_fall : 0;
      for (const Contender& contender : contenders_)
        chances[contender.position] += chance_per_fall * contender.fall;
      // A jump in F gets its own cell, one floating-point step wide, in which equal scores tie.
      x = next < x ? next : std::nextafter(x, -INFINITY);
      product_above = product;
    }
  }

 private:
  static constexpr double kNegligible = 1e-3;
  // The normal distribution function at ScoreLaw's scores, with the ends rounded to 1 and 0.
  static constexpr std::array<double, kQuantiles> kProbabilities{
      1,        0.999423, 0.99702, 0.987776, 0.959941, 0.89435, 0.773373, 0.598706,
      0.401294, 0.226627, 0.10565, 0.040059, 0.012224, 0.00298, 0.000577, 0};

  struct Contender {
    Index position;
    Index passed = 0;  // quantiles above the cell
    double cdf = 1;    // F at the cell's lower end
    double fall = 0;   // F's fall across the cell, over the sum of its values at the two ends
  };

  std::vector<Contender> contenders_;
};

}  // namespace ulmc
