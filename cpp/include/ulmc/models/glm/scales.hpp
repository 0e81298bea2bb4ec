// Robust locations and scales of the features and the reward, pooled over the arms.
#pragma once

#include "ulmc/models/glm/coordinates.hpp"
#include "ulmc/models/glm/likelihood.hpp"

namespace ulmc {

struct Spread {
  double centre, scale;
  double energy;  // the mean square deviation, over the scale's square
};

class Scales {
 public:
  // Column `dimension` is the reward.
  explicit Scales(Index dimension) : sample_(dimension + 1), range_(dimension + 1) {}

  Index seen() const { return seen_; }

  // Zeroes the features that have never varied.
  void drop_unscaled(Vector& z) const {
    for (Index j = 1; j < z.size(); ++j) z[j] = range_[j] > 0 ? z[j] : 0;
  }

  // Returns whether the row shows that a column's scale is far off, so that it cannot wait.
  bool observe(const Vector& z, double reward, double weight, double memory,
               const Coordinates& coordinates) {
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
    // Later on a rough guess may stand, or wide sparse data would refit every arm on every row.
    const double slack = seen_ < kRows ? 1 : 4;
    long departures = 0;
    for (Index j = 0; j < z.size(); ++j) departures |= (range_[j] == 0) & long{z[j] != 0};
    // The first departure from a constant is all there is to know of a column's scale.
    bool surprised = false;
    for (Index j = departures ? 0 : z.size(); j <= z.size(); ++j) {
      const double size = std::abs(j < z.size() ? z[j] : reward), guess = coordinates.size_of(j);
      surprised |= range_[j] == 0 && size > 0 && (size > slack * guess || slack * size < guess);
    }
    range_.head(z.size()) = range_.head(z.size()).cwiseMax(z.cwiseAbs());
    range_[z.size()] = std::max(range_[z.size()], std::abs(reward));
    return surprised;
  }

  void decay(double factor) {
    weight_ *= factor;
    reward_sum_ *= factor;
  }

  // The scale is the mean size of the deviations that are not zero: 0.8 sd for a normal column, and
  // the gap for a column of two values, however rare one is.
  Spread measure(Index column, const Coordinates& coordinates) const {
    const bool centred = coordinates.has_intercept();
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
      return {middle, range > 0 ? std::max(range, 1 / kLargest) : coordinates.size_of(column), 0};
    }
    const double cap = 10 * median({sizes.data(), sizes.data() + count});
    double shift = 0, size = 0, squares = 0;
    for (const double value : values) {
      const double deviation = std::clamp(value - middle, -cap, cap);
      shift += deviation;
      size += std::abs(deviation);
      squares += square(deviation);
    }
    const double scale = std::max(size / count, 1 / kLargest);
    return {centred ? middle + shift / values.size() : 0, scale,
            squares / values.size() / square(scale)};
  }

  RewardSummary rewards(double typical) const {
    RewardSummary summary{weight_, weight_ > 0 ? reward_sum_ / weight_ : 0, typical, {}};
    for (Index i = 0; i < sample_.size(); ++i) {
      summary.sample.push_back(sample_[i][sample_.width() - 1]);
    }
    return summary;
  }

  void keep(const Snapshot& snapshot) {
    snapshot("sample", sample_);
    snapshot.require(sample_.begin() == 0 && sample_.size() <= kRows, "sample");
    snapshot("range", range_);
    snapshot("weight", weight_);
    snapshot("reward_sum", reward_sum_);
    snapshot("seen", seen_);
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
  Vector range_;  // the largest size seen
  double weight_ = 0, reward_sum_ = 0;
  Index seen_ = 0;
};

}  // namespace ulmc
