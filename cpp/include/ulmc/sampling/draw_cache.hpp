// Draws from an arm's chain, kept for working out probabilities.
//
// They are whitened, so they stay good while the Gaussian part moves. They are a function of the
// arm's state at the start of its epoch and of a seed, so it makes no difference when they are
// made, and they need not be saved.
#pragma once

#include "ulmc/sampling/chain.hpp"

namespace ulmc {

class DrawCache {
 public:
  // One draw a row.
  const Eigen::MatrixXf& draws(const Posterior auto& posterior, const Sampler& sampler,
                               double temperature, Index count, Index epoch, std::uint64_t seed) {
    if (epoch == epoch_ && count == draws_.rows() && temperature == temperature_) return draws_;
    const Shape shape = posterior.shape();
    Workspace work(shape.dimension);
    Random random(mix(seed, epoch));
    Chain chain(shape.dimension);
    const Tuning tuning = tune(sampler, posterior, temperature);
    // Where steps are dear, draws closer together keep the pause short.
    const double rows = std::min(shape.rows, tuning.batch_size), width = shape.dimension + 16;
    const Index spacing =
        std::clamp<Index>(kWorkPerDraw / (rows + width) / width, 1, tuning.relaxation);

    Eigen::MatrixXf draws(count, shape.dimension);
    chain.restart(posterior, sampler, random);
    chain.advance(posterior, sampler, tuning, 3 * tuning.relaxation, work, random);
    for (Index i = 0; i < count; ++i) {
      chain.advance(posterior, sampler, tuning, spacing, work, random);
      chain.whitened(posterior, sampler, work);
      draws.row(i) = work.a.cast<float>();
    }
    epoch_ = epoch, temperature_ = temperature;
    return draws_ = std::move(draws);
  }

 private:
  static constexpr double kWorkPerDraw = 2e5;

  Eigen::MatrixXf draws_;
  Index epoch_ = -1;
  double temperature_ = 0;
};

}  // namespace ulmc
