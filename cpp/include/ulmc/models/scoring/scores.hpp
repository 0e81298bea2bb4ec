// The joint distribution of some candidates' scores, from which `select`, `decide` and `summary`
// all follow. A score is any quantity that rises with the mean reward. It is distributed as
//
//   centre + gain × (the score that the arm's chain draws - chain_centre)
//          + √independent_variance × ξ + Σ_f loading_f × ξ_f
//
// where every ξ is standard normal. Each candidate has its own independent ξ. The factors ξ_f are
// common to the candidates, as in a factor model.
//
// A large catalogue is *sketched* (joint/sketcher.hpp). Its scores have no chain and no loadings,
// but a few deviations each, which are their loadings on so many random factors.
#pragma once

#include "ulmc/models/options.hpp"

namespace ulmc {

// What a decision chooses among. Each candidate is a different arm or, if `shared`, a row of
// features that arm 0 scores.
struct Candidates {
  Question question;
  Index size;
  bool shared;
  const Question* original = nullptr;  // if a model has added features to the caller's question
  // This is set if they are to be sketched. The question is then as the host gave it. Otherwise a
  // shared policy's rows are all eligible, and each starts with the dense context.
  std::optional<std::uint64_t> sketch_seed = {};

  // The candidates without any features that a model has added.
  Candidates as_asked() const { return original ? Candidates{*original, size, shared} : *this; }

  Index arm(Index i) const { return shared ? 0 : question.position(i); }
  Index row(Index i) const { return shared ? question.position(i) : i; }
  Values features(Index i) const { return row_of(question.features, question.rows, row(i)); }
  Entries entries(Index i) const { return question.sparse[row(i)]; }

  // A group is the candidates that one draw of θ scores: all of them if `shared`, and otherwise
  // one. Group i starts at candidate i.
  Index groups() const { return shared ? 1 : size; }
  Index group_size() const { return shared ? size : 1; }
  Candidates group(Index i) const {
    if (shared) return *this;
    const Question single{.features = features(i), .rows = 1, .eligible = {}};
    return {.question = single, .size = 1, .shared = false};
  }

  void check(Index width) const {
    const char* name = shared ? "candidate" : "context";
    for (Index i = 0; i < question.rows; ++i) {
      in_row(shared ? i : -1, [&] { check_dense(name, features(i), width); });
    }
  }
};

// How much of the distribution a caller needs. Each value includes those before it.
enum class Detail {
  kDraws,      // everything but `chain_variance`
  kVariances,  // also `chain_variance`, where it is affordable
  kPosterior   // also the uncertainty that moves all the arms alike, and so sways no decision
};

struct Score {
  double variance() const {
    return square(gain) * chain_variance + independent_variance + factor_variance;
  }

  double centre = 0;
  double gain = 1;
  double chain_centre = 0, chain_variance = 0;  // of the chain's score, by its Gaussian part
  double independent_variance = 0;              // independent of the other candidates
  double factor_variance = 0;                   // from the factors in which the candidates differ
};

// Turns a score of the revenue model (revenue.hpp) into a mean reward: chance × amount + refund.
// The log odds, the log amount and the refund are each linear in the score's distance from `eta`.
struct Product {
  double reward(double score) const {
    const double distance = score - eta;
    const double chance = 1 / (1 + std::exp(-eta - chance_slope * distance));
    const double log = log_amount + amount_slope * distance;
    const double amount = std::exp(std::min(log, knee)) * (1 + std::max(log - knee, 0.0));
    return chance * amount + refund + refund_slope * distance;
  }

