// The prior variances of each field's coefficients: of the arms' own parts and of the shared ones.
//
// The evidence cannot learn them, as it does for dense features: a diagonal posterior counts
// correlated words as if each were known, and finds a twentieth of the best variance. So their
// logarithms take a Newton step on the loss of each row, before that row is learned.
#pragma once

#include "ulmc/models/sparse/features.hpp"

namespace ulmc {

struct Variances {
  double own, shared;
};

class FieldVariances {
 public:
  // In squared units. Fields that overlap, as an id does with what describes it, start narrow.
  // Otherwise the first rows' luck is shared out among them, and a diagonal never takes it back.
  static Variances first(Name name) {
    const bool overlaps = name.context >= 0 || kind_of(name.id) == kLevel;
    const double narrow = square(defaults::kMedianSd);
    return {overlaps ? narrow : defaults::kWordVariance, narrow};
  }

  Index size() const { return std::ssize(parts_) / 2; }
  void add(Name name) {
    parts_.push_back({first(name).own});
    parts_.push_back({first(name).shared});
  }

  void add_from(const FieldVariances& others, Index field) {
    parts_.push_back(others.parts_[2 * field]);
    parts_.push_back(others.parts_[2 * field + 1]);
  }

  Variances operator[](Index field) const {
    return {parts_[2 * field].variance, parts_[2 * field + 1].variance};
  }

  // Adds to the derivatives of the new row's η in the logarithms of a field's variances.
  void add_derivatives(Index field, Variances derivatives) {
    if (touched_.empty() || touched_.back() != field) touched_.push_back(field);
    parts_[2 * field].derivative += derivatives.own;
    parts_[2 * field + 1].derivative += derivatives.shared;
  }

  // `slope` and `curvature` are those of that row's loss, in η.
  void step(double slope, double curvature) {
    for (const Index field : touched_) {
      parts_[2 * field].step(slope, curvature);
      parts_[2 * field + 1].step(slope, curvature);
    }
    touched_.clear();
  }

  void serialize(const Snapshot& snapshot) {
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      const Snapshot part = snapshot.at(i / 2).at(i % 2 == 0 ? "own" : "shared");
      part("variance", parts_[i].variance);
      part("information", parts_[i].information);
      part.require(parts_[i].variance >= 0, "variance");
    }
  }

 private:
  // Bounds that keep a variance able to move, safe from one row, and within a hundredfold of 1.
  static constexpr double kMostInformation = 1000, kLargestStep = 0.1, kRange = 100;

  struct Part {
    void step(double slope, double curvature) {
      if (derivative == 0) return;
      const double gradient = slope * derivative;
      information += std::max(curvature * square(derivative), square(gradient) / 16);
      if (!(information < kMostInformation)) information = kMostInformation;
      const double change = -gradient / (1 + information / defaults::kFieldRate);
      if (std::abs(change) > 0) {
        variance *= 1 + std::clamp(change, -kLargestStep, kLargestStep);
        variance = std::clamp(variance, 1 / kRange, kRange);
      }
      derivative = 0;
    }

    double variance, information = 0, derivative = 0;
  };

  std::vector<Part> parts_;
  std::vector<Index> touched_;
};

}  // namespace ulmc
