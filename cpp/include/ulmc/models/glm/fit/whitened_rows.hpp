// A regression's rows in the coordinates y that whiten its Gaussian part, where θ = m + S y. With
// u = Sᵀz, a row's η is its value at the centre plus u·y, and the remainder's full gradient is
//
//   Σ w [ℓ'(η) - q'(η)] u
//
// So a step needs no product with S. The rows are in single precision, which halves the memory that
// a step reads. They are for a chain with a Metropolis test, which corrects any error of a force.
#pragma once

#include "ulmc/models/glm/fit/curvature_probe.hpp"

namespace ulmc {

class WhitenedRows {
 public:
  WhitenedRows(const ArmData& data, const Table& quadratics, const Gaussian& part, Rows rows)
      : likelihood_(*data.likelihood), y_(part.dimension()), total_(part.dimension()) {
    const Index dimension = part.dimension();
    const Index length = std::clamp<Index>(kBlockValues / dimension / 16 * 16, 16, Table::kChunk);
    Vector z(dimension), u(dimension);
    Batch batch;
    for (Index first = rows.begin; first < rows.end; first += length) {
      const Index count = std::min(length, rows.end - first);
      batch.gather(rows.table, count,
                   [&](Index i) { return std::pair(first + i, 1 / data.noise); });
      batch.predict(part.centre, data.offsets);
      Block& block = blocks_.emplace_back(Eigen::MatrixXf(count, dimension), batch.eta,
                                          batch.reward, batch.weight, batch.eta, batch.eta);
      for (Index i = 0; i < count; ++i) {
        std::copy_n(batch.features(i), dimension, z.data());
        part.pull_back(z, 1, u);
        block.rows.row(i) = u.cast<float>();
        const Quadratic quadratic = Quadratic::of(quadratics, first + i);
        block.slope[i] = quadratic.slope(batch.eta[i]);
        block.curvature[i] = quadratic.curvature;
      }
      Heartbeat::report(count * square(dimension));
    }
  }

  void remainder(const Vector& y, Batch& batch, Vector& out) {
    y_ = y.cast<float>();
    out.setZero();
    for (const Block& block : blocks_) {
      Heartbeat::report(block.rows.size() + 16.0 * block.rows.rows());
      per_row_.noalias() = block.rows * y_;
      const auto change = per_row_.array().cast<double>();
      const Index count = per_row_.size();
      batch.eta = block.eta + change;
      batch.slope.resize(count);
      likelihood_.slope({batch.eta.data(), count}, {block.reward.data(), count},
                        {batch.slope.data(), count});
      batch.slope = block.weight * (batch.slope - block.slope - block.curvature * change);
      per_row_ = batch.slope.min(kLargestSlope).max(-kLargestSlope).cast<float>();
      total_.noalias() = block.rows.transpose() * per_row_;
      out += total_.cast<double>();
    }
  }

 private:
  // A block stays in the cache between its two uses.
  static constexpr Index kBlockValues = 1 << 15;
  static constexpr double kLargestSlope = 1e25;  // A force of that size is clipped in any case.

  struct Block {
    Eigen::MatrixXf rows;
    Eigen::ArrayXd eta, reward, weight;  // η is at the centre
    Eigen::ArrayXd slope, curvature;     // of each row's quadratic, there
  };

  const Likelihood& likelihood_;
  std::vector<Block> blocks_;
  // Scratch space.
  Eigen::VectorXf y_, total_;
  Eigen::Matrix<float, Eigen::Dynamic, 1, 0, Table::kChunk> per_row_;
};

}  // namespace ulmc
