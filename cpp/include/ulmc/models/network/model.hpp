// A network beside a regression. Both learn every row, and a score lies between theirs, as far
// towards the network's as that has predicted new rows better. The regression brings the checks,
// the noise and its own uncertainty, to which the network's last layer adds.
#pragma once

#include "ulmc/models/network/chain.hpp"
#include "ulmc/models/network/last_layer.hpp"
#include "ulmc/models/network/scaling.hpp"
#include "ulmc/models/regression.hpp"

namespace ulmc {

class Network {
 public:
  // The user's sampler is for the network.
  explicit Network(const Settings& settings)
      : linear_(with_sampler(settings, "split")),
        sampler_(settings),
        scaling_(dense().options.features, settings.number("slots").value_or(0)),
        random_(0),
        chain_({scaling_.width() + 1,
                Index(settings.number("hidden").value_or(scaling_.width() <= 32 ? 128 : 64))},
               random_),
        hidden_(chain_.net.units()),
        scratch_(std::min(hidden_.size(), LastLayer::kMostUnits)) {}

  Chains<GlmArms>& chains() { return linear_.chains(); }
  const Chains<GlmArms>& chains() const { return linear_.chains(); }

  void configure(Options changed) {
    changed.sampler = dense().options.sampler;
    linear_.configure(changed);
  }

  void add_arms(const Settings& model, Index count, Random& random) {
    linear_.add_arms(model, count, random);
    if (layers_.empty()) chain_ = NetworkChain(chain_.net, random_ = Random(random.word()));
    chain_.add_arms(count, random_);
    // The network knows nothing of the user's priors, and has to earn its share.
    if (seen_ == 0 && !GivenPrior(model).is_empty()) share_ = 0;
    layers_.resize(size(), LastLayer(hidden_.size()));
  }

  void remove_arm(Index arm) {
    linear_.remove_arm(arm);
    for (const NetworkRow& row : chain_.rows) stored_ -= row.arm == arm ? row.size() : 0;
    chain_.remove_arm(arm, random_);
    layers_.erase(layers_.begin() + arm);
  }

  void describe(const Candidates& candidates, Detail detail, Scores& scores) const {
    linear_.describe(candidates, detail, scores);
    if (seen_ == 0) return;
    scores.scale_deviations([kept = std::sqrt(1 - share_)](Index) { return kept; });
    const Question& question = candidates.question;
    for (Index i = 0; i < candidates.size; ++i) {
      if (i < question.rows) {
        read(candidates.features(i), question.sparse[i], question.context);
        activate();
      }
      const Index arm = candidates.arm(i);
      scores[i].centre = std::lerp(scores[i].centre, predict(arm) - reward_origin(), share_);
      scores[i].own_variance +=
          std::max(share_, kLeastShare * std::min(1.0, 2 / link(arm).information())) * kSpread *
          square(unit_) * layers_[arm].variance(hidden_, scratch_);
    }
  }

  void to_rewards(std::span<double> scores) const { linear_.to_rewards(scores); }

  void learn(const Observations& batch) {
    if (scaling_.width() == 0) return linear_.learn(batch);
    linear_.check(batch);
    // The regression has to be judged before it knows a row, unless a batch leaves no such moment.
    const std::optional<double> before =
        batch.size() == 1 ? std::optional(regression(batch[0])) : std::nullopt;
    Clock clock = dense().clock();
    linear_.learn(batch);
    Heartbeat::commit();
    for (Index i = 0; i < batch.size(); ++i) {
      const auto [ticks, age] = clock.advance(batch.time(i));
      if (ticks > 0) forget(clock.share(ticks));
      learn_row(dense().downweighted(batch[i]).aged(age), before ? *before : regression(batch[i]));
    }
  }

  std::unique_ptr<Draws> draws(Index arm, std::optional<std::uint64_t> seed) const {
    return linear_.draws(arm, seed);
  }
  std::vector<double> sparse_names() const { return linear_.sparse_names(); }
  void for_each_sparse_part(auto visit) { linear_.for_each_sparse_part(visit); }

