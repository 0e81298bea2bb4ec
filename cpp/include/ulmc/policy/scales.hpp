// Robust locations and scales of the features and the reward, pooled over the arms.
#pragma once

#include <algorithm>

#include "ulmc/models/likelihood.hpp"
#include "ulmc/random/engine.hpp"
#include "ulmc/support/table.hpp"

namespace ulmc {

struct Spread {
  double centre, scale;
  double energy;  // the mean square deviation, over the scale's square
};

class Scales {
 public:
  // Column `dimension` is the reward.
  explicit Scales(Index dimension)
      : sample_(dimension + 1), range_(dimension + 1), scale_(dimension + 1) {
    scale_.setOnes();
  }

  Index seen() const { return seen_; }

  // Zeroes the features that have never varied.
  void drop_unscaled(Vector& z) const {
    for (Index j = 1; j < z.size(); ++j) z[j] = range_[j] > 0 ? z[j] : 0;
  }

  // Returns whether the row shows that a column's scale is far off, so that it cannot wait.
  bool observe(const Vector& z, double reward, double weight, double memory) {
    weight_ += weight;
    reward_sum_ += weight * reward;
    // A uniform sample of all rows, or of about the last `memory`.
    const auto population =
        static_cast<std::uint64_t>(std::clamp<double>(++seen_, 1, memory + kRows));
    const auto slot = static_cast<Index>(mix(0, seen_) % population);
    if (sample_.size() < kRows || slot < kRows) {
      double* row = sample_.size() < kRows ? sample_.append() : sample_[slot];
      *std::copy_n(z.data(), z.size(), row) = reward;
    }
    long surprised = 0;
    // Later on a rough guess may stand, or wide sparse data would refit every arm on every row.
    const double slack = seen_ < kRows ? 1 : 4;
    const auto widen = [&](Index j, double value) {
      // The first departure from a constant is all there is to know of a column's scale.
      const double size = std::abs(value);
      surprised |=
          (range_[j] == 0) & (size > 0) & ((size > slack * scale_[j]) | (slack * size < scale_[j]));
      range_[j] = std::max(range_[j], size);
    };
    for (Index j = 0; j < z.size(); ++j) widen(j, z[j]);
    widen(z.size(), reward);
    return surprised;
  }

  void decay(double factor) {
    weight_ *= factor;
    reward_sum_ *= factor;
  }

  // The scale is the mean size of the deviations that are not zero: 0.8 sd for a normal column, and
  // the gap for a column of two values, however rare one is. `fallback` serves a constant column.
  Spread measure(Index column, bool centred, double fallback) {
    std::array<double, kRows> storage, sizes;
    const std::span values(storage.data(), sample_.size());
    for (Index i = 0; i < sample_.size(); ++i) values[i] = sample_[i][column];
    const double middle = centred && !values.empty() ? median(values) : 0;
    Index count = 0;
    for (const double value : values) {
      sizes[count] = std::abs(value - middle);
      count += value != middle;
    }
    if (count == 0) {
      const double range = middle == 0 ? range_[column] : 0;
      return {middle, scale_[column] = std::max(range > 0 ? range : fallback, 1 / kLargest), 0};
    }
    const double cap = 10 * median({sizes.data(), sizes.data() + count});
    double shift = 0, size = 0, squares = 0;
    for (const double value : values) {
      const double deviation = std::clamp(value - middle, -cap, cap);
      shift += deviation;
      size += std::abs(deviation);
      squares += square(deviation);
    }
    scale_[column] = std::max(size / count, 1 / kLargest);
    return {centred ? middle + shift / values.size() : 0, scale_[column],
            squares / values.size() / square(scale_[column])};
  }

  RewardSummary rewards(double typical) const {
    RewardSummary summary{weight_, weight_ > 0 ? reward_sum_ / weight_ : 0, typical, {}};
    for (Index i = 0; i < sample_.size(); ++i) {
      summary.sample.push_back(sample_[i][sample_.width() - 1]);
    }
    return summary;
  }

  void serialize(const Archive& archive) {
    archive("sample", sample_);
    archive.require(sample_.begin() == 0 && sample_.size() <= kRows, "sample");
    archive("range", range_);
    archive("scale", scale_);
    archive("weight", weight_);
    archive("reward_sum", reward_sum_);
    archive("seen", seen_);
  }

 private:
  static constexpr Index kRows = 128;

  static double median(std::span<double> values) {
    const auto middle = values.begin() + (values.size() - 1) / 2;
    // One-hot columns are mostly zeros, which counting finds faster than selection does.
    if (2 * std::count(values.begin(), values.end(), 0.0) > std::ssize(values)) return 0;
    std::nth_element(values.begin(), middle, values.end());
    return *middle;
  }

  Table sample_;
  Vector range_, scale_;  // the largest size seen, and the last scale measured
  double weight_ = 0, reward_sum_ = 0;
  Index seen_ = 0;
};

}  // namespace ulmc
