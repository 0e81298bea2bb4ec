// A regression whose rows may also have sparse entries: words, levels, wide vectors and products.
//
// The dense features keep their full covariance and their chain. They learn each row with the
// sparse part of η as an offset, at less weight while that is uncertain; the sparse coefficients
// then learn what is left. Rows without entries go straight to the dense model.
#pragma once

#include <numeric>

#include "ulmc/models/glm/arms.hpp"
#include "ulmc/models/imagining.hpp"
#include "ulmc/models/sparse/chain.hpp"
#include "ulmc/models/sparse/scores.hpp"

namespace ulmc {

class SparseRegression : public Imagining<GlmArms> {
  using Dense = Imagining<GlmArms>;

 public:
  explicit SparseRegression(const Settings& settings) : Dense(settings), terms_(settings) {}

  void add_arms(const Settings& model, Index count, Random& random) {
    Dense::add_arms(model, count, random);
    const Normal given{model.number("sparse_mean").value_or(0),
                       square(model.number("sparse_sd").value_or(0))};
    // Once rows are learned, their scaling has to stay.
    if (seen_ == 0) terms_.raw |= given.variance > 0;
    weights_.arms.resize(size(), {given});
    follow_dense(0, size());
  }

  void remove_arm(Index arm) {
    Dense::remove_arm(arm);
    weights_.remove_arm(arm), rows_.remove_arm(arm);
  }

  void score_at_centre(const Candidates& candidates, double* scores, double* sds) const {
    Dense::score_at_centre(candidates, scores, sds);
    // The dense part of a shared score has no cheap sd, so only its draws explore.
    if (sds && candidates.shared) std::fill_n(sds, candidates.size, 0);
    if (!measure(candidates)) return;
    for (Index i = 0; i < candidates.size; ++i) {
      scores[i] += scores_[i].mean;
      if (sds) sds[i] = std::sqrt(square(sds[i]) + drawn_variance(candidates, i));
    }
  }

  // This and the next two follow `score_at_centre`.
  void score_by_draw(const Candidates& candidates, Index group, Random& random, double* scores) {
    Dense::score_by_draw(candidates, group, random, scores);
    if (!has_terms(candidates)) return;
    Eigen::Map<Matrix> out(scores + group, 1, candidates.group(group).size);
    add_draws(candidates, group, spread(candidates.arm(group)), random, out);
  }

  ScoreLaw law(const Candidates& candidates, Index i, ScoreLaw both, Effort effort) const {
    if (!has_terms(candidates)) return Dense::law(candidates, i, both, effort);
    const double variance = drawn_variance(candidates, i);
    return Dense::law(candidates, i, both.less(variance), effort).plus(variance);
  }

  Matrix imagine(const Candidates& candidates, Index group, Effort effort) const {
    if (!has_terms(candidates)) return Dense::imagine(candidates, group, effort);
    effort.draws = std::min(effort.draws, kImagined);
    return with_draws(Dense::imagine(candidates, group, effort), candidates, group,
                      spread(candidates.arm(group)));
  }

  Matrix believe(const Candidates& candidates, Index group, Effort effort) const {
    Matrix out = Dense::believe(candidates, group, effort);
    if (group == 0 ? !measure(candidates) : !has_terms(candidates)) return out;
    return with_draws(std::move(out), candidates, group, 1);
  }

  // In the order of a draw's coefficients, after the dense ones.
  std::vector<double> sparse_names() const {
    std::vector<double> names;
    for (const Index slot : reported())
      names.insert(names.end(), {1.0 * weights_.features.name(slot).id,
                                 1.0 * weights_.features.name(slot).context});
    return names;
  }

  std::unique_ptr<Draws> draws(Index arm, std::optional<std::uint64_t> seed) const {
    if (seen_ == 0) return Dense::draws(arm, seed);
    const auto report = [this, slots = reported()](Vector& dense, Values sparse,
                                                   std::vector<double>& out) {
      to_coefficients(dense);
      const Index first = std::ssize(out);
      out.insert(out.end(), dense.begin(), dense.end());
      for (const Index slot : slots) {
        const auto [centre, factor] =
            terms_.raw ? std::pair(0.0, 1.0) : weights_.features.scaling(slot);
        out.push_back(sparse[slot] * factor);
        out[first] -= centre * out.back();
      }
    };
    JointPosterior joint(
        posterior(arm), [&](Values row, Vector& z) { encode(row, z); }, reward_origin(), weights_,
        rows_, arm);
    return std::make_unique<SparseChain>(std::move(joint),
                                         seed.value_or(mix(slots_[arm].seed, seen_)), report);
  }

