// Stochastic-gradient Langevin dynamics on a perceptron's weights θ. A row's linear predictor is
// η = baseline_eta + unit × o, where o is the perceptron's output, and the potential is
//
//   U(θ) = prior precision × |θ - start|² / 2 + the sum of the rows' losses
//
// The prior is centred on the random start, since a prior centred on zero would make the hidden
// units alike. The noise amplitude is one over the rows' precision, like the paper's u = 1/L, so
// one step size serves any number of rows. The temperature is low, because the regression supplies
// the uncertainty.
#pragma once

#include "ulmc/models/glm/families/likelihood.hpp"
#include "ulmc/models/network/perceptron.hpp"
#include "ulmc/sampling/sampler.hpp"

namespace ulmc::network {

// One row of a minibatch.
struct Example {
  Index arm;
  Inputs inputs;
  double reward;
  double share;  // its fraction of the minibatch's total weight
};
using ExampleVisitor = std::function<void(const Example&)>;

// The posterior that the chain samples.
struct Target {
  // The rows' Fisher information about the output o.
  double information() const { return weight * curvature * square(unit); }
  double precision() const { return kLeastPrecision + information(); }

  const Likelihood& likelihood;
  double baseline_eta, unit;  // the intercept and the scale of η
  double curvature;           // a typical second derivative of the loss in η
  double weight;              // the sum of the rows' weights, each divided by its arm's dispersion
  std::function<void(const ExampleVisitor&)> visit_batch;
};

struct Stepping {
  bool operator==(const Stepping&) const = default;

  Scheme scheme;
  double step_size, friction, temperature;
};

class LayerChain {
 public:
  explicit LayerChain(Index units) : layer_(0, units), hidden_(layer_.units()) {}

  const Perceptron& layer() const { return layer_; }
  const Vector& position() const { return phase_.x; }
  // The mean of the recent states, which predicts better than any one of them.
  const Vector& mean() const { return mean_; }

  // The new inputs come before the last one, which is the bias.
  void add_inputs(Index count, Random& random) {
    const Index before = std::max<Index>(layer_.inputs() - 1, 0);
    splice(before * layer_.units(), /*removed=*/0, count * layer_.units(), /*sd=*/1, random);
    layer_ = Perceptron(layer_.inputs() + count, layer_.units());
  }

  void add_arms(Index count, Random& random) {
    splice(start_.size(), /*removed=*/0, count * layer_.units(), kOutputStartSd, random);
  }

  void remove_arm(Index arm, Random& random) {
    splice(layer_.head(arm), layer_.units(), /*added=*/0, /*sd=*/0, random);
  }

  // Estimates ∇U divided by the target's precision, with each row's residual clipped.
  void gradient(const Vector& theta, const Target& target, Vector& out) {
    out = (theta - start_) * (kPriorPrecision / target.precision());
    const double rows_fraction = target.information() / target.precision();
    target.visit_batch([&](const Example& row) {
      layer_.activate(theta, row.inputs, hidden_);
      const double eta = target.baseline_eta + target.unit * layer_.output(theta, hidden_, row.arm);
      const double slope = target.likelihood.slope_at(eta, row.reward);
      const double residual =
          std::clamp(slope / (target.curvature * target.unit), -kLargestResidual, kLargestResidual);
      layer_.add_gradient(theta, row.inputs, hidden_, row.arm, rows_fraction * row.share * residual,
                          out);
    });
  }

  void step(const Target& target, Stepping stepping, Random& random) {
    // An integrator is expensive to build, so the precision is rounded to a power of 2^(1/8). The
    // integrator is then rebuilt only when the precision has changed by about 9%.
    stepping.temperature /= std::exp2(std::round(8 * std::log2(target.precision())) / 8);
    if (!integrator_ || stepping != integrator_stepping_) {
      integrator_stepping_ = stepping;
      integrator_ = make_integrator(stepping.scheme, {stepping.step_size, stepping.friction,
                                                      /*noise_amplitude=*/1, stepping.temperature});
    }
    const auto force = [&](const Vector& theta, Vector& out) { gradient(theta, target, out); };
    run(*integrator_, phase_, std::ref(force), random, /*steps=*/1);
    if (++steps_ % kMeanPeriod == 0) update_mean();
  }

  void serialize(const Snapshot& snapshot) {
    snapshot("start", start_);
    snapshot("x", phase_.x);
    snapshot("v", phase_.v);
    snapshot("mean", mean_);
    snapshot("steps", steps_);
  }

 private:
  static constexpr Index kMeanPeriod = 4;        // steps between updates of the mean
  static constexpr double kLargestWeight = 1e6;  // beyond this, the chain has diverged

  void update_mean() {
    // A diverged chain restarts from the mean. Only a step size that the user set can cause that.
    if (!within(phase_.x, kLargestWeight)) {
      phase_.x = mean_;
      phase_.v.setZero();
    }
    // An exponential moving average, whose rate at the nth update is at least 2 / (n + 1).
    mean_ += (phase_.x - mean_) * std::max(kMeanRate, 8.0 / (steps_ + 4));
  }

  // At `first`, takes out `removed` weights and puts in `added` random ones.
  void splice(Index first, Index removed, Index added, double sd, Random& random) {
    const Index after = start_.size() - first - removed;
    for (Vector* each : {&start_, &phase_.x, &phase_.v, &phase_.gradient, &mean_}) {
      const Vector old = std::exchange(*each, Vector(first + added + after));
      each->head(first) = old.head(first);
      each->tail(after) = old.tail(after);
    }
    for (Index j = first; j < first + added; ++j) {
      start_[j] = sd * *random.normals(1);
      phase_.x[j] = start_[j];
      mean_[j] = start_[j];
    }
  }

  Perceptron layer_;
  Vector start_, mean_;
  Phase phase_{0};
  Index steps_ = 0;
  std::optional<Integrator> integrator_;
  Stepping integrator_stepping_{};
  Vector hidden_;  // scratch space
};

}  // namespace ulmc::network
