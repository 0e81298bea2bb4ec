// A Regression as a chain sees it.
#pragma once

#include "ulmc/posterior/regression.hpp"

namespace ulmc {

class RegressionTarget {
 public:
  static RegressionTarget current(const RegressionModel& model, const Regression& arm) {
    return {model, arm, arm.gaussian_, arm.rows_.end()};
  }

  // As it was when the arm's epoch began, for a preconditioned chain with the control variate.
  static RegressionTarget settled(const RegressionModel& model, const Regression& arm) {
    if (!arm.settled_) return current(model, arm);
    return {model, arm, *arm.settled_, arm.settled_end_};
  }

  const Gaussian& gaussian() const { return gaussian_; }
  const Vector& centre() const { return gaussian_.centre(); }

  void colour(const Vector& xi, Vector& out) const {
    Heartbeat::report(square(xi.size()));
    gaussian_.colour(xi, out);
  }
  void whiten(const Vector& g, Vector& out) const { gaussian_.whiten(g, out); }

  void remainder(const Vector& theta, Index batch_size, Workspace& work, Random& random,
                 Vector& out) const {
    out.setZero();
    if (is_gaussian()) return;
    const auto add = [&] {
      add_remainder(work.batch, *model_.likelihood, arm_.sites_, theta, out);
    };
    if (arm_.importance_ && batch_size < rows()) {
      arm_.importance_->visit(arm_.rows_, end_, batch_size, work.batch, random, add);
    } else {
      visit_minibatch(arm_.rows_, end_, batch_size, work, random, add);
    }
  }

  void add_gaussian_gradient(const Vector& theta, Workspace& work, Vector& out) const {
    Heartbeat::report(4 * square(theta.size()));
    model_.prior.gradient(theta, work.b);
    out += work.b;
    arm_.total_.add_gradient(theta, 1 / arm_.noise_, out);
  }

  void minibatch_gradient(const Vector& theta, Index batch_size, Workspace& work, Random& random,
                          Vector& out) const {
    out.setZero();
    visit_minibatch(arm_.rows_, end_, batch_size, work, random,
                    [&] { add_loss_gradient(work.batch, *model_.likelihood, theta, out); });
    if (arm_.folded_) arm_.folded_->add_gradient(theta, 1, out);
    model_.prior.gradient(theta, work.b);
    out = out / arm_.noise_ + work.b;
  }

  double potential(const Vector& theta, Workspace& work) const {
    double loss = arm_.folded_ ? arm_.folded_->value(theta) : 0;
    visit_all(arm_.rows_, end_, work.batch,
              [&] { loss += work.batch.loss(*model_.likelihood, theta); });
    return model_.prior.value(theta) + loss / arm_.noise_;
  }

  bool is_gaussian() const { return rows() == 0 || model_.likelihood->is_gaussian(); }
  Index rows() const { return end_ - arm_.rows_.begin(); }
  Roughness roughness() const { return arm_.roughness_; }

  double curvature_bound() const {
    // Where the likelihood has no bound, its curvature at the mode stands in, with a margin.
    const double bound = model_.likelihood->curvature_bound();
    const double data = bound > 0 ? bound * arm_.feature_squares_
                                  : arm_.total_.upper().trace() * (2 + arm_.roughness_.stiffness);
    return data / arm_.noise_ + model_.prior.curvature_bound();
  }

  double variance_bound() const { return gaussian_.root().squaredNorm(); }

 private:
  RegressionTarget(const RegressionModel& model, const Regression& arm, const Gaussian& gaussian,
                   Index end)
      : model_(model), arm_(arm), gaussian_(gaussian), end_(end) {}

  const RegressionModel& model_;
  const Regression& arm_;
  const Gaussian& gaussian_;
  Index end_;
};

}  // namespace ulmc