  void learn(const Observations& batch, double explore) {
    if (batch.sparse.all.size() == 0 && !terms_.crossed()) {
      Dense::learn(batch, explore);
      if (const double half_lives = take_forgotten(); seen_ > 0)
        forget(half_lives), follow_dense(0, size());
      return;
    }
    check(batch);
    batch.check_each([&](const Observation& row) { terms_.check(row.entries, 0); });
    Heartbeat::commit();
    for (Index i = 0; i < batch.size(); ++i)
      terms_.observe(weights_.features, batch[i].context, batch[i].entries);
    follow_dense(0, size());
    for (Index i = 0; i < batch.size(); ++i) learn_row(tamed(batch[i]), explore);
    follow_dense(0, size());
  }

  void keep(const Snapshot& snapshot) {
    Dense::keep(snapshot);
    const Snapshot sparse = snapshot.at("sparse");
    sparse.unless_zero("seen", seen_);
    if (seen_ == 0) return;
    sparse("raw", terms_.raw), sparse("growth", growth_);
    weights_.keep(sparse);
    rows_.keep(sparse, weights_, options.features);
    follow_dense(0, size());
  }

 private:
  static constexpr double kMostEntries = 1 << 21;  // stored, at 32 bytes each
  // Old rows visited in an update, and their entries. With fewer, words are learned more slowly.
  static constexpr Index kVisits = 3, kVisitedEntries = 300;
  static constexpr Index kImagined = 256;
  // A score of more terms is drawn with less than its sd. With less, an unlucky arm starves.
  static constexpr double kFewTerms = 12, kLeastSpread = 0.25;

  bool has_terms(const Candidates& candidates) const {
    return terms_.crossed() || candidates.question.sparse.all.size() > 0;
  }

  bool measure(const Candidates& candidates) const {
    if (!has_terms(candidates)) return false;
    const Question& question = candidates.question;
    terms_.check(question.context, 0);
    for (Index i = 0; i < question.rows; ++i)
      in_row(candidates.shared ? i : -1,
             [&] { terms_.check(question.sparse[i], question.context.size()); });
    candidates.shared ? scores_.of_rows(weights_, candidates, terms_)
                      : scores_.of_arms(weights_, candidates, terms_);
    return true;
  }

  // Independent coefficients overstate the sd of a sum of many, so the default explores with less.
  double spread(Index arm) const {
    const double share =
        std::clamp(std::sqrt(kFewTerms / std::max(1.0, scores_.terms())), kLeastSpread, 1.0);
    return std::sqrt(options.temperature(arm)) * (options.explore ? 1 : share);
  }

  double drawn_variance(const Candidates& candidates, Index i) const {
    return square(spread(candidates.arm(i))) * scores_[i].variance;
  }

  void add_draws(const Candidates& candidates, Index group, double spread, Random& random,
                 Eigen::Ref<Matrix> out) const {
    for (Index i = 0; i < out.cols(); ++i) out.col(i).array() += scores_[group + i].mean;
    scores_.add_deviations(candidates, group, spread, random, out);
  }

  Matrix with_draws(Matrix out, const Candidates& candidates, Index group, double spread) const {
    Random random(mix(~std::uint64_t{slots_[candidates.arm(group)].seed}, seen_));
    add_draws(candidates, group, spread, random, out);
    return out;
  }

  std::vector<Index> reported() const {
    std::vector<Index> slots;
    for (Index slot = 0; slot < weights_.features.size(); ++slot) {
      const Name name = weights_.features.name(slot);
      if (name.context >= 0 || !Terms::is_dense(name.id)) slots.push_back(slot);
    }
    std::ranges::sort(slots, {}, [&](Index slot) { return weights_.features.name(slot); });
    return slots;
  }

  double dense_level(Index arm, Values row) const {
    encode(row, z_);
    return reward_origin() + dot(z_, posterior(arm).gaussian().centre);
  }

