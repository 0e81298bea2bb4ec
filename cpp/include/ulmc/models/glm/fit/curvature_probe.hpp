// Measures how far a posterior is from its Gaussian part, from the data alone: a step size that
// followed the chain's own states would bias it. Like a refit, it can stop between batches.
#pragma once

#include "ulmc/gradients/importance.hpp"
#include "ulmc/models/glm/fit/evidence.hpp"
#include "ulmc/sampling/posterior.hpp"

namespace ulmc {

// The size of a row's whitened remainder two sd from the centre, given its predictor's sd and its
// loss's slope there. A steep wall is capped at the force that stops the chain from climbing it.
struct RowForce {
  static double reach(double sd) { return std::min(2 * sd, 30.0); }

  static double of(double eta, double sd, double weight, Site site, double below, double above) {
    const double error = std::max(std::abs(below - site.slope(eta - reach(sd))),
                                  std::abs(above - site.slope(eta + reach(sd))));
    return sd * std::min(weight * error, 1 + weight * site.curvature * reach(sd));
  }
};

struct CurvatureEstimate {
  Roughness roughness;
  std::optional<Importance> importance;  // if a few rows carry most of the remainder
};

class CurvatureProbe {
 public:
  explicit CurvatureProbe(Index first_row) : importance_(first_row), cursor_(first_row) {}

  // Spends from `budget`; true once every row is scored. `spread` widens the Gaussian part.
  bool advance(const Evidence& evidence, const Table& sites, const Gaussian& gaussian,
               double spread, Batch& batch, double& budget) {
    if (budget <= 0) return false;
    const Index dimension = gaussian.dimension();
    const Matrix probes = make_probes(gaussian, spread);
    for (; cursor_ < evidence.rows.end(); cursor_ += batch.size()) {
      if (budget <= 0) return false;
      batch.gather_run(evidence.rows, cursor_, evidence.rows.end());
      budget -= batch.size() * (kProbes + 20.0) * (dimension + 8);
      const Matrix projected = probes * batch.run_features();
      const Batch::Array sd = projected.colwise().norm();
      batch.predict(gaussian.centre, evidence.offsets);
      const Batch::Array eta = batch.eta, reach = sd.unaryExpr(&RowForce::reach);
      Batch::Array below, above;
      batch.eta = eta - reach;
      evidence.likelihood->evaluate(&Likelihood::slope, batch, below);
      batch.eta = eta + reach;
      evidence.likelihood->evaluate(&Likelihood::slope, batch, above);
      for (Index i = 0; i < batch.size(); ++i) {
        const double force = RowForce::of(eta[i], sd[i], batch.weight[i] / evidence.noise,
                                          Site::of(sites, batch.number(i)), below[i], above[i]);
        importance_.append(force);
        sum_ += force;
        squares_ += square(force);
        strongest_ = std::max(strongest_, force);
      }
      widest_ = std::max(widest_, sd.maxCoeff());
    }
    return true;
  }

  CurvatureEstimate estimate(Index rows, Index dimension) && {
    // Either one row is a wall, or many weak ones add up to one, no stiffer than the widest row.
    const double stiffness = std::max(square(strongest_), std::min(sum_, square(widest_)));
    // Drawing by importance costs about as much as three uniform rows, and misses the cache more.
    if (rows * squares_ <= std::max<double>(3 * square(sum_), dimension)) {
      return {{stiffness, rows * squares_ / dimension}, {}};
    }
    return {{stiffness, square(sum_) / dimension}, std::move(importance_)};
  }

  bool fits(const Table& rows) const {
    return rows.begin() <= cursor_ && cursor_ <= rows.end() &&
           importance_.covers(rows.begin(), cursor_);
  }

  void serialize(const Snapshot& snapshot) {
    snapshot("importance", importance_);
    snapshot("cursor", cursor_);
    snapshot("sum", sum_);
    snapshot("squares", squares_);
    snapshot("strongest", strongest_);
    snapshot("widest", widest_);
  }

 private:
  static constexpr Index kProbes = 16;

  // |probes z| is the sd of z·θ: exactly up to kProbes dimensions, and to about 20% beyond.
  static Matrix make_probes(const Gaussian& gaussian, double spread) {
    const Index dimension = gaussian.dimension();
    if (dimension <= kProbes) return spread * gaussian.root().transpose();
    Matrix probes(kProbes, dimension);
    Vector signs(dimension), probe(dimension);
    for (Index i = 0; i < kProbes; ++i) {
      for (Index j = 0; j < dimension; ++j) signs[j] = mix(i, j) >> 63 ? 1 : -1;
      gaussian.colour(signs, probe);
      probes.row(i) = spread / std::sqrt(kProbes) * probe;
    }
    return probes;
  }

  Importance importance_;
  Index cursor_;
  double sum_ = 0, squares_ = 0, strongest_ = 0, widest_ = 0;
};

}  // namespace ulmc
