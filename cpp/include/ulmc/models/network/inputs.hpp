// From a row to the network's inputs. A row's columns are its dense features, and then the buckets
// into which its sparse entries are hashed. For each column x,
//
//   z = gain × (x - median) / scale        u = normaliser × arcsinh(z)
//
// The arcsinh compresses long tails, and the normaliser gives a typical row of u a norm of about 1.
// A column at its median is left out, so a one-hot row costs little.
#pragma once

#include "ulmc/models/network/defaults.hpp"
#include "ulmc/support/scaler.hpp"

namespace ulmc::network {

struct Input {
  std::int32_t index;
  float compressed;  // u
  float linear;      // normaliser × z
};
using Inputs = std::span<const Input>;

class InputEncoder {
 public:
  InputEncoder(Index dense, Index hashed) : dense_(dense), scaler_(Vector(0), /*centred=*/true) {
    set_hashed(hashed);
  }

  Index dense() const { return dense_; }
  Index hashed() const { return columns() - dense_; }
  Index columns() const { return centre_.size(); }

  // Adds buckets. The old columns keep their centres and scales, and the scaler starts a new
  // sample.
  void set_hashed(Index hashed) {
    const Index kept = columns();
    for (Vector* each : {&centre_, &factor_, &counts_}) {
      const Vector old = std::exchange(*each, Vector(dense_ + hashed));
      each->head(kept) = old;
    }
    scaler_ = Scaler(ones(), /*centred=*/true);
    inputs_.resize(columns() + 1);
    scaled_.setZero(columns() + kRun);
  }

  // Sets a row's columns. `features` may go on beyond the dense ones.
  void gather(Values features, std::initializer_list<Entries> parts, Vector& row) const {
    row.head(dense_) = view(features.first(dense_));
    row.tail(hashed()).setZero();
    for (const Entries& part : parts) {
      for (Index k = 0; k < part.size() && hashed() > 0; ++k) {
        // The levels of one field take consecutive buckets, so that they seldom collide.
        const std::uint64_t field_offset = mix(kHashSalt, field_of(part.ids[k])) % hashed();
        row[dense_ + (field_offset + index_of(part.ids[k])) % hashed()] += part.values[k];
      }
    }
  }

  // Returns the inputs that are not zero, and last the bias. They are valid until the next call.
  Inputs encode(const double* row) const {
    const auto deviations = (view({row, row + columns()}) - centre_).array();
    scaled_.head(columns()) =
        (deviations * factor_.array()).min(kLargestZ).max(-kLargestZ).cast<float>();
    // Move the values that are not zero to the front, without a branch.
    Index count = 0;
    for (Index j = 0, end = columns(); j < end; ++j) {
      const float z = scaled_[j];
      inputs_[count].index = j;
      scaled_[count] = z;
      count += z != 0;
    }
    for (Index first = 0; first < count; first += kRun) {
      const Eigen::Map<const Run> z(&scaled_[first]);
      // arcsinh |z| = log(|z| + √(z² + 1))
      const Run magnitude = normaliser_ * (z.abs() + (z.square() + 1).sqrt()).log();
      for (Index k = 0; k < std::min(kRun, count - first); ++k) {
        inputs_[first + k].compressed = std::copysign(magnitude[k], z[k]);
        inputs_[first + k].linear = normaliser_ * z[k];
      }
    }
    inputs_[count] = {static_cast<std::int32_t>(columns()), kBiasInput, 0};
    return std::span(inputs_).first(count + 1);
  }

  // `memory` is the number of rows that are not yet forgotten.
  void observe(const Vector& row, double memory) {
    if (seen_++ == 0) centre_ = row;
    for (Index j = 0; j < columns(); ++j) add_deviation(j, std::abs(row[j] - centre_[j]));
    scaler_.observe(row, memory);
    // This count restarts when buckets are added, and `seen_` does not.
    const std::size_t count = scaler_.seen();
    const bool is_due = std::has_single_bit(count) || count % kScalingPeriod == 0;
    if (is_due && (is_early() || scaler_.seen() >= kScalingRows)) follow_scaler();
  }

  void serialize(const Snapshot& snapshot) {
    snapshot("centre", centre_);
    snapshot("factor", factor_);
    snapshot("gaps", counts_);
    snapshot("length", normaliser_);
    snapshot("seen", seen_);
    if (columns() > 0) scaler_.serialize(snapshot.at("scales"), ones());
  }

 private:
  // The arcsinh is taken of this many inputs at once.
  static constexpr Index kRun = 8;
  using Run = Eigen::Array<float, kRun, 1>;
  static constexpr double kLargestZ = 1e15;      // whose square a float still holds
  static constexpr std::uint64_t kHashSalt = 2;  // arbitrary, but saved networks depend on it

  bool is_early() const { return seen_ <= kScalingRows; }

  Vector ones() const {
    Vector ones(columns());
    ones.setOnes();
    return ones;
  }

  // Until the scaler takes over, a column's scale is the mean of its non-zero absolute deviations.
  // Only the first `kScalingRows` of them count, however late the column starts to vary.
  void add_deviation(Index j, double deviation) {
    if (counts_[j] >= kScalingRows || deviation <= 1 / kLargest) return;
    const double scale = factor_[j] > 0 ? kInputGain / factor_[j] : deviation;
    counts_[j] += 1;
    factor_[j] = kInputGain / std::lerp(scale, deviation, 1 / counts_[j]);
  }

  // A new scale spoils what has been learned. So after the first rows, only a large change counts.
  void follow_scaler() {
    const auto differ = [](double a, double b, double ratio) {
      return std::max(a, b) > ratio * std::min(a, b);
    };
    scaler_.measure();
    for (Index j = 0; j < columns(); ++j) {
      // Many far values, such as -999 for "missing", must not squeeze the others together.
      const auto [middle, deviation] = scaler_.medians(j);
      const double scale = std::min(scaler_.scale[j], kMostMedianDeviations * deviation);
      if (scale <= 1 / kLargest) continue;
      const double factor = kInputGain / scale;
      const double shift = std::abs(middle - centre_[j]) * factor_[j] / kInputGain;  // in scales
      const bool is_large = shift >= kLargeShift || differ(factor, factor_[j], kLargeRescaling);
      if (!is_early() && !is_large) continue;
      centre_[j] = middle;
      factor_[j] = factor;
    }
    const double normaliser = 1 / std::sqrt(std::max(mean_squared_norm(), kLeastSquaredNorm));
    if (is_early() || differ(normaliser, normaliser_, kLargeRenormalising))
      normaliser_ = normaliser;
  }

  // The mean of Σⱼ arcsinh(zⱼ)² over the scaler's sample of rows.
  double mean_squared_norm() const {
    const Table& sample = scaler_.sample();
    double total = 0;
    for (Index i = 0; i < sample.size(); ++i) {
      const Inputs inputs = encode(sample[i]);
      for (const Input& input : inputs.first(inputs.size() - 1)) total += square(input.compressed);
    }
    return total / square(normaliser_) / sample.size();
  }

  Index dense_;
  Scaler scaler_;
  Vector centre_, factor_;  // a column's median, and the gain over its scale
  Vector counts_;           // how many of a column's deviations `add_deviation` has taken
  float normaliser_ = 1;
  Index seen_ = 0;
  // Scratch space.
  mutable std::vector<Input> inputs_;
  mutable Eigen::ArrayXf scaled_;
};

}  // namespace ulmc::network
