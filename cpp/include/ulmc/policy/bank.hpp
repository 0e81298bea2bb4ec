// Draws from an arm's chain, kept for working out probabilities.
//
// They are whitened, so they stay good while the Gaussian part moves. They are a function of the
// arm's state at the start of its epoch and of a seed, so it makes no difference when they are
// made, and they need not be saved.
#pragma once

#include "ulmc/sampling/chain.hpp"

namespace ulmc {

class Bank {
 public:
  // One draw of Chain::deviation a row.
  const Eigen::MatrixXf& draws(const Target auto& target, const Sampler& sampler,
                               double temperature, Index count, Index key, std::uint64_t seed) {
    if (key == key_ && count == draws_.rows()) return draws_;
    const Index dimension = target.centre().size();
    Workspace work(dimension);
    Random random(mix(seed, key));
    Chain chain(dimension);
    const Tuning tuning = tune(sampler, target);
    // Where steps are dear, draws closer together keep the pause short.
    const double rows = std::min(target.rows(), tuning.batch_size);
    const double affordable = kWorkPerDraw / ((rows + dimension + 16) * (dimension + 16));
    const Index spacing = std::clamp<Index>(affordable, 1, tuning.relaxation);

    Eigen::MatrixXf draws(count, dimension);
    Vector deviation(dimension);
    chain.restart(target, sampler, work, random);
    chain.advance(target, sampler, tuning, temperature, 3 * tuning.relaxation, work, random);
    for (Index i = 0; i < count; ++i) {
      chain.advance(target, sampler, tuning, temperature, spacing, work, random);
      chain.deviation(target, sampler, deviation);
      draws.row(i) = deviation.cast<float>();
    }
    key_ = key;
    return draws_ = std::move(draws);
  }

 private:
  static constexpr double kWorkPerDraw = 2e5;

  Eigen::MatrixXf draws_;
  Index key_ = -1;
};

}  // namespace ulmc
