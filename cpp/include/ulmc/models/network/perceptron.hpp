// One hidden layer that the arms share, and an output for each:  o = α w·relu(W u - b).
// The threshold b leaves most units at zero, so learning from a row changes the output only near
// that row. θ holds the weights W of each input in turn, and then each arm's output weights w.
#pragma once

#include "ulmc/models/network/inputs.hpp"

namespace ulmc::network {

class Perceptron {
 public:
  // The units are rounded up to a multiple of the widest SIMD register, so that θ has the same
  // layout on every instruction set.
  static constexpr Index kBlock = 8;

  Perceptron(Index inputs, Index units)
      : inputs_(inputs),
        units_((units + kBlock - 1) / kBlock * kBlock),
        gain_(kOutputGain / std::sqrt(units_)) {}

  Index inputs() const { return inputs_; }
  Index units() const { return units_; }
  // Where an arm's w begins in θ.
  Index head(Index arm) const { return inputs_ * units_ + arm * units_; }

  // Sets `hidden` to α relu(W u - b).
  void activate(const Vector& theta, Inputs inputs, Vector& hidden) const {
    for_blocks([&]<Index kPacks>(Index first) {
      Pack totals[kPacks];
      std::fill_n(totals, kPacks, Pack{} - kThreshold);
      for (const Input& input : inputs) {
        const double* weights = theta.data() + input.index * units_ + first;
        for (Index p = 0; p < kPacks; ++p)
          totals[p] += double{input.compressed} * load(weights + p * kPack);
      }
      for (Index p = 0; p < kPacks; ++p)
        store(&hidden[first + p * kPack], totals[p] > 0 ? gain_ * totals[p] : Pack{});
    });
  }

  double output(const Vector& theta, const Vector& hidden, Index arm) const {
    return dot(theta.data() + head(arm), hidden.data(), units_);
  }

  // out += slope ∇o, by backpropagation. `hidden` comes from `activate` on the same inputs.
  void add_gradient(const Vector& theta, Inputs inputs, const Vector& hidden, Index arm,
                    double slope, Vector& out) const {
    add_scaled(&out[head(arm)], slope, hidden.data(), units_);
    for_blocks([&]<Index kPacks>(Index first) {
      Pack errors[kPacks];
      for (Index p = 0; p < kPacks; ++p) {
        const Pack weights = load(theta.data() + head(arm) + first + p * kPack);
        errors[p] = load(hidden.data() + first + p * kPack) > 0 ? slope * gain_ * weights : Pack{};
      }
      for (const Input& input : inputs) {
        double* target = &out[input.index * units_ + first];
        for (Index p = 0; p < kPacks; ++p)
          store(target + p * kPack,
                load(target + p * kPack) + double{input.compressed} * errors[p]);
      }
    });
  }

 private:
  // Calls `visit<kPacks>(first)` for blocks of kPacks SIMD registers of units: eight at a time
  // while that many are left, so that a block's sums stay in registers, and then one at a time.
  void for_blocks(auto visit) const {
    Index first = 0;
    for (; first + 8 * kPack <= units_; first += 8 * kPack) visit.template operator()<8>(first);
    for (; first < units_; first += kPack) visit.template operator()<1>(first);
  }

  Index inputs_, units_;
  double gain_;  // α
};

}  // namespace ulmc::network
