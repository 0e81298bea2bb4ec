// Thompson sampling with a posterior for each arm: step the chains, and score each arm at z·θ.
#pragma once

#include "ulmc/policy/arm_set.hpp"
#include "ulmc/policy/contest.hpp"

namespace ulmc {

struct Question {
  Values contexts;  // one row for all arms, or a row for each arm if `per_arm`
  bool per_arm;
  std::span<const std::int64_t> eligible;  // all arms if empty
};

// Every result has one entry for each eligible arm.
template <class Arms>
class Thompson : public ArmSet<Arms> {
 public:
  Thompson(const typename Arms::Settings& model, const PolicySettings& settings)
      : ArmSet<Arms>(model, settings), z_(this->arms().dimension()), u_(z_) {}

  void check(const Question& question) const {
    const Index rows = question.per_arm ? this->size() : 1;
    check_values("context", question.contexts, rows * this->arms().features());
    for (const Index arm : question.eligible) this->check_arm(arm);
    if (this->size() == 0) fail("the policy has no arms");
  }

  Values scores(const Question& question) {
    const double explore = this->explore(count(question));
    for_each_arm(question, [&](Index i, Index arm) {
      if (!this->flip(explore)) {
        results_[i] = resting_score(arm);
        return;
      }
      results_[i] = dot(z_, this->draw(arm));
      if (this->settings().smoothing) results_[i] += smoothing_sd(arm) * *this->random().normals(1);
    });
    return results_;
  }

  // `questions` holds the contexts of `count` decisions, unless they are `per_arm`.
  std::vector<Index> select_many(const Question& questions, Index count) {
    const Index width = this->arms().features();
    const auto at = [&](Index i) {
      Question question = questions;
      if (!question.per_arm) question.contexts = questions.contexts.subspan(i * width, width);
      return question;
    };
    for (Index i = 0; i < count; ++i) in_row(i, [&] { check(at(i)); });
    std::vector<Index> chosen(count);
    for (Index i = 0; i < count; ++i) chosen[i] = best_of(scores(at(i)), this->random());
    return chosen;
  }

  Values expected_rewards(const Question& question) const {
    for_each_arm(question, [&](Index i, Index arm) {
      results_[i] = this->arms().mean_reward(dot(z_, this->arms().centre(arm)));
    });
    return results_;
  }

  Values probabilities(const Question& question) const {
    const double explore = this->explore(count(question));
    contest_.clear();
    for_each_arm(question, [&](Index, Index arm) { contest_.enter(contestant(arm, explore)); });
    contest_.finish(results_);
    if (!question.per_arm) level_fresh_arms(question);
    keep_positive(results_);
    return results_;
  }

 private:
  static constexpr double kOptimism = 0.75;  // in posterior sds

  Index count(const Question& question) const {
    return question.eligible.empty() ? this->size() : std::ssize(question.eligible);
  }

  static Index arm_at(const Question& question, Index i) {
    return question.eligible.empty() ? i : question.eligible[i];
  }

  // Calls `visit` with z_ set for each eligible arm in turn.
  void for_each_arm(const Question& question, auto visit) const {
    const Index width = this->arms().features();
    results_.resize(count(question));
    Heartbeat::report(results_.size() * (width + 100.0));
    if (!question.per_arm) this->arms().encode_question(question.contexts, z_);
    for (Index i = 0; i < std::ssize(results_); ++i) {
      const Index arm = arm_at(question, i);
      if (question.per_arm)
        this->arms().encode_question(question.contexts.subspan(arm * width, width), z_);
      visit(i, arm);
    }
  }

  // The score of an arm that gets no draw. Where draws are rare, an arm that started badly would
  // wait too long for one, so the default rule puts this a little above the centre.
  double resting_score(Index arm) const {
    const double centre = dot(z_, this->arms().centre(arm));
    if (this->settings().explore) return centre;
    this->arms().target(arm).whiten(z_, u_);
    return centre + kOptimism * std::sqrt(this->settings().temperature * dot(u_, u_));
  }

  // The paper's smoothing adds noise of variance T / L_n to every coordinate.
  double smoothing_sd(Index arm) const {
    const double bound = this->arms().target(arm).curvature_bound();
    return std::sqrt(dot(z_, z_) * this->settings().temperature / bound);
  }

  Contest::Arm contestant(Index arm, double explore) const {
    const PolicySettings& settings = this->settings();
    const auto& target = this->arms().target(arm);
    Heartbeat::report(square(z_.size()) + 10.0 * Contest::kRounds);
    Contest::Arm entry{resting_score(arm), explore, dot(z_, target.centre()),
                       settings.smoothing ? smoothing_sd(arm) : 0};
    if (explore == 0) return entry;
    if (settings.sampler.precondition) {
      target.whiten(z_, u_);
    } else {
      u_ = z_;
    }
    if (settings.sampler.draws_gaussian(target)) {
      entry.sd = std::sqrt(settings.chain_temperature() * dot(u_, u_) + square(entry.sd));
      return entry;
    }
    entry.scale = std::max(u_.cwiseAbs().maxCoeff(), 1e-300);  // keeps the floats in range
    direction_ = (u_ / entry.scale).template cast<float>();
    deviations_.noalias() = this->bank(arm, Contest::draws_needed(explore)) * direction_;
    entry.deviations = {deviations_.data(), deviations_.data() + deviations_.size()};
    return entry;
  }

  // Arms without data are alike, so any difference between them is Monte Carlo error.
  void level_fresh_arms(const Question& question) const {
    double total = 0, fresh = 0;
    for (Index i = 0; i < count(question); ++i) {
      if (!this->arms().has_data(arm_at(question, i))) total += results_[i], ++fresh;
    }
    for (Index i = 0; i < count(question); ++i) {
      if (!this->arms().has_data(arm_at(question, i))) results_[i] = total / fresh;
    }
  }

  // Scratch space.
  mutable Vector z_, u_;
  mutable std::vector<double> results_;
  mutable Eigen::VectorXf direction_, deviations_;
  mutable Contest contest_;
};

}  // namespace ulmc