  void keep(const Snapshot& snapshot) {
    linear_.keep(snapshot);
    const Snapshot own = snapshot.at("network");
    own("chain", chain_), own("scaling", scaling_), own("random", random_);
    own("seen", seen_), own("now", now_), own("weight", weight_), own("credit", credit_);
    own("level", level_), own("unit", unit_), own("share", share_),
        own("information", information_);
    for (Index arm = 0; arm < size(); ++arm) own.at(arm)("precision", layers_[arm]);
    stored_ = 0;
    for (const NetworkRow& row : chain_.rows) stored_ += row.size();
  }

 private:
  // A hotter chain makes more mistakes. Steps much longer than this diverge; shorter ones learn
  // slowly.
  static constexpr double kTemperature = 0.005, kStep = 1.25;
  static constexpr Index kBatch = 32, kSample = 256;
  // Multiply-adds of steps in an update, for each arm, and the most steps. More is slower and
  // better.
  static constexpr double kWork = 1.3e4, kMostSteps = 4;
  // The last layer's prior variance, and the least share of it in a score. With less, an arm that
  // has two good regions finds only one.
  static constexpr double kSpread = 0.45, kLeastShare = 0.5;
  // The information behind the first share, and the most that it gathers, so that it can still
  // move.
  static constexpr double kFirm = 200, kFirmest = 1000;
  static constexpr double kMostStored = 1 << 23;  // inputs, at 8 bytes each

  const GlmArms& dense() const { return linear_.dense(); }
  Index size() const { return dense().size(); }
  double reward_origin() const { return dense().frame().coordinates.reward_origin(); }

  void read(Values dense, Entries entries, Entries more) const {
    Heartbeat::report(scaling_.width() * (hidden_.size() + 10.0));
    scaling_.spread(dense, entries, more, row_);
    scaling_.encode(row_, inputs_);
  }
  void activate() const { chain_.net.activate(chain_.mean, inputs_, hidden_); }
  double predict(Index arm) const {
    return level_ + unit_ * chain_.net.output(chain_.mean, hidden_, arm);
  }

  double regression(const Observation& row) const {
    const Index split = dense().options.shared ? Terms::context_entries(row.entries) : 0;
    const std::int64_t arm = row.arm;
    Question question{row.context, 1, {&arm, 1}};
    question.sparse = {row.entries.part(split, row.entries.size()), {}},
    question.context = row.entries.part(0, split);
    linear_.describe({question, 1, dense().options.shared}, Detail::kDraws, scores_);
    return reward_origin() + scores_[0].centre;
  }

  void forget(double factor) {
    now_ -= std::log2(factor), weight_ *= factor;
    for (LastLayer& layer : layers_) layer.decay(factor);
  }

  Link link(Index arm) const {
    const Evidence& data = dense()[arm].fit.data();
    const double bound = data.likelihood->curvature_bound();
    return {*data.likelihood, level_, unit_, data.noise,
            bound > 0 ? bound : data.likelihood->curvature_at(level_, 0)};
  }

  // The η where nothing has been learned. A policy's many successes must not promise them
  // everywhere.
  double usual_level() const {
    const double level = reward_origin() + dense().frame().level;
    return dense().likelihood().has_unbounded_rewards() ? level : std::min(level, 0.0);
  }

  // Measures a sample of the stored rows. The first rows set the scales; later only a large change
  // does.
  void rescale() {
    const Index width = scaling_.width(), held = std::ssize(chain_.rows),
                count = std::min(held, kSample);
    const bool early = seen_ <= kSample;
    std::vector<double> rows(count * width);
    Eigen::ArrayXd rewards(count);
    for (Index i = 0; i < count; ++i) {
      const NetworkRow& row = chain_.rows[i * held / count];
      scaling_.decode(row.inputs, &rows[i * width]), rewards[i] = row.reward;
    }
    InputScaling old = scaling_, fresh = scaling_;
    fresh.measure(rows);
    if (early) scaling_ = fresh;
    if (early || scaling_.follow(fresh)) {
      for (NetworkRow& row : chain_.rows) {
        Heartbeat::report(30.0 * width);
        stored_ -= row.size();
        old.decode(row.inputs, rows.data());
        scaling_.encode(Values(rows).first(width), row.inputs);
        stored_ += row.size();
      }
    }
    // Large counts differ by little in η.
    const double spread = std::sqrt((rewards - rewards.mean()).square().mean()) / rewards.mean();
    const bool counts = dense().likelihood().curvature_bound() == 0;
    const double wanted = counts && spread > 0 ? std::min(1.0, 2 * spread) : dense().frame().unit;
    if (early || wanted > 3 * unit_ || 3 * wanted < unit_ ||
        std::abs(usual_level() - level_) > 3 * unit_)
      level_ = usual_level(), unit_ = wanted;
  }

