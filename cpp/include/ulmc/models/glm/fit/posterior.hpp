// A view of one arm's posterior, with what a chain needs (`Posterior` in sampling/posterior.hpp).
#pragma once

#include "ulmc/models/glm/fit/whitened_rows.hpp"

namespace ulmc {

struct GlmPosterior {
  const ArmData& data;
  const Expansion& expansion;
  const CurvatureEstimate& estimate;
  const Gaussian& part;
  Index end;  // only the rows below this number are used
  // Whether to subtract the remainder's gradient at the centre, which makes the centre the mode.
  // Stale quadratics would otherwise shift a cooled chain, whose draws should stay near the centre.
  bool is_centred = false;

  const Gaussian& gaussian() const { return part; }
  Rows rows() const { return {data.rows, data.rows.begin(), end}; }
  Shape shape() const {
    const bool is_gaussian = rows().size() == 0 || data.likelihood->is_gaussian();
    return {estimate.roughness, part.dimension(), rows().size(), is_gaussian};
  }

  // Each row's ℓ' at θ, less its quadratic's slope.
  const Batch::Array& row_remainders(const Vector& theta, Batch& batch) const {
    data.slopes(batch, theta);
    subtract_quadratics(batch, expansion.quadratics);
    return batch.slope;
  }

  void remainder(const Vector& theta, Index batch_size, Workspace& work, Random& random,
                 Vector& out) const {
    out.setZero();
    if (shape().is_gaussian) return;
    const auto add = [&] {
      Batch::Array at_centre;
      if (is_centred) at_centre = row_remainders(part.centre, work.batch);
      row_remainders(theta, work.batch);
      if (is_centred) work.batch.slope -= at_centre;
      work.batch.add_gradient(out);
    };
    if (estimate.importance && batch_size < rows().size()) {
      estimate.importance->visit(rows(), batch_size, work.batch, random, add);
    } else {
      visit_minibatch(rows(), batch_size, work, random, add);
    }
    if (data.noise != 1) out /= data.noise;
  }

  void gradient(const Vector& theta, Index batch_size, Workspace& work, Random& random,
                Vector& out) const {
    out.setZero();
    visit_minibatch(rows(), batch_size, work, random, [&] {
      data.slopes(work.batch, theta);
      work.batch.add_gradient(out);
    });
    if (data.folded) data.folded->add_gradient(theta, out);
    data.prior.gradient(theta, work.b);
    out = out / data.noise + work.b;
  }

  WhitenedRows whitened_rows() const { return {data, expansion.quadratics, part, rows()}; }

  double potential(const Vector& theta, Workspace& work) const {
    double loss = 0;
    visit_all(rows(), work.batch, [&] { loss += data.total_loss(work.batch, theta); });
    return data.potential(theta, loss);
  }

  Curvature curvature() const {
    // Where the likelihood has no bound, its curvature at the mode stands in, with a margin.
    const double bound = data.likelihood->curvature_bound();
    const double most = bound > 0
                            ? bound * data.feature_squares
                            : expansion.total.upper().trace() * (2 + estimate.roughness.stiffness);
    // One over the covariance's trace stands in for the least curvature.
    return {1 / part.root().squaredNorm(), most / data.noise + data.prior.curvature_bound()};
  }
};

}  // namespace ulmc
