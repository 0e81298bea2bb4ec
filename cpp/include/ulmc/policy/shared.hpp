// Thompson sampling with one posterior: a single draw scores every candidate's features.
#pragma once

#include "ulmc/policy/arm_set.hpp"
#include "ulmc/policy/contest.hpp"
#include "ulmc/policy/regression_arms.hpp"

namespace ulmc {

// Candidates are rows of features, and every result has one entry for each.
class Shared : public ArmSet<RegressionArms> {
 public:
  using ArmSet::ArmSet;

  Values scores(Values candidates) {
    // Scoring at the centre also checks the candidates, before anything has changed.
    score(candidates, arms().centre(0));
    if (flip(chance())) score(candidates, draw(0));
    return scores_;
  }

  Values expected_rewards(Values candidates) const {
    Vector theta = arms().centre(0), z(arms().dimension());
    score(candidates, theta);
    for (std::size_t i = 0; i < scores_.size(); ++i) {
      arms().encode(candidates.subspan(i * arms().features(), arms().features()), z);
      scores_[i] = arms().mean_reward(dot(z, theta));
    }
    return scores_;
  }

  Values probabilities(Values candidates) const {
    const RegressionTarget target = arms().target(0);
    score(candidates, target.centre());
    probabilities_.assign(scores_.size(), 0);
    const double explore = chance();
    credit(1 - explore);
    if (explore > 0) {
      const Eigen::MatrixXf& draws = bank(0, Contest::draws_needed(explore));
      Vector deviation(arms().dimension()), theta = deviation;
      for (Index i = 0; i < draws.rows(); ++i) {
        theta = deviation = draws.row(i).cast<double>();
        if (settings().sampler.precondition) target.colour(deviation, theta);
        theta += target.centre();
        score(candidates, theta);
        credit(explore / draws.rows());
      }
    }
    keep_positive(probabilities_);
    return probabilities_;
  }

 private:
  // Optimism would cost O(d²) a candidate, so the default makes up for it with more draws.
  double chance() const { return settings().explore.value_or(std::max(0.2, explore(1))); }

  // Leaves out the intercept, which is the same for all. The rows are the caller's, and not padded.
  void score(Values candidates, const Vector& theta) const {
    const Index width = arms().features(), count = std::ssize(candidates) / width;
    if (count == 0) fail("there are no candidates");
    Heartbeat::report(candidates.size());
    const double* slopes = theta.data() + arms().first_slope();
    const Index whole = width / kPack * kPack;
    scores_.resize(count);
    Pack squares{};
    for (Index i = 0; i < count; ++i) {
      const double* row = &candidates[i * width];
      Pack products{}, sizes{};
      for (Index j = 0; j < whole; j += kPack) {
        const Pack values = load(row + j);
        products += values * load(slopes + j);
        sizes += values * values;
      }
      double total = sum(products), size = 0;
      for (Index j = whole; j < width; ++j) {
        total += row[j] * slopes[j];
        size += square(row[j]);
      }
      squares += sizes + size;
      scores_[i] = total;
    }
    if (sum(squares) <= square(kLargest)) return;
    for (Index i = 0; i < count; ++i) {
      in_row(i, [&] { check_values("candidate", candidates.subspan(i * width, width), width); });
    }
  }

  // Splits `share` among the candidates with the best score.
  void credit(double share) const {
    const double top = view(scores_).maxCoeff();
    share /= std::count(scores_.begin(), scores_.end(), top);
    for (std::size_t i = 0; i < scores_.size(); ++i)
      probabilities_[i] += scores_[i] == top ? share : 0;
  }

  mutable std::vector<double> scores_, probabilities_;
};

}  // namespace ulmc
