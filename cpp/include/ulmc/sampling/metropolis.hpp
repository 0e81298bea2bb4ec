// The split scheme with full gradients and a Metropolis test, which removes the step's bias.
//
// Friction acts between trajectories, not within them: the flow is then a rotation, which travels
// further and is accepted more often. It leaves the standard Gaussian invariant, so a trajectory is
// accepted with probability exp(-Δ), where Δ is the change in U - |ξ|²/2 plus the kinetic energy
// that its kicks added. That holds for any Gaussian part, so warm-up moves it to the posterior's
// bulk.
#pragma once

#include "ulmc/precondition/dense.hpp"
#include "ulmc/sampling/chain.hpp"

namespace ulmc {

template <class P>
concept HasDensity = requires(P posterior, const Vector& theta, Workspace& work) {
  { posterior.potential(theta, work) } -> std::same_as<double>;
};

class MetropolisChain {
 public:
  // Whether exact draws are affordable, or subsampling would be too noisy to save much.
  static bool suits(const Sampler& sampler, const Shape& shape, const Tuning& tuning) {
    if (sampler.scheme != Scheme::kSplit || sampler.step_size || sampler.steps || shape.is_gaussian)
      return false;
    if (!sampler.automatic || sampler.batch_size) return sampler.full;
    return shape.rows * (shape.dimension + 16) < 200'000 ||
           8 * quiet_batch(shape, tuning.step_size, tuning.friction) > shape.rows;
  }

  MetropolisChain(const HasDensity auto& posterior, double friction, double step_size,
                  Workspace& work, Random& random)
      : potential_([&] { return posterior.potential(work.theta, work); }),
        gradient_([&] { posterior.gradient(work.theta, kAllRows, work, random, work.a); }),
        frame_(posterior.gaussian()),
        phase_(frame_.dimension()),
        start_(phase_),
        friction_(friction),
        step_size_(step_size) {
    // Chains start apart, for R-hat, but not so far up a wall that they cannot come down.
    const double at_mode = excess(work);
    random.fill_normal(phase_.v);
    random.fill_normal(phase_.x);
    while (!((excess_ = excess(work)) < at_mode + 10) && phase_.x.norm() > 1e-9) phase_.x /= 2;
    for (const Index length : {100, 200, 400}) {
      if (!reshape(adapt(length, work, random), work)) break;
    }
    adapt(100, work, random);
  }

  // One trajectory; returns its probability of acceptance.
  double advance(Workspace& work, Random& random) {
    const double time = kTime * (0.6 + 0.8 * random.uniform());
    const double steps = std::min(std::ceil(time / step_size_), 256.0);
    // An occasional short step gets the chain out of corners that are stiffer than the rest.
    const double step = std::min(time / steps, step_size_) * (random.uniform() < 0.1 ? 0.25 : 1);
    const double kept = std::exp(-friction_ * time);
    random.fill_normal(work.b);
    phase_.v = kept * phase_.v + std::sqrt(1 - square(kept)) * work.b;
    double kinetic = 0;
    auto force = [&](const Vector& xi, Vector& out) {
      frame_.unwhiten(xi, 1, work.theta);
      gradient_();
      frame_.pull_back(work.a, 1, out);
      out -= xi;
      clip_force(out, step);
      kinetic += step * (step * dot(out, out) / 2 - dot(out, phase_.v));
    };
    start_ = phase_;
    Ubu::split({step, 0}).run(phase_, std::ref(force), random, static_cast<Index>(steps));
    const double proposed = excess(work);
    const double change = proposed - excess_ + kinetic;
    const double chance = std::isnan(change) ? 0 : std::exp(-std::max(change, 0.0));
    if (random.uniform() < chance) {
      excess_ = proposed;
    } else {
      phase_.x = start_.x;
      phase_.v = -start_.v;
    }
    return chance;
  }

  void position(Vector& theta) const { frame_.unwhiten(phase_.x, 1, theta); }

 private:
  static constexpr double kTime = 1.7, kAcceptance = 0.8;

  double excess(Workspace& work) const {
    position(work.theta);
    return potential_() - dot(phase_.x, phase_.x) / 2;
  }

  // Steers the step size towards kAcceptance. Returns the positions visited, one a column.
  Matrix adapt(Index length, Workspace& work, Random& random) {
    Matrix visited(phase_.x.size(), length);
    for (Index i = 0; i < length; ++i) {
      const double error = advance(work, random) - kAcceptance;
      step_size_ = std::clamp(step_size_ * std::exp(error * 4 / (i + 5)), 1e-6, 2 * kTime);
      visited.col(i) = phase_.x;
    }
    return visited;
  }

  // Fits the frame to the draws, as far as they differ from it by more than their own noise.
  bool reshape(Matrix visited, Workspace& work) {
    const Index size = visited.rows(), count = visited.cols();
    Vector mean(size);
    mean = visited.rowwise().mean();
    visited.colwise() -= mean;
    const Matrix covariance = visited.lazyProduct(visited.transpose()) / count;
    const Matrix identity = Matrix::Identity(size, size);
    const double independent = count / 3.0, spread = covariance.trace();
    const auto trust = [](double noise, double seen) {
      return std::clamp(1 - noise / seen, 0.0, 0.9);
    };
    const double shift = trust(spread / independent, mean.squaredNorm());
    const double stretch =
        trust(square(spread) / independent, (covariance - identity).squaredNorm());
    if (!(shift + stretch > 0.5)) return false;

    position(work.theta);
    // Factorising a covariance as if it were a precision gives the root of its inverse.
    Gaussian inverse(size), inner(size);
    inverse.assign(stretch * covariance + (1 - stretch) * identity, mean);
    if (!inner.assign(inverse.root().lazyProduct(inverse.root().transpose()), mean)) return false;
    inner.centre = shift * mean;
    frame_.reshape(inner);
    frame_.whiten(work.theta, phase_.x);
    excess_ = excess(work);
    return true;
  }

  std::function<double()> potential_;  // at work.theta
  std::function<void()> gradient_;     // there, into work.a
  Gaussian frame_;
  Phase phase_, start_;
  double friction_, step_size_, excess_ = 0;
};

}  // namespace ulmc
