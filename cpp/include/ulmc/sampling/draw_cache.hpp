// Draws from an arm's chain, kept for working out probabilities.
//
// The draws are whitened, so they stay valid while the Gaussian part moves. They depend only on a
// seed and on the arm's state at the start of its epoch, so it makes no difference when they are
// made, and they need not be saved. They are antithetic pairs, from two chains with opposite noise.
// Their mean is therefore exact for a Gaussian posterior, and close for a nearly Gaussian one.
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
  static constexpr Index kFewest = 64;  // fewer are less accurate than the Gaussian part

  // The most draws, a power of two, that the effort pays for. Returns 0 if the Gaussian part
  // serves instead.
  static Index affordable(const Sampler& sampler, const Shape& shape, const Tuning& tuning,
                          Effort effort) {
    if (sampler.draws_gaussian(shape)) return 0;
    const double rows = std::min(shape.rows, tuning.batch_size);
    const double dimension = shape.dimension;
    const double step_work = kStepWork + (rows + dimension) * (dimension + 40);
    const double draws = (effort.work / step_work - 2 * kBurnIn * tuning.relaxation) / tuning.steps;
    return draws < kFewest ? 0 : std::bit_floor<std::size_t>(std::min<double>(draws, effort.draws));
  }

  // At least `count` draws, one a row. Asking for more leaves the first ones as they were.
  const Eigen::MatrixXf& draws(const Posterior auto& posterior, const Sampler& sampler,
                               const Tuning& tuning, Index count, Index epoch, std::uint64_t seed,
                               bool has_twin = false) {
    if (epoch == epoch_ && count <= draws_.rows() && tuning.temperature == temperature_)
      return draws_;
    const Index dimension = posterior.shape().dimension;
    Workspace work(dimension);
    Eigen::MatrixXf draws(count, dimension);
    for (const Index mirrored : {0, 1}) {
      Random random(mix(seed, epoch), mirrored);
      // The twin draws no rows, so they must not use up the chain's own stream.
      Random apart(~mix(seed, epoch));
      Random& of_rows = has_twin ? apart : random;
      Chain chain(dimension);
      chain.restart(posterior, sampler, random);
      chain.advance(posterior, sampler, tuning, kBurnIn * tuning.relaxation, work, random, of_rows);
      for (Index i = mirrored; i < count; i += 2) {
        chain.advance(posterior, sampler, tuning, tuning.steps, work, random, of_rows);
        chain.whitened(posterior, sampler, work);
        draws.row(i) = work.a.cast<float>();
      }
    }
    epoch_ = epoch;
    temperature_ = tuning.temperature;
    return draws_ = std::move(draws);
  }

  // What `draws` gives in epoch 0, for the default sampler, if there is no remainder. This twin has
  // the same noise, so where it differs from the chain is the remainder's doing, and hardly chance.
  static Eigen::MatrixXf of_gaussian_twin(Index dimension, const Tuning& tuning, Index count,
                                          std::uint64_t seed) {
    Random random(mix(seed, 0));
    Phase phase(dimension);
    random.fill_normal(phase.x);
    random.fill_normal(phase.v);
    const Ubu flow = Ubu::split({tuning.step_size, tuning.friction});
    const auto no_force = [](const Vector&, Vector&) {};
    flow.run(phase, no_force, random, kBurnIn * tuning.relaxation);
    Eigen::MatrixXf draws(count, dimension);
    for (Index i = 0; i < count; i += 2) {
      flow.run(phase, no_force, random, tuning.steps);
      draws.row(i) = phase.x.cast<float>();
      draws.row(i + 1) = -draws.row(i);
    }
    return draws;
  }

  static constexpr double kStepWork = 800;  // the fixed cost of a step, in multiply-adds

 private:
  static constexpr Index kBurnIn = 2;  // relaxation times

  Eigen::MatrixXf draws_;
  Index epoch_ = -1;
  double temperature_ = 0;
};

}  // namespace ulmc
