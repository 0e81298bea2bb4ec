// Draws from an arm's chain, kept for working out probabilities.
//
// They are whitened, so they stay good while the Gaussian part moves. They are a function of the
// arm's state at the start of its epoch and of a seed, so it makes no difference when they are
// made, and they need not be saved. They come in pairs, from two chains with opposite noise: the
// error of their mean is then only as large as the posterior is far from Gaussian.
#pragma once

#include "ulmc/sampling/chain.hpp"

namespace ulmc {

// What a caller will spend on draws from one posterior.
struct Effort {
  double work;  // multiply-adds
  Index draws;  // a power of two
};

class DrawCache {
 public:
  static constexpr Index kFewest = 64;  // fewer say less than the Gaussian part does

  // The most draws, a power of two, that the effort pays for, or none.
  static Index affordable(const Sampler& sampler, const Shape& shape, const Tuning& tuning,
                          Effort effort) {
    if (sampler.draws_gaussian(shape)) return 0;
    const double rows = std::min(shape.rows, tuning.batch_size), size = shape.dimension;
    const double step = kStepWork + (rows + size) * (size + 40);
    const double draws = (effort.work / step - 2 * kBurnIn * tuning.relaxation) / tuning.steps;
    return draws < kFewest ? 0 : std::bit_floor<std::size_t>(std::min<double>(draws, effort.draws));
  }

  // At least `count` draws, one a row. Asking for more leaves the first ones as they were.
  const Eigen::MatrixXf& draws(const Posterior auto& posterior, const Sampler& sampler,
                               const Tuning& tuning, Index count, Index epoch, std::uint64_t seed) {
    if (epoch == epoch_ && count <= draws_.rows() && tuning.temperature == temperature_)
      return draws_;
    const Index size = posterior.shape().dimension;
    Workspace work(size);
    Eigen::MatrixXf draws(count, size);
    for (const Index mirrored : {0, 1}) {
      Random random(mix(seed, epoch), mirrored);
      Chain chain(size);
      chain.restart(posterior, sampler, random);
      chain.advance(posterior, sampler, tuning, kBurnIn * tuning.relaxation, work, random);
      for (Index i = mirrored; i < count; i += 2) {
        chain.advance(posterior, sampler, tuning, tuning.steps, work, random);
        chain.whitened(posterior, sampler, work);
        draws.row(i) = work.a.cast<float>();
      }
    }
    epoch_ = epoch;
    temperature_ = tuning.temperature;
    return draws_ = std::move(draws);
  }

  static constexpr double kStepWork = 800;  // of a step without rows

 private:
  static constexpr Index kBurnIn = 2;  // relaxation times

  Eigen::MatrixXf draws_;
  Index epoch_ = -1;
  double temperature_ = 0;
};

}  // namespace ulmc