  void follow_dense(Index first, Index end) {
    weights_.unit = unit();
    for (Index arm = first; arm < end; ++arm) {
      // A site among many is nearly independent of the noise, so it follows the prior's scale.
      auto& [given, divisor, noise] = weights_.arms[arm];
      divisor = growth_ * (given.variance > 0 ? 1 : square(unit()));
      // The first rows are fitted exactly, which says nothing of the noise.
      const double least = learns_noise(arm) ? square(unit()) * (1e-6 + 1 / (1.0 + seen_)) : 0;
      noise = growth_ * std::max(posterior(arm).data.noise, least);
    }
  }

  // New rows grow heavier, which spares a pass over the old ones.
  void forget(double half_lives) {
    if (half_lives == 0 || (growth_ *= std::exp2(std::min(half_lives, 200.0))) < 1e20) return;
    const double factor = 1 / std::exchange(growth_, 1);
    weights_.scale(factor), rows_.scale(factor);
  }

  void learn_row(Observation observation, double explore) {
    observation = observation.aged(advance(observation.time));
    forget(take_forgotten());
    const Index arm = observation.arm;
    const Likelihood& likelihood = *posterior(arm).data.likelihood;
    SparseRow row{arm,
                  observation.reward[0],
                  observation.weight * growth_,
                  0,
                  1,
                  {observation.context.begin(), observation.context.end()},
                  entries_of(observation)};
    Heartbeat::report(300.0 * row.size());
    follow_dense(arm, arm + 1);
    double variance = 0;
    for (const auto& entry : row.entries) {
      const double prior = weights_.of_field(entry.field);
      const Normal found = weights_.belief(prior, weights_.cell(entry.slot, arm));
      row.offset += entry.value * found.mean, variance += square(entry.value) * found.variance;
      if (!terms_.raw)
        weights_.gains.sense(entry.field, entry.value * found.mean * found.variance / prior);
    }
    const double weight = row.weight / weights_.arms[arm].noise,
                 eta = dense_level(arm, row.dense) + row.offset;
    weights_.gains.step(weight * likelihood.slope_at(eta, row.reward),
                        weight * likelihood.curvature_at(eta, row.reward));
    const Site site = new_site(likelihood, eta, variance, row.reward, weight);
    row.share = 1 / (1 + weight * site.curvature * variance);
    observation = observation.doubted(row.share), observation.offset = row.offset;

    // An outlier among the first rows makes the dense part start again without it.
    if (!learn_checked(observation, explore, [] {})) rows_ = {}, weights_.scale(0);
    const auto visit = [&](SparseRow& each) {
      follow_dense(each.arm, each.arm + 1);
      each.visit(weights_, likelihood, dense_level(each.arm, each.dense));
      return each.size();
    };
    visit(rows_.add(std::move(row), 1.0 * options.max_history * size(),
                    is_guarded() ? kMostEntries : INFINITY));
    ++seen_;
    for (Index k = 0, spent = 0; k < kVisits && spent < kVisitedEntries; ++k)
      spent += visit(rows_[mix(seen_, k) % rows_.size()]);
  }

  std::vector<SparseRow::Entry> entries_of(const Observation& observation) {
    terms_.read(weights_.features, observation.context, observation.entries);
    terms_.read_context(weights_.features, observation.context, observation.entries);
    std::vector<SparseRow::Entry> entries;
    entries.reserve((terms_.own.size() + 1) * (terms_.context.size() + 1) - 1);
    const auto add = [&](Name name, double z) {
      if (z == 0 || (name.context < 0 && Terms::is_dense(name.id))) return;
      const int slot = weights_.add(name);
      entries.push_back({slot, int(weights_.features.field(slot)), z});
    };
    for (const auto [id, z] : terms_.context) add({id}, z);
    for (const auto [id, z] : terms_.own) {
      add({id}, z);
      for (const Term& other : terms_.context) add({id, other.id}, z * terms_.reach * other.value);
    }
    return entries;
  }

  SparseWeights weights_;
  SparseRows rows_;
  double growth_ = 1;
  Index seen_ = 0;
  mutable Terms terms_;
  mutable SparseScores scores_;
};

}  // namespace ulmc
