// One hidden layer that the arms share, and an output for each:  o = α w·relu(W u - b).
// θ holds W, an input at a time, and then each arm's w. Zero inputs cost nothing.
#pragma once

#include "ulmc/support/vector.hpp"

namespace ulmc {

struct Input {
  std::int32_t index;
  float value;
};
using Inputs = std::span<const Input>;

class Perceptron {
 public:
  // Whole blocks of units make θ the same on every instruction set.
  static constexpr Index kBlock = 8;

  Perceptron(Index inputs, Index units)
      : inputs_(inputs),
        units_((units + kBlock - 1) / kBlock * kBlock),
        gain_(kGain / std::sqrt(units_)) {}

  Index inputs() const { return inputs_; }
  Index units() const { return units_; }
  Index head(Index arm) const { return inputs_ * units_ + arm * units_; }

  // Sets `hidden` to α relu(W u - b).
  void activate(const Vector& theta, Inputs inputs, Vector& hidden) const {
    for_blocks([&]<Index kPacks>(Index first) {
      Pack totals[kPacks];
      std::fill_n(totals, kPacks, Pack{} - kThreshold);
      for (const auto [index, value] : inputs) {
        const double* weights = theta.data() + index * units_ + first;
        for (Index p = 0; p < kPacks; ++p) totals[p] += double{value} * load(weights + p * kPack);
      }
      for (Index p = 0; p < kPacks; ++p)
        store(&hidden[first + p * kPack], totals[p] > 0 ? gain_ * totals[p] : Pack{});
    });
  }

  double output(const Vector& theta, const Vector& hidden, Index arm) const {
    return dot(theta.data() + head(arm), hidden.data(), units_);
  }

  // out += slope ∇o
  void add_gradient(const Vector& theta, Inputs inputs, const Vector& hidden, Index arm,
                    double slope, Vector& out) const {
    add_scaled(&out[head(arm)], slope, hidden.data(), units_);
    for_blocks([&]<Index kPacks>(Index first) {
      Pack errors[kPacks];
      for (Index p = 0; p < kPacks; ++p) {
        const Pack weights = load(theta.data() + head(arm) + first + p * kPack);
        errors[p] = load(hidden.data() + first + p * kPack) > 0 ? slope * gain_ * weights : Pack{};
      }
      for (const auto [index, value] : inputs) {
        double* target = &out[index * units_ + first];
        for (Index p = 0; p < kPacks; ++p)
          store(target + p * kPack, load(target + p * kPack) + double{value} * errors[p]);
      }
    });
  }

 private:
  // α √units, and b. A high threshold and no bias keep what a row teaches local: with less, one bad
  // region rules an arm out everywhere; with more, learning is slow.
  static constexpr double kGain = 11.5, kThreshold = 1.25;

  // As many sums at once as the registers hold.
  void for_blocks(auto visit) const {
    Index first = 0;
    for (; first + 8 * kPack <= units_; first += 8 * kPack) visit.template operator()<8>(first);
    for (; first < units_; first += kPack) visit.template operator()<1>(first);
  }

  Index inputs_, units_;
  double gain_;
};

}  // namespace ulmc
