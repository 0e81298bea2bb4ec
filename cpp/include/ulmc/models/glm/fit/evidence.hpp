// Everything that defines one arm's posterior: likelihood, prior, noise and data.
#pragma once

#include "ulmc/gradients/minibatch.hpp"
#include "ulmc/models/glm/families/likelihood.hpp"
#include "ulmc/models/glm/fit/prior.hpp"
#include "ulmc/models/glm/fit/quadratic.hpp"
#include "ulmc/precondition/dense.hpp"

namespace ulmc {

struct Evidence {
  Evidence(std::shared_ptr<const Likelihood> family, Prior given, double variance)
      : likelihood(std::move(family)),
        prior(std::move(given)),
        noise(variance),
        rows(dimension() + 2) {}

  Index dimension() const { return prior.mean.size(); }

  // `age` is the share of the row that is not yet forgotten.
  void record(const Vector& z, double reward, double weight, double age, bool stored,
              double offset) {
    if (stored) {
      offsets.append(rows.end(), offset);
      std::ranges::copy(std::array{reward, weight}, std::copy_n(z.data(), z.size(), rows.append()));
    }
    count += age;
    total_weight += weight;
    reward_squares += weight * square(reward);
    feature_squares += weight * dot(z, z);
  }

  void slopes(Batch& batch, const Vector& theta) const {
    batch.predict(theta, offsets);
    likelihood->evaluate(&Likelihood::slope, batch, batch.slope);
  }

  double total_loss(Batch& batch, const Vector& theta) const {
    batch.predict(theta, offsets);
    likelihood->evaluate(&Likelihood::loss, batch, batch.slope);
    return (batch.weight * batch.slope).sum();
  }

  // Multiplies every weight. Rows that came `lifetime` ticks ago expire.
  void decay(double factor, double ticks, Index lifetime) {
    for (Index row = rows.begin(); row < rows.end(); ++row) rows[row][dimension() + 1] *= factor;
    if (folded) folded->scale(factor);
    for (double* sum : {&count, &total_weight, &withheld, &reward_squares, &feature_squares})
      *sum *= factor;
    ends_.insert(ends_.end(), static_cast<Index>(std::min(ticks, lifetime + 1.0)), rows.end());
    if (std::ssize(ends_) <= lifetime) return;
    expired_ = ends_.end()[-lifetime - 1];
    ends_.erase(ends_.begin(), ends_.end() - lifetime);
  }

  bool has_surplus(Index max_history) const {
    return rows.size() > max_history || 4 * (expired_ - rows.begin()) > rows.size();
  }

  // The first row worth keeping. Folding a quarter more than is needed leaves room to grow.
  Index first_kept(Index max_history) const {
    const Index kept = rows.size() > max_history ? max_history - max_history / 4 : rows.size();
    return std::clamp(expired_, rows.end() - kept, rows.end());
  }

  // U, given the stored rows' loss.
  double potential(const Vector& theta, double loss) const {
    return prior.value(theta) + (loss + (folded ? folded->value(theta) : 0)) / noise;
  }

  // Sets `gaussian` to the prior times exp(-sites / noise), and returns the squared distance, in
  // sds, from its centre to `point`.
  double combine(const Quadratic& sites, Gaussian& gaussian, Vector point) const {
    Matrix precision = sites.upper().transpose() / noise;
    prior.add_precision(precision);
    Vector pull(dimension());
    pull = prior.precision_times(prior.mean) - sites.linear() / noise;
    if (!gaussian.assign(std::move(precision), pull)) {
      fail("the posterior overflows: rescale the features, rewards, weights or prior");
    }
    gaussian.whiten(point, pull);
    return dot(pull, pull);
  }

  void serialize(const Snapshot& snapshot) {
    snapshot("prior", prior);
    snapshot("noise", noise);
    snapshot("rows", rows);
    offsets.serialize(snapshot, rows.end());
    snapshot.optional("folded", folded, dimension());
    snapshot("count", count);
    snapshot("weight", total_weight);
    snapshot.unless_zero("withheld", withheld);
    snapshot("reward_squares", reward_squares);
    snapshot("feature_squares", feature_squares);
    snapshot("ends", ends_);
    snapshot("expired", expired_);
  }

  std::shared_ptr<const Likelihood> likelihood;
  Prior prior;
  double noise;  // the loss is divided by it
  Table rows;
  Offsets offsets;
  std::optional<Quadratic> folded;  // the sites of the rows no longer stored
  double count = 0, total_weight = 0, reward_squares = 0, feature_squares = 0;
  double withheld = 0;  // weight that was observed, but not trusted

 private:
  std::vector<double> ends_;  // rows.end() at each recent tick
  Index expired_ = 0;
};

// Every row's loss expanded to second order, near `point`.
struct Expansion {
  explicit Expansion(Index dimension) : total(dimension), point(dimension) {}

  void serialize(const Snapshot& snapshot) {
    snapshot("sites", sites);
    snapshot("total", total);
    snapshot("point", point);
  }

  Table sites{2};
  Quadratic total;  // all the sites, those of folded rows too
  Vector point;
};

}  // namespace ulmc
