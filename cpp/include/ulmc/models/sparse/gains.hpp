// Each field's prior variance, learned from how well the coefficients predict rows that they have
// not met. The evidence cannot do it: a diagonal counts correlated words as if each were known.
#pragma once

#include "ulmc/models/sparse/features.hpp"

namespace ulmc {

class Gains {
 public:
  // Fields that overlap, as an id does with what describes it, must start narrow. Otherwise the
  // first rows' luck is shared out among them, and a diagonal never takes it back.
  static double first(Name name) {
    return name.context >= 0 || kind_of(name.id) == kLevel ? kNarrow : kWide;
  }

  Index size() const { return std::ssize(fields_); }
  void add(Name name) { fields_.push_back({first(name)}); }
  double operator[](Index field) const { return fields_[field].gain; }

  // Adds to the derivative of the new row's η in the logarithm of a field's gain.
  void sense(Index field, double derivative) {
    if (fields_[field].derivative == 0) touched_.push_back(field);
    fields_[field].derivative += derivative;
  }

  // One Newton step on that row's loss, whose slope and curvature in η these are.
  void step(double slope, double curvature) {
    for (const Index each : touched_) {
      auto& [gain, information, derivative] = fields_[each];
      const double pull = slope * derivative;
      information += std::max(curvature * square(derivative), square(pull) / 16);
      if (!(information < kMostInformation)) information = kMostInformation;
      const double change = -kPace * pull / (kFirmness + information);
      if (std::abs(change) > 0)
        gain = std::clamp(gain * (1 + std::clamp(change, -0.1, 0.1)), kLeast, kMost);
      derivative = 0;
    }
    touched_.clear();
  }

  void keep(const Snapshot& snapshot) {
    for (Index i = 0; i < std::ssize(fields_); ++i) {
      snapshot.at(i)("gain", fields_[i].gain);
      snapshot.at(i)("information", fields_[i].information);
    }
  }

 private:
  static constexpr double kNarrow = 0.15, kWide = 1;
  static constexpr double kLeast = 0.01, kMost = 30;
  // With less, luck narrows a prior before it has had a chance; with more, useless fields cost
  // more.
  static constexpr double kFirmness = 5, kPace = 4;
  static constexpr double kMostInformation = 1000;  // so that a gain can follow a drift

  struct Field {
    double gain, information = 0, derivative = 0;
  };

  std::vector<Field> fields_;
  std::vector<Index> touched_;
};

}  // namespace ulmc
