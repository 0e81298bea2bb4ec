// The prior variances of each field's coefficients. Arm k's coefficient is β + γ_k, where `shared`
// is the variance of β and `per_arm` is that of γ_k.
//
// Dense features learn their variances from the marginal likelihood. That fails here: a diagonal
// posterior treats correlated words as if each were known, and finds a twentieth of the best
// variance. So a variance τ is judged by how well each row was predicted before it was learned.
// Those rows give r = (a better variance) / τ the log likelihood
//
//   evidence × r - information × r² / 2
//
// A field is either useful, with a variance near its first one, or useless, with next to none. The
// log variance moves towards the mean of the two, weighted by their probabilities. A faded field's
// evidence is still gathered, so it comes back if it proves useful.
#pragma once

#include "ulmc/models/sparse/features.hpp"

namespace ulmc {

struct Variances {
  double per_arm, shared;
};

class FieldVariances {
 public:
  // `can_be_sharp` says that η may vary without limit, as it does between classes.
  explicit FieldVariances(bool can_be_sharp) : can_be_sharp_(can_be_sharp) {}

  // The starting variances of a field with so many entries a row, in squared units of η. Fields
  // that overlap, as an id does with the features that describe it, start narrow. Otherwise they
  // all fit the first rows' noise, and a diagonal posterior never undoes that.
  Variances initial(Name name, double entries) const {
    const double narrow = square(defaults::kMedianSd);
    if (name.context >= 0 || kind_of(name.id) == kLevel) return {narrow, narrow};
    if (can_be_sharp_) return {defaults::kWordVariance, narrow};
    return {narrow / entries, narrow / entries};
  }

  Index size() const { return std::ssize(variances_) / 2; }
  void clear() { variances_.clear(); }
  void add(Name name, double entries) {
    variances_.push_back({initial(name, entries).per_arm});
    variances_.push_back({initial(name, entries).shared});
  }

  void add_from(const FieldVariances& others, Index field) {
    variances_.push_back(others.variances_[2 * field]);
    variances_.push_back(others.variances_[2 * field + 1]);
  }

  Variances operator[](Index field) const {
    return {variances_[2 * field].variance, variances_[2 * field + 1].variance};
  }

  // Adds to the derivatives of the new row's η with respect to a field's two log variances.
  void add_derivatives(Index field, Variances derivatives) {
    if (touched_.empty() || touched_.back() != field) touched_.push_back(field);
    variances_[2 * field].derivative += derivatives.per_arm;
    variances_[2 * field + 1].derivative += derivatives.shared;
  }

  // `slope` and `curvature` are those of that row's loss, in η.
  void step(const SparseFeatures& features, double slope, double curvature) {
    for (const Index field : touched_) {
      const Variances first = initial(features.field_name(field), features.entries_per_row(field));
      variances_[2 * field].step(first.per_arm, slope, curvature);
      variances_[2 * field + 1].step(first.shared, slope, curvature);
    }
    touched_.clear();
  }

  void serialize(const Snapshot& snapshot) {
    for (std::size_t i = 0; i < variances_.size(); ++i) {
      auto& [variance, information, gradient, derivative] = variances_[i];
      const Snapshot saved = snapshot.at(i / 2).at(i % 2 == 0 ? "own" : "shared");
      saved("variance", variance);
      saved("information", information);
      saved.unless_zero("gradient", gradient);
      saved.require(variance > 0 && information >= 0, "variance");
    }
  }

 private:
  static constexpr double kLeast = 1e-4, kMost = 50;  // of a variance over its first value

  struct LearnedVariance {
    void step(double first, double slope, double curvature) {
      if (derivative == 0) return;
      observe(slope, curvature);
      const double ratio =
          std::clamp(best_ratio(first), 1 / (1 + defaults::kFieldStep), 1 + defaults::kFieldStep);
      variance *= ratio;
      // The same likelihood, around the new variance.
      gradient = ratio * (gradient + information * (1 - ratio));
      information *= square(ratio);
    }

    void observe(double slope, double curvature) {
      const double row_gradient = -slope * derivative;
      // The Gauss-Newton curvature, with a floor for surprising rows where the loss is nearly
      // linear.
      const double row_information =
          std::max(curvature * square(std::exchange(derivative, 0)), square(row_gradient) / 16);
      if (!(row_information < 1e100)) return;  // The negated comparison also catches NaN.
      const double weight = 1 / std::max(1.0, row_information);  // so that no one row settles it
      const double kept =
          std::min(1 - 1 / defaults::kFieldMemory, defaults::kFieldInformation / information);
      gradient = kept * gradient + weight * row_gradient;
      information = kept * information + weight * row_information;
    }

    double best_ratio(double first) const {
      const double evidence = gradient + information;
      // If the field is useful, r has a normal prior around `start`, with an sd of three times
      // that.
      const double start = first / variance;
      const double prior_information = 1 / square(3 * start);
      const double if_useful =
          (evidence + prior_information * start) / (information + prior_information);
      // The information is a square, so for a tiny derivative it is 0 while the evidence is not.
      const double fit = evidence > 0 && information > 0 ? square(evidence) / (2 * information) : 0;
      const double odds = defaults::kUsefulOdds * std::exp(std::min(fit, 50.0)) /
                          std::sqrt(1 + information * square(start));
      const double least = kLeast * start;
      return least *
             std::pow(std::clamp(if_useful / least, 1.0, kMost / kLeast), odds / (1 + odds));
    }

    double variance;
    double information = 0, gradient = 0;  // of the log likelihood, at r = 1
    double derivative = 0;                 // of the new row's η
  };

  bool can_be_sharp_;
  std::vector<LearnedVariance> variances_;  // each field's per-arm variance, then its shared one
  std::vector<Index> touched_;              // the fields of the new row
};

}  // namespace ulmc
