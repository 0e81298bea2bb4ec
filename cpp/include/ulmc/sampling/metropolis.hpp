// The split scheme with full gradients and a Metropolis test, which removes the step's bias.
//
// This is generalised Hamiltonian Monte Carlo. It runs on ξ, which is θ whitened by the Gaussian
// part, and then by a second Gaussian, the `frame`. Friction acts between trajectories, not within
// them: the flow is then a rotation, which travels further and is accepted more often. The rotation
// leaves the standard Gaussian invariant, so a trajectory is accepted with probability min(1,
// exp(-Δ)), where
//
//   Δ = the change in the remainder U - |ξ|²/2, plus the kinetic energy that the kicks added
//
// That holds for any frame, so warm-up fits the frame to the bulk of the posterior.
#pragma once

#include "ulmc/precondition/dense.hpp"
#include "ulmc/sampling/chain.hpp"

namespace ulmc {

template <class P>
concept HasDensity = requires(P posterior, const Vector& theta, Workspace& work) {
  { posterior.potential(theta, work) } -> std::same_as<double>;
  posterior.whitened_rows().remainder(theta, work.batch, work.a);
};

class MetropolisChain {
 public:
  // Whether to use this chain. Unless the user chose the gradient, that is when full gradients are
  // affordable, or when a minibatch would need over an eighth of the rows anyway.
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
        remainder_gradient_([&, rows = posterior.whitened_rows()](const Vector& y) mutable {
          rows.remainder(y, work.batch, work.a);
        }),
        part_(posterior.gaussian()),
        frame_(Gaussian::standard(part_.dimension())),
        y_(part_.dimension()),
        phase_(frame_.dimension()),
        start_(phase_),
        friction_(friction),
        step_size_(step_size) {
    // Chains start apart, for R-hat. A start with a far higher remainder than the centre's could
    // get stuck, so it is moved towards the centre. The negated comparison also catches NaN.
    const double at_mode = remainder_at_position(work);
    random.fill_normal(phase_.v);
    random.fill_normal(phase_.x);
    remainder_ = remainder_at_position(work);
    while (!(remainder_ < at_mode + 10) && phase_.x.norm() > 1e-9) {
      phase_.x /= 2;
      remainder_ = remainder_at_position(work);
    }
    // Warm-up: refit the frame in doubling windows until it settles, then tune the step again.
    for (const Index length : {100, 200, 400}) {
      if (!refit_frame(adapt(length, work, random), work)) break;
    }
    adapt(100, work, random);
  }

  // One trajectory; returns its probability of acceptance.
  double advance(Workspace& work, Random& random) {
    const double time = kTime * (0.6 + 0.8 * random.uniform());
    const double steps = std::min(std::ceil(time / step_size_), 256.0);
    // An occasional short step gets the chain out of corners that are stiffer than the rest.
    const double step = std::min(time / steps, step_size_) * (random.uniform() < 0.1 ? 0.25 : 1);
    // Friction is a partial refreshment of the velocity.
    const double persistence = std::exp(-friction_ * time);
    random.fill_normal(work.b);
    phase_.v = persistence * phase_.v + std::sqrt(1 - square(persistence)) * work.b;
    double kinetic = 0;
    auto force = [&](const Vector& xi, Vector& out) {
      leave_frame(xi);
      remainder_gradient_(y_);
      ++work.gradients;
      work.a += y_;
      if (is_reshaped_) {
        frame_.pull_back(work.a, 1, out);
      } else {
        out = work.a;
      }
      out -= xi;
      clip_force(out, step);
      kinetic += step * (step * dot(out, out) / 2 - dot(out, phase_.v));
    };
    start_ = phase_;
    Ubu::split({.step_size = step, .friction = 0})
        .run(phase_, std::ref(force), random, static_cast<Index>(steps));
    const double proposed = remainder_at_position(work);
    const double change = proposed - remainder_ + kinetic;
    const double chance = std::isnan(change) ? 0 : std::exp(-std::max(change, 0.0));
    if (random.uniform() < chance) {
      remainder_ = proposed;
    } else {
      phase_.x = start_.x;
      phase_.v = -start_.v;
    }
    return chance;
  }

  double step_size() const { return step_size_; }
  void position(Vector& theta) {
    leave_frame(phase_.x);
    part_.unwhiten(y_, 1, theta);
  }

 private:
  static constexpr double kTime = 1.7;        // a trajectory's mean duration
  static constexpr double kAcceptance = 0.8;  // the target rate

  // Sets `y_`. Until the frame's covariance has been refitted, that takes no product.
  void leave_frame(const Vector& xi) {
    if (is_reshaped_) return frame_.unwhiten(xi, 1, y_);
    y_ = frame_.centre + xi;
  }

  // U - |ξ|²/2 at the current position.
  double remainder_at_position(Workspace& work) {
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

  // Moves the frame towards the draws' mean and covariance. Each move is shrunk, as in James-Stein
  // estimation, by the Monte Carlo noise in it. Returns whether the frame changed.
  bool refit_frame(Matrix visited, Workspace& work) {
    const Index size = visited.rows(), count = visited.cols();
    Vector mean(size);
    mean = visited.rowwise().mean();
    visited.colwise() -= mean;
    const Matrix covariance = visited * visited.transpose() / count;
    const Matrix identity = Matrix::Identity(size, size);
    const double effective_draws = count / 3.0;  // an assumed effective sample size
    const double total_variance = covariance.trace();
    const auto shrinkage_weight = [](double noise, double observed) {
      return std::clamp(1 - noise / observed, 0.0, 0.9);
    };
    const double mean_weight =
        shrinkage_weight(total_variance / effective_draws, mean.squaredNorm());
    // Fewer draws than dimensions say too little of a covariance to pay for its products.
    const double covariance_weight =
        count < size ? 0
                     : shrinkage_weight(square(total_variance) / effective_draws,
                                        (covariance - identity).squaredNorm());
    if (!(mean_weight + covariance_weight > 0.5)) return false;

    leave_frame(phase_.x);
    Gaussian inner = Gaussian::standard(size);
    if (covariance_weight > 0) {
      // Factorising a covariance as if it were a precision gives the root of its inverse.
      Gaussian inverse(size);
      inverse.assign(covariance_weight * covariance + (1 - covariance_weight) * identity, mean);
      if (!inner.assign(inverse.root() * inverse.root().transpose(), mean)) return false;
      is_reshaped_ = true;
    }
    inner.centre = mean_weight * mean;
    frame_.reshape(inner);
    frame_.whiten(y_, phase_.x);
    remainder_ = remainder_at_position(work);
    return true;
  }

  std::function<double()> potential_;                      // at work.theta
  std::function<void(const Vector&)> remainder_gradient_;  // in y, into work.a
  const Gaussian& part_;
  Gaussian frame_;
  bool is_reshaped_ = false;  // whether the frame's covariance is other than the identity
  Vector y_;                  // θ whitened by the Gaussian part alone
  Phase phase_, start_;
  double friction_, step_size_, remainder_ = 0;
};

}  // namespace ulmc
