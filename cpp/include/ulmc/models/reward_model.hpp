// What a policy needs from a model of rewards. A model holds the posteriors of all the arms, which
// may share what they learn. A new kind is a new folder here, and a line in cpp/src/core.cpp.
#pragma once

#include "ulmc/models/options.hpp"
#include "ulmc/models/score_law.hpp"
#include "ulmc/sampling/draw_cache.hpp"

namespace ulmc {

// What a decision chooses among. Either each has an arm of its own, or all share one.
struct Candidates {
  Question question;
  Index size;
  bool shared;

  Index arm(Index i) const {
    return shared ? 0 : question.eligible.empty() ? i : question.eligible[i];
  }
  Values features(Index i) const { return row_of(question.features, question.rows, i); }

  // A group is the candidates that one draw scores.
  Index groups() const { return shared ? 1 : size; }
  Candidates group(Index i) const {
    return shared ? *this : Candidates{{features(i), 1, {}}, 1, false};
  }

  void check(Index width) const {
    const char* name = shared ? "candidate" : "context";
    for (Index i = 0; i < question.rows; ++i) {
      in_row(shared ? i : -1, [&] { check_values(name, features(i), width); });
    }
  }
};

// A score is anything that rises with the mean reward. Scoring at the centre checks the features,
// and also gives the sds of the scores' draws, if there is room for them and the model can.
template <class M>
concept Scorer = requires(M& model, const Candidates& candidates, Index group, Random& random,
                          double* scores, double* sds) {
  std::as_const(model).score_at_centre(candidates, scores, sds);
  model.score_by_draw(candidates, group, random, scores);
  std::as_const(model).to_rewards(std::span(scores, 1));
};

// What draws would give, without taking one: for probabilities and for reports.
template <class M>
concept Inspectable =
    requires(const M& model, const Candidates& candidates, Index i, Effort effort, ScoreLaw rough) {
      { model.law(candidates, i, rough, effort) } -> std::same_as<ScoreLaw>;  // of one candidate
      {
        model.imagine(candidates, i, effort)
      } -> std::same_as<Matrix>;  // a group's scores, jointly
      {
        model.believe(candidates, i, effort)
      } -> std::same_as<Matrix>;  // the same at temperature 1
      { model.draws(i, std::nullopt) } -> std::same_as<std::unique_ptr<Draws>>;
      { model.observations(i) } -> std::same_as<double>;
    };

// `learn` refuses a bad reward before it changes anything. `explore` is how often draws are used.
template <class M>
concept RewardModel =
    Scorer<M> && Inspectable<M> &&
    requires(M& model, const Observations& batch, double explore, const Settings& settings, Index i,
             Random& random, const Snapshot& snapshot) {
      model.learn(batch, explore);
      model.add_arms(settings, i, random);
      model.remove_arm(i);
      model.configure(Options(settings));
      model.forget_draws();
      model.keep(snapshot);
    };

}  // namespace ulmc