  void learn_row(const Observation& row, double linear) {
    if (!(row.age > 1e-6)) return;
    read(row.context, row.entries, {});
    if (seen_++ > 0) judge(row, linear);
    while (!chain_.rows.empty() &&
           (chain_.rows.size() >= 1.0 * dense().options.max_history * size() ||
            stored_ > kMostStored || chain_.rows.front().time < now_ - 6))
      stored_ -= chain_.rows.front().size(), chain_.drop_oldest();
    if (seen_ == 1) scaling_.measure(row_);
    if (scaling_.observe(row_) || seen_ == 1) scaling_.encode(row_, inputs_);
    chain_.add({row.arm, row.reward[0], row.weight, now_, 1, inputs_});
    stored_ += chain_.rows.back().size(), weight_ += row.weight;
    if (std::has_single_bit<std::size_t>(seen_) || seen_ % (4 * kSample) == 0) rescale();

    const bool overdamped = sampler_.scheme == Scheme::kOverdamped;
    const double usual_step = kStep / (1 + overdamped) *
                              std::min(1.0, 1.0 * sampler_.batch_size.value_or(kBatch) / kBatch);
    const NetworkTuning tuning{
        sampler_.scheme == Scheme::kSplit ? Scheme::kExponential : sampler_.scheme,
        sampler_.step_size.value_or(usual_step), sampler_.friction, kTemperature,
        sampler_.full ? kAllRows : sampler_.batch_size.value_or(kBatch)};
    // A wide network steps less often, so that a round takes about as long whatever the width.
    const double work =
        6.0 * chain_.mean.size() + kBatch * (inputs_.size() + 10.0) * hidden_.size() / 2;
    credit_ += sampler_.steps
                   ? *sampler_.steps
                   : std::clamp(kWork * (std::min<Index>(size(), 10) + 1) / work, 0.5, kMostSteps);
    for (; credit_ >= 1; --credit_)
      Heartbeat::report(4 * work), chain_.step(link(row.arm), weight_, now_, tuning, random_);
  }

  // One Newton step of the share on this row's loss. The row also firms up the last layer.
  void judge(const Observation& row, double linear) {
    activate();
    const Link link = this->link(row.arm);
    const double gap = predict(row.arm) - linear, eta = linear + share_ * gap;
    const double weight = row.weight / link.noise,
                 curvature = weight * link.likelihood.curvature_at(eta, row.reward[0]);
    const double pull = weight * link.likelihood.slope_at(eta, row.reward[0]) * gap;
    if (!(std::abs(pull) < 1e100 && curvature * (square(gap) + square(unit_)) < 1e100)) return;
    information_ =
        std::min(kFirmest, information_ + std::max(curvature * square(gap), square(pull) / 16));
    share_ = std::clamp(share_ - std::clamp(pull / (kFirm + information_), -0.1, 0.1), 0.0, 1.0);
    const double variance = square(unit_) * layers_[row.arm].variance(hidden_, scratch_);
    const double firmness =
        weight * square(unit_) *
        new_site(link.likelihood, eta, kSpread * variance, row.reward[0], weight).curvature;
    if (firmness < 1e100) layers_[row.arm].absorb(kSpread * firmness, scratch_);
  }

  Regression linear_;
  Sampler sampler_;
  InputScaling scaling_;
  Random random_;
  NetworkChain chain_;
  std::vector<LastLayer> layers_;
  Index seen_ = 0, stored_ = 0;
  double now_ = 0, weight_ = 0, credit_ = 0;  // half-lives; of all the rows; steps that are due
  double level_ = 0, unit_ = 1;
  double share_ = 0.4, information_ = 0;  // the network's, in a score
  // Scratch space, which holds nothing between calls.
  mutable Scores scores_;
  mutable std::vector<double> row_;
  mutable std::vector<Input> inputs_;
  mutable Vector hidden_;
  mutable Workspace scratch_;
};

}  // namespace ulmc
