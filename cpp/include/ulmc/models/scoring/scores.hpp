// The one statement of what a model believes of some candidates. `select`, `decide` and `summary`
// all follow from it. A score is anything that rises with the mean reward, and is distributed as
//
//   centre + gain × (the score that the arm's chain draws - chain_centre)
//          + √own_variance × ξ + Σ_f loading_f × ξ_f
//
// where every ξ is standard normal. The factors ξ_f are common to the candidates.
#pragma once

#include "ulmc/models/options.hpp"

namespace ulmc {

// What a decision chooses among. Either each has an arm of its own, or all share one.
struct Candidates {
  Question question;
  Index size;
  bool shared;
  const Question* original = nullptr;  // if a model has added features to the caller's question

  Candidates as_asked() const { return {original ? *original : question, size, shared}; }

  Index arm(Index i) const {
    return shared ? 0 : question.eligible.empty() ? i : question.eligible[i];
  }
  Values features(Index i) const { return row_of(question.features, question.rows, i); }

  // A group is the candidates that one draw scores. It starts at the candidate of its own number.
  Index groups() const { return shared ? 1 : size; }
  Index group_size() const { return shared ? size : 1; }
  Candidates group(Index i) const {
    return shared ? *this : Candidates{{features(i), 1, {}}, 1, false};
  }

  void check(Index width) const {
    const char* name = shared ? "candidate" : "context";
    for (Index i = 0; i < question.rows; ++i) {
      in_row(shared ? i : -1, [&] { check_dense(name, features(i), width); });
    }
  }
};

// How much a caller needs to know. Each includes those before it.
enum class Detail {
  kDraws,     // all but `chain_variance`
  kSpread,    // that too, where it is affordable
  kPosterior  // also what is uncertain about all the arms alike, which sways no decision
};

struct Score {
  double variance() const { return square(gain) * chain_variance + own_variance + factor_variance; }

  double centre = 0;
  double gain = 1, chain_centre = 0, chain_variance = 0;
  double own_variance = 0;
  double factor_variance = 0;  // from the factors in which the candidates differ
};

// A mean reward that is a chance times a size, plus a mean refund. A score's distance from `eta`
// moves all three.
struct Product {
  double reward(double score) const {
    const double distance = score - eta;
    const double chance = 1 / (1 + std::exp(-eta - chance_slope * distance));
    const double size = std::exp(std::min(log_size + size_slope * distance, 200.0));
    return chance * size + refund + refund_slope * distance;
  }

  double eta, log_size, refund = 0;
  double chance_slope = 1, size_slope = 1, refund_slope = 0;
};

class Scores {
 public:
  struct Loading {
    Index candidate, factor;
    double value;
  };

  Index size() const { return std::ssize(each_); }
  Score& operator[](Index i) { return each_[i]; }
  const Score& operator[](Index i) const { return each_[i]; }

  void reset(Index size) {
    each_.assign(size, {});
    loadings.clear();
    factors = 0;
    has_chain_variances = false;
    products.clear();
  }

  // Each candidate's variance, with the factors that all have in common.
  std::vector<double> whole_variances() const {
    std::vector<double> variances;
    for (const Score& score : each_) variances.push_back(score.variance() - score.factor_variance);
    for (const Loading& loading : loadings) variances[loading.candidate] += square(loading.value);
    return variances;
  }

  // Takes in the normal parts of other scores, which are independent of these.
  void add_deviations(const Scores& other) {
    for (const auto& [candidate, factor, value] : other.loadings) {
      loadings.push_back({candidate, factors + factor, value});
    }
    factors += other.factors;
    for (Index i = 0; i < size(); ++i) {
      each_[i].own_variance += other[i].own_variance;
      each_[i].factor_variance += other[i].factor_variance;
    }
  }

  // Multiplies each candidate's deviation from its centre.
  void scale_deviations(auto multiplier_of) {
    multipliers_.resize(size());
    for (Index i = 0; i < size(); ++i) {
      const double multiplier = multipliers_[i] = multiplier_of(i);
      each_[i].gain *= multiplier;
      each_[i].own_variance *= square(multiplier);
      each_[i].factor_variance *= square(multiplier);
    }
    for (Loading& loading : loadings) loading.value *= multipliers_[loading.candidate];
  }

  // Turns the chains' scores into whole ones: a row for each draw, and a column for each candidate
  // from `first`. `spread_of` gives the factor by which a candidate's normal parts are widened.
  // Factors need all the candidates at once.
  void complete(Eigen::Ref<Matrix> draws, Index first, auto spread_of, Random& random) const {
    const Index count = draws.rows();
    for (Index i = 0; i < draws.cols(); ++i) {
      const Score& score = each_[first + i];
      double* column = &draws(0, i);
      for (Index k = 0; k < count; ++k) {
        column[k] = score.centre + score.gain * (column[k] - score.chain_centre);
      }
      if (score.own_variance == 0) continue;
      const double sd = spread_of(first + i) * std::sqrt(score.own_variance);
      const float* normals = random.normals(count);
      for (Index k = 0; k < count; ++k) column[k] += sd * normals[k];
    }
    constexpr Index kBlock = 64;
    for (Index done = 0; factors > 0 && done < count; done += kBlock) {
      const Index block = std::min(kBlock, count - done);
      Heartbeat::report(block * (loadings.size() + 10.0 * factors));
      const float* normals = random.normals(block * factors);
      for (const auto& [candidate, factor, value] : loadings) {
        const double sd = spread_of(candidate) * value;
        double* column = &draws(done, candidate);
        for (Index k = 0; k < block; ++k) column[k] += sd * normals[factor * block + k];
      }
    }
  }

  std::vector<Loading> loadings;
  Index factors = 0;
  double unit = INFINITY;  // an ordinary difference between scores, if the model knows one
  bool has_chain_variances = false;
  std::vector<Product> products;  // one for each candidate, or none

 private:
  std::vector<Score> each_;
  std::vector<double> multipliers_;  // scratch space
};

}  // namespace ulmc
