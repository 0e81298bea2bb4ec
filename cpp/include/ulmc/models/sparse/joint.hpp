// One arm's dense and sparse coefficients together, as a chain sees them: whitened by their
// Gaussian parts, and coupled by the stored rows. Rows that are no longer stored count by their
// sites.
#pragma once

#include "ulmc/models/glm/coordinates.hpp"
#include "ulmc/models/glm/fit/posterior.hpp"
#include "ulmc/models/sparse/rows.hpp"

namespace ulmc {

class JointPosterior {
 public:
  JointPosterior(GlmPosterior dense, const Coordinates& coordinates, const SparseWeights& weights,
                 const SparseRows& rows, Index arm)
      : dense_(dense),
        origin_(coordinates.reward_origin()),
        width_(dense.part.dimension()),
        noise_(weights.arms()[arm].noise),
        work_(width_),
        theta_(width_),
        gradient_(width_),
        part_(width_) {
    std::vector<Cell> rest;
    for (Index slot = 0; slot < weights.features.size(); ++slot) {
      const Variances variances = weights.variances(weights.features.field(slot));
      background_.push_back(weights.prior(slot, variances, arm));
      rest.push_back(weights.cell(slot, arm));
      const Normal found = weights.posterior(background_.back(), rest.back(), arm);
      frame_.push_back({found.mean, std::sqrt(found.variance)});
    }
    for (const SparseRow& row : rows) {
      if (row.arm != arm) continue;
      coordinates.encode(row.dense, rows_.emplace_back(&row, Vector(width_)).second);
      for (const auto& [slot, field, value, precision, pull] : row.entries) {
        rest[slot].precision -= precision;
        rest[slot].pull -= pull;
      }
    }
    for (Index slot = 0; slot < std::ssize(rest); ++slot)
      background_[slot] = weights.posterior(background_[slot], rest[slot], arm);
    sparse.resize(rest.size());
  }

  Index dimension() const { return width_ + std::ssize(frame_); }

  // Sets `sparse`, and returns the dense coefficients.
  Vector& unwhiten(const Vector& y) {
    dense_.part.unwhiten(part_ = y.head(width_), 1, theta_);
    for (Index j = 0; j < std::ssize(frame_); ++j)
      sparse[j] = frame_[j].centre + frame_[j].sd * y[width_ + j];
    return theta_;
  }

  void gradient(const Vector& y, Random& random, Vector& out) {
    Heartbeat::report(20.0 * y.size());
    unwhiten(y);
    dense_.remainder(theta_, kAllRows, work_, random, gradient_);
    double* slopes = out.data() + width_;
    for (std::size_t j = 0; j < sparse.size(); ++j)
      slopes[j] = (sparse[j] - background_[j].mean) / background_[j].variance;
    for (Index first = 0; first < std::ssize(rows_); first += kRun)
      couple(std::span(rows_).subspan(first, std::min(kRun, std::ssize(rows_) - first)), slopes);
    dense_.part.pull_back(gradient_, 1, part_);
    out.head(width_) = part_ + y.head(width_);
    for (std::size_t j = 0; j < sparse.size(); ++j) slopes[j] *= frame_[j].sd;
  }

  std::vector<double> sparse;

 private:
  static constexpr Index kRun = 128;
  using Row = std::pair<const SparseRow*, Vector>;
  struct Axis {
    double centre, sd;
  };

  // The dense part holds each row at a fixed offset. That term gives way to the row's true loss.
  void couple(std::span<const Row> rows, double* slopes) {
    const Index size = std::ssize(rows);
    double eta[2 * kRun], reward[2 * kRun], slope[2 * kRun];
    for (Index i = 0; i < size; ++i) {
      const auto& [row, z] = rows[i];
      double total = origin_ + dot(z, theta_);
      eta[size + i] = total + row->offset;
      reward[i] = reward[size + i] = row->reward;
      total += row->drift;
      for (const auto& entry : row->entries) total += entry.value * sparse[entry.slot];
      eta[i] = total;
      Heartbeat::report(4.0 * row->size());
    }
    dense_.data.likelihood->slope({eta, 2 * size}, {reward, 2 * size}, {slope, 2 * size});
    for (Index i = 0; i < size; ++i) {
      const auto& [row, z] = rows[i];
      const double weight = row->weight / noise_;
      for (const auto& entry : row->entries) slopes[entry.slot] += weight * slope[i] * entry.value;
      add_scaled(gradient_.data(), weight * (slope[i] - row->share * slope[size + i]), z.data(),
                 width_);
    }
  }

  GlmPosterior dense_;
  double origin_;  // from which the dense part's η is measured
  Index width_;
  double noise_;
  std::vector<Axis> frame_;
  std::vector<Normal> background_;  // the prior, times the sites of the rows that are gone
  std::vector<Row> rows_;
  Workspace work_;
  Vector theta_, gradient_, part_;
};

}  // namespace ulmc
