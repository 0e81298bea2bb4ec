// Random Fourier features (Rahimi and Recht, 2007): cos(ω·z) and sin(ω·z), for some fixed random
// frequencies ω. A regression on them is close to a Gaussian process with a smooth kernel. They
// need no training, so they can fit a curve in data too noisy for the hidden layer. The posterior
// variance of their coefficients gives the uncertainty in regions where an arm has no data.
#pragma once

#include "ulmc/models/network/inputs.hpp"
#include "ulmc/random/random.hpp"

namespace ulmc::network {

class Waves {
 public:
  explicit Waves(Index count) : phases_(count / 2) {}

  Index count() const { return 2 * phases_.size(); }

  // Draws the frequencies of the columns that have none yet.
  void extend(Index columns, Random& random) {
    while (std::ssize(frequencies_) < columns * phases_.size()) {
      frequencies_.push_back(kFrequency * *random.normals(1));
    }
  }

  // Writes a row's waves. Their squares add up to 1.
  void write(Inputs inputs, double* out) const {
    const Index pairs = phases_.size();
    phases_.setZero();
    for (const Input& input : inputs.first(inputs.size() - 1)) {
      const Eigen::Map<const Eigen::ArrayXf> frequencies(&frequencies_[input.index * pairs], pairs);
      phases_ += input.linear * frequencies;
    }
    const float amplitude = 1 / std::sqrt(pairs);
    waves_ = amplitude * phases_.cos();
    std::ranges::copy(waves_, out);
    waves_ = amplitude * phases_.sin();
    std::ranges::copy(waves_, out + pairs);
  }

  void serialize(const Snapshot& snapshot) { snapshot("frequencies", frequencies_); }

 private:
  std::vector<float> frequencies_;  // all those of the first column, then of the second, and so on
  mutable Eigen::ArrayXf phases_, waves_;  // scratch space
};

}  // namespace ulmc::network