  double eta, log_amount, refund = 0;  // the three parts at their centres
  double knee = 200;  // Past this log amount, the exponential is continued by its tangent.
  double chance_slope = 1, amount_slope = 1, refund_slope = 0;
};

// A quantity's loadings on a sketch's factors, and last its mean. Their squares add up to an
// estimate of its variance. In `Scores` the mean is in the centre, and the last entry is 0.
using Sketch = Eigen::Array<double, defaults::kSketchFactors + 1, 1>;

inline Sketch normal_sketch(Random& random) {
  Sketch normals = Sketch::Zero();
  std::copy_n(random.normals(defaults::kSketchFactors), defaults::kSketchFactors, normals.data());
  return normals;
}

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
    sketches.clear();
    states.resize(0, 0);
    factors = 0;
    has_chain_variances = false;
    products.clear();
  }

  bool has_states() const { return states.size() > 0; }
  // The scores that a group's chain would draw at a temperature, with a row for each of its states.
  Matrix at_states(Index first, Index count, double temperature) const {
    Matrix drawn = std::sqrt(temperature) * states.middleCols(first, count);
    for (Index i = 0; i < count; ++i) drawn.col(i).array() += each_[first + i].chain_centre;
    return drawn;
  }

  // Each candidate's total variance. Unlike `Score::variance`, it counts every factor.
  std::vector<double> total_variances() const {
    std::vector<double> variances;
    for (const Score& score : each_) variances.push_back(score.variance() - score.factor_variance);
    for (const Loading& loading : loadings) variances[loading.candidate] += square(loading.value);
    for (Index i = 0; i < std::ssize(sketches); ++i) variances[i] += each_[i].factor_variance;
    return variances;
  }

  // Adds the normal deviations of other scores, which are independent of these.
  void add_deviations(const Scores& other) {
    for (const auto& [candidate, factor, value] : other.loadings) {
      loadings.push_back({candidate, factors + factor, value});
    }
    factors += other.factors;
    for (Index i = 0; i < std::ssize(other.sketches); ++i) sketches[i] += other.sketches[i];
    for (Index i = 0; i < size(); ++i) {
      each_[i].independent_variance += other[i].independent_variance;
      each_[i].factor_variance += other[i].factor_variance;
    }
  }

  // Keeps only the candidates at these positions, which rise, and the factors that they load on.
  // Their sketches become loadings.
  void keep(std::span<const Index> kept) {
    if (!sketches.empty()) {
      factors = defaults::kSketchFactors;
      for (const Index i : kept) {
        for (Index f = 0; f < factors; ++f) loadings.push_back({i, f, sketches[i][f]});
      }
      sketches.clear();
    }
    numbers_.assign(size(), -1);
    for (Index k = 0; k < std::ssize(kept); ++k) {
      numbers_[kept[k]] = k;
      each_[k] = each_[kept[k]];
      if (!products.empty()) products[k] = products[kept[k]];
      if (has_states()) states.col(k) = states.col(kept[k]);
    }
    each_.resize(kept.size());
    if (!products.empty()) products.resize(kept.size());
    for (Loading& loading : loadings) loading.candidate = numbers_[loading.candidate];
    std::erase_if(loadings, [](const Loading& loading) { return loading.candidate < 0; });
    numbers_.assign(std::exchange(factors, 0), -1);
    for (Loading& loading : loadings) {
      if (numbers_[loading.factor] < 0) numbers_[loading.factor] = factors++;
      loading.factor = numbers_[loading.factor];
    }
  }

  // Multiplies each candidate's deviation from its centre.
  void scale_deviations(auto multiplier_of) {
    multipliers_.resize(size());
    for (Index i = 0; i < size(); ++i) {
      const double multiplier = multipliers_[i] = multiplier_of(i);
      each_[i].gain *= multiplier;
      each_[i].independent_variance *= square(multiplier);
      each_[i].factor_variance *= square(multiplier);
    }
    for (Loading& loading : loadings) loading.value *= multipliers_[loading.candidate];
    for (Index i = 0; i < std::ssize(sketches); ++i) sketches[i] *= multipliers_[i];
  }

  // Moves some sketched candidates' centres by one joint draw, with its sds times `sd_scale`.
  void move_centres(std::span<const Index> moved, double sd_scale, Random& random) {
    const Sketch common = normal_sketch(random);
    const float* normals = random.normals(moved.size());
    for (const Index i : moved) {
      const double own = std::sqrt(each_[i].independent_variance) * *normals++;
      each_[i].centre += sd_scale * (own + (common * sketches[i]).sum());
    }
  }

  // Turns the chains' scores into full scores, in place, by the formula at the top. `draws` has a
  // row for each draw, and a column for each candidate from `first`. `sd_scale_of(i)` multiplies
  // candidate i's normal deviations. If there are factors, `draws` must cover all the candidates.
  void complete(Eigen::Ref<Matrix> draws, Index first, auto sd_scale_of, Random& random) const {
    const Index count = draws.rows();
    for (Index i = 0; i < draws.cols(); ++i) {
      const Score& score = each_[first + i];
      double* column = &draws(0, i);
      for (Index k = 0; k < count; ++k) {
        column[k] = score.centre + score.gain * (column[k] - score.chain_centre);
      }
      if (score.independent_variance == 0) continue;
      const double sd = sd_scale_of(first + i) * std::sqrt(score.independent_variance);
      const float* normals = random.normals(count);
      for (Index k = 0; k < count; ++k) column[k] += sd * normals[k];
    }
    constexpr Index kBlock = 64;
    for (Index done = 0; factors > 0 && done < count; done += kBlock) {
      const Index block = std::min(kBlock, count - done);
      Heartbeat::report(block * (loadings.size() + 10.0 * factors));
      const float* normals = random.normals(block * factors);
      for (const auto& [candidate, factor, value] : loadings) {
        const double sd = sd_scale_of(candidate) * value;
        double* column = &draws(done, candidate);
        for (Index k = 0; k < block; ++k) column[k] += sd * normals[factor * block + k];
      }
    }
  }

  // If the model's chains run by themselves: the scores of their latest states, a row for each.
  // They are less `chain_centre`, and scaled to temperature 1.
  Matrix states;
  std::vector<Loading> loadings;
  Index factors = 0;
  std::vector<Sketch> sketches;    // one for each candidate, if they are sketched
  double unit = INFINITY;          // a typical difference between scores, if the model knows one
  double usual = 0;                // the score of a usual reward; a good score is one unit better
  double row_variance = INFINITY;  // what one typical row alone would leave of a score's variance
  bool has_chain_variances = false;
  std::vector<Product> products;  // one for each candidate of a revenue model, and otherwise empty

 private:
  std::vector<Score> each_;
  // Scratch space.
  std::vector<double> multipliers_;
  std::vector<Index> numbers_;
};

}  // namespace ulmc
