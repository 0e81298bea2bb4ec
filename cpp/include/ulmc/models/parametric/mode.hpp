// Finds a posterior's mode, and its curvature there, from gradients alone.
//
// Curvature comes from differences of the gradient. The rows' outer products are cheaper, but
// vanish with few rows, and are wrong by any factor when the likelihood misjudges the noise. They
// serve only where the curvature is not positive.
#pragma once

#include "ulmc/models/parametric/posterior.hpp"

namespace ulmc {

class ModeSearch {
 public:
  // The potential is that of the prior and of `rows`. A clamped gradient has no curvature to go by,
  // so the search treats an overflow as undefined.
  ModeSearch(ParametricPosterior posterior, Rows rows, Batch& batch)
      : posterior_(posterior), rows_(rows), batch_(batch), size_(posterior.dimension()) {
    posterior_.clamps = false;
  }

  Vector rows_gradient(const Vector& theta) const {
    Vector out(size_);
    visit_all(rows_, batch_, [&] { posterior_.add(batch_, theta, 1, out); });
    return out;
  }

  Vector gradient(const Vector& theta) const {
    Vector out(size_);
    posterior_.background(theta, out);
    out += rows_gradient(theta);
    return out;
  }

  // Moves `frame` to the Laplace approximation. Returns the point at which that was expanded.
  Vector run(Gaussian& frame) const {
    Vector point = beside_centre(frame), whitened(size_);
    for (Index pass = 0, stalls = 0; pass < kMostPasses; ++pass) {
      const double change = expand_at(point, frame);
      frame.whiten(point, whitened);
      const double decrement = dot(whitened, whitened);
      if (change < kSettled * size_ && decrement < kSettled * (1 + 0.1 * size_)) return point;
      // At a kink, or in a funnel, the slope never vanishes.
      if (square(descend(point, frame.centre, decrement)) * decrement < square(kSettled) &&
          ++stalls > 3)
        break;
    }
    if (gradient(point).cwiseProduct(point).cwiseAbs().maxCoeff() > kLost) {
      fail(
          "the search for the posterior's mode ended far from any: check the sign of gradient, "
          "which is that of the log likelihood, and that prior_mean suits the features");
    }
    frame.centre = point;
    return point;
  }

  // Makes `frame` the potential's expansion at `point`, and returns the squared change in its
  // shape.
  double expand_at(const Vector& point, Gaussian& frame) const {
    const Vector slope = gradient(point);
    const double change =
        expand(frame, point, slope, [&](const Vector& at) { return gradient(at); });
    if (std::isinf(change)) use_outer_products(frame, point, slope);
    return change;
  }

  // Makes `frame` the Gaussian that has a potential's slope and curvature at `point`. Returns the
  // squared change in its shape, or infinity, with `frame` as it was, if there is no such Gaussian.
  static double expand(Gaussian& frame, const Vector& point, const Vector& slope,
                       const std::function<Vector(const Vector&)>& gradient) {
    const Index size = point.size();
    Matrix hessian(size, size);
    Vector probe(size), column(size);
    for (Index j = 0; j < size; ++j) {
      shorten(kReach, [&](double reach) {
        probe = gradient(probe = point + reach * frame.root().col(j)) - slope;
        frame.pull_back(probe, 1 / reach, column);
        return square(reach) * column[j];
      });
      hessian.col(j) = column;
    }
    double change = 0;
    for (Index j = 0; j < size; ++j) {
      for (Index i = j; i < size; ++i) {
        hessian(i, j) = (hessian(i, j) + hessian(j, i)) / 2;
        change += square(hessian(i, j) - (i == j));
      }
    }
    Gaussian inner(size);
    frame.pull_back(slope, -1, column);
    if (!inner.assign(std::move(hessian), column)) return INFINITY;
    frame.centre = point;
    frame.reshape(inner);
    return change;
  }

 private:
  static constexpr Index kMostPasses = 100;
  // In sds. Shorter probes drown in single-precision gradients; longer ones meet another curvature.
  static constexpr double kReach = 0.25;
  // In squared sds. A looser fit costs the chain steps; a tighter one costs passes over the rows.
  static constexpr double kSettled = 0.05;

  // Past this slope times position, rounding the position moves the potential by about one. A
  // stall at a kink or in a funnel leaves far less.
  static constexpr double kLost = 1e15;

  // Shortens a move until it is within an sd, however wrong the frame's idea of one is. `attempt`
  // makes the move, and returns its product with the change in the gradient.
  static void shorten(double reach, auto attempt) {
    for (;; reach /= 8) {
      try {
        if (std::abs(attempt(reach)) < 1 || reach < 1e-12) return;
      } catch (const UndefinedGradient&) {
        if (reach < 1e-12) throw;
      }
    }
  }

  // A start beside the centre leaves a saddle, which a symmetric model has at zero.
  Vector beside_centre(const Gaussian& frame) const {
    const Vector slope = gradient(frame.centre);
    Vector point(size_), jitter(size_);
    for (Index j = 0; j < size_; ++j) jitter[j] = (mix(rows_.end, j) >> 11) * 0x1p-52 - 1;
    shorten(0.05, [&](double reach) {
      frame.unwhiten(jitter, reach, point);
      return (gradient(point) - slope).dot(point - frame.centre);
    });
    return point;
  }

  void use_outer_products(Gaussian& frame, const Vector& point, const Vector& slope) const {
    Matrix precision(size_, size_);
    Vector here(size_), there(size_), probe(size_);
    posterior_.background(point, here);
    for (Index j = 0; j < size_; ++j) {
      const double reach = posterior_.prior.sd[j];
      (probe = point)[j] += reach;
      posterior_.background(probe, there);
      precision.col(j) = (there - here) / reach;
    }
    visit_all(rows_, batch_, [&] {
      const Matrix each = posterior_.losses(batch_, point);
      for (Index i = 0; i < batch_.size(); ++i) {
        for (Index j = 0; j < size_; ++j)
          precision.col(j) += posterior_.weight(batch_, i) * each(j, i) * each.col(i);
      }
    });
    if (!frame.assign(std::move(precision), slope)) {
      fail("the posterior overflows: rescale the features, rewards, weights or prior");
    }
    frame.centre = point - frame.centre;
  }

  // Moves `point` towards `goal`, or past it, to where the potential stops falling. Without its
  // values a plateau would pass for the minimum, so the search starts near and doubles its stride.
  // Returns the share of the way that it went.
  double descend(Vector& point, const Vector& goal, double decrement) const {
    Vector direction(size_), trial(size_);
    direction = goal - point;
    double low = 0, high = INFINITY, t = std::min(1.0, 2 / std::sqrt(decrement));
    for (int tries = 0; tries < 100 && high - low > 0.01 * low; ++tries) {
      double slope = INFINITY;
      try {
        slope = dot(direction, gradient(trial = point + t * direction));
      } catch (const UndefinedGradient&) {  // too far
      }
      (slope <= 0.1 * decrement ? low : high) = t;
      if (low == t && slope >= -0.2 * decrement) break;
      t = !std::isinf(high) ? (low + high) / 2 : t < 1 ? std::min(2 * t, 1.0) : 2 * t;
    }
    point += low * direction;
    return low;
  }

  ParametricPosterior posterior_;
  Rows rows_;
  Batch& batch_;
  Index size_;
};

}  // namespace ulmc
