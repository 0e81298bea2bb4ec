// The Langevin chain on the latent factors. Their posterior is not Gaussian, and may have millions
// of coordinates, so the chain moves one profile at a time, given the others.
//
// A row's term is unit × p·q, where p is the sum of its context's profiles and q of its
// candidate's. Given the others, that is linear in any one profile x:  η = rest + z·x.
//
// Each step uses the full gradient of the profile's own rows. The preconditioner is diagonal, and
// does not depend on x. Each profile keeps its own velocity.
#pragma once

#include "ulmc/models/factors/rows.hpp"
#include "ulmc/models/glm/arms.hpp"
#include "ulmc/sampling/force.hpp"

namespace ulmc::factors {

class FactorChain {
 public:
  explicit FactorChain(const Sampler& sampler)
      : has_noise_(sampler.scheme != Scheme::kGaussian),
        step_size_(step_size_of(sampler)),
        integrator_(integrator_of(sampler, step_size_)) {}

  // Learns a row of these entries: stores it, moves its profiles, and steps a few others.
  void learn(Row row, Entries context, Entries candidate, const GlmArms& dense) {
    members_.clear();
    for (const Entries side : {context, candidate}) {
      for_each_member(side, [&](std::int64_t id, float weight) {
        const Index number = profiles.find_or_add(id, has_noise_ ? 1 : kNudge, random_);
        members_.push_back({number, weight, is_of_context(id)});
        profiles.discount(profiles[number]);
      });
    }
    row.time = profiles.now;
    if (!shift(row, dense)) return;
    const Index number = rows.add(row, members_);
    for (const Member& member : members_) {
      std::vector<Index>& own = profiles[member.profile].rows;
      if (std::ssize(own) == kMostRows) fold_oldest(member.profile, dense);
      own.push_back(number);
    }
    for (const Member& member : members_) maybe_step(member.profile, dense);
    for (Index k = 0; k < defaults::kRefreshed; ++k) {
      // Users are many and have few rows each, so they get most of the steps.
      const std::span<const Index> side = profiles.side(/*of_context=*/k % 4 != 0);
      maybe_step(side[random_.below(side.size())], dense);
    }
    if (has_noise_ && random_.below(kGibbsPeriod) == 0) profiles.draw_precisions(random_);
  }

  // Folds the oldest row into the priors of its profiles, and drops it.
  void drop_oldest(const GlmArms& dense) {
    rows.for_members(rows.begin(), [&](const Member& member) {
      const std::vector<Index>& own = profiles[member.profile].rows;
      if (!own.empty() && own[0] == rows.begin()) fold_oldest(member.profile, dense);
    });
    rows.drop_oldest();
  }

  void serialize(const Snapshot& snapshot) {
    snapshot("random", random_);
    profiles.serialize(snapshot);
    if (snapshot.reading() && !snapshot.has("rows")) return fold_absent_rows();
    if (!snapshot.with_rows()) return;
    rows.serialize(snapshot, profiles.size(), profiles.now);
    for (Index number = rows.begin(); snapshot.reading() && number < rows.end();
         number = rows.next(number)) {
      rows.for_members(number, [&](const Member& member) {
        std::vector<Index>& own = profiles[member.profile].rows;
        if (std::ssize(own) == kMostRows) own.erase(own.begin());
        own.push_back(number);
      });
    }
  }

  Profiles profiles;
  Rows rows;

 private:
  using Exact = Eigen::Array<double, kWidth, 1>;

  static constexpr float kMostShift = 2;    // of a factor, by one new row
  static constexpr Index kMostRows = 2048;  // of one profile, which bounds the slowest update
  static constexpr Index kGibbsPeriod = 100;
  // Without noise, a new profile still has to start away from the saddle at 0.
  static constexpr float kNudge = 0.2f;
  // These keep a huge weight or count within single precision.
  static constexpr double kMostCurvature = 1e12, kMostSlope = 1e15;

  // A stored row as a function of one profile x:  η = rest + z·x.
  struct Line {
    Factors z;
    double rest;
  };

  // The user's step is in the same whitened coordinates only if it is preconditioned.
  static double step_size_of(const Sampler& sampler) {
    if (sampler.step_size && sampler.precondition) return *sampler.step_size;
    if (sampler.scheme == Scheme::kGaussian) return defaults::kFactorDescentStep;
    return sampler.scheme == Scheme::kOverdamped ? defaults::kFactorOverdampedStep
                                                 : defaults::kFactorStep;
  }

  // The default is BAOAB, whose positions have a Gaussian's exact variance at any step size. The
  // Gibbs steps would compound a bias. A sampler without dynamics descends to the mode.
  static Integrator integrator_of(const Sampler& sampler, double step_size) {
    const double friction = defaults::kFactorFriction * sampler.friction / kUsualFriction;
    if (sampler.scheme == Scheme::kGaussian)
      return Overdamped({.step_size = step_size, .temperature = 0});
    return make_integrator(sampler.unsplit_scheme(), {step_size, friction});
  }

  // A row's weight now, over the noise.
  double weight_of(const Row& row, const GlmArms& dense) const {
    const double weight = row.weight * profiles.retained(row.time) / dense[0].fit.data().noise;
    const double curvature = row.curvature * square(dense.frame().unit);
    return weight * curvature > kMostCurvature ? kMostCurvature / curvature : weight;
  }

  // `state` is the profiles' position or their mean.
  Line line_of(Index number, Index profile, Factors Profile::* state, double unit) const {
    Factors context = Factors::Zero(), candidate = Factors::Zero();  // without this profile
    Member own{};
    rows.for_members(number, [&](const Member& member) {
      const Factors term = member.weight * (profiles[member.profile].*state);
      if (member.profile == profile) {
        own = member;
      } else if (member.of_context) {
        context += term;
      } else {
        candidate += term;
      }
    });
    return {own.weight * (own.of_context ? candidate : context),
            rows[number].offset + unit * (context * candidate).sum()};
  }

  // Moves a new row's profiles along with their posterior, by a Kalman step, since the chain would
  // take many steps to follow. Also sets the row's curvature. Returns whether the row can be used.
  bool shift(Row& row, const GlmArms& dense) {
    const double unit = dense.frame().unit;
    Belief sums[2];
    for (const auto [number, weight, of_context] : members_) {
      sums[of_context].add(weight, profiles.belief(profiles[number]));
    }
    const double eta = row.offset + unit * (sums[0].mean * sums[1].mean).sum();
    const double variance =
        square(unit) *
        (sums[0].variance * sums[1].mean.square() + sums[1].variance * sums[0].mean.square()).sum();
    const double weight = row.weight / dense[0].fit.data().noise;
    const Quadratic loss = expand_new_row(dense.likelihood(), eta, variance, row.reward, weight);
    row.curvature = loss.curvature;
    const double gain = -unit * loss.slope(eta) / (1 / weight + loss.curvature * variance);
    if (!(std::abs(gain) < kMostSlope && row.curvature > 0)) return false;
    for (const auto [number, member_weight, of_context] : members_) {
      Profile& profile = profiles[number];
      const Factors z = member_weight * sums[!of_context].mean;
      const Factors change =
          (gain * z * profiles.belief(profile).variance).max(-kMostShift).min(kMostShift);
      profile.mean += change;
      profiles.move(profile, profile.position + change);
    }
    return true;
  }

  // A profile of many rows steps seldom, so that an update's mean cost is flat.
  void maybe_step(Index number, const GlmArms& dense) {
    const double members_a_row = 1.0 * rows.members() / rows.size();
    const double work = profiles[number].rows.size() * members_a_row;
    if (work <= defaults::kStepWork || random_.uniform() * work < defaults::kStepWork)
      step(number, dense);
  }

  void step(Index number, const GlmArms& dense) {
    Profile& profile = profiles[number];
    profiles.discount(profile);
    gather(number, dense);
    const Factors precision = profiles.prior_precision(profile) + profile.curvature;
    const Factors sd = precision.rsqrt();
    Factors target;
    // The chain runs on y, where x = the old position + sd × y.
    const auto force = [&](const Vector& y, Vector& out) {
      const Factors x = profile.position + sd * Eigen::Map<const Exact>(y.data()).cast<float>();
      out = (sd * gradient(profile, x, dense)).cast<double>().matrix();
      clip_force(out, step_size_);
      // Half a Newton step takes much of the noise out of the running mean.
      target = x - 0.5f * sd * Eigen::Map<const Exact>(out.data()).cast<float>();
    };
    phase_.x.setZero();
    phase_.v = profile.velocity.cast<double>().matrix();
    run(integrator_, phase_, std::ref(force), random_, /*steps=*/1);
    if (!within(phase_.x, kMostSlope) || !target.allFinite()) return;
    profiles.move(profile,
                  profile.position + sd * Eigen::Map<const Exact>(phase_.x.data()).cast<float>());
    profile.velocity = Eigen::Map<const Exact>(phase_.v.data()).cast<float>();
    profile.mean += static_cast<float>(defaults::kAveraging) * (target - profile.mean);
  }

  // Sets the profile's curvature, and the scratch space to its rows at the others' positions.
  void gather(Index number, const GlmArms& dense) {
    Profile& profile = profiles[number];
    const Index count = std::ssize(profile.rows);
    const double unit = dense.frame().unit;
    Heartbeat::report(200 + 40.0 * count);
    lines_.resize(count);
    if (etas_.size() < count) {
      for (auto* column : {&etas_, &rewards_, &weights_, &slopes_}) column->resize(kMostRows);
    }
    for (const Index row : profile.rows) rows.prefetch(row);
    Factors curvature = profile.precision;
    for (Index k = 0; k < count; ++k) {
      const Row row = rows[profile.rows[k]];
      lines_[k] = line_of(profile.rows[k], number, &Profile::position, unit);
      rewards_[k] = row.reward;
      weights_[k] = unit * weight_of(row, dense);
      curvature += static_cast<float>(weights_[k] * unit * row.curvature) * lines_[k].z.square();
    }
    profile.curvature = curvature;
  }

  // The gradient of the gathered profile's loss at x.
  Factors gradient(const Profile& profile, const Factors& x, const GlmArms& dense) {
    const Index count = std::ssize(lines_);
    const double unit = dense.frame().unit;
    Factors total =
        (profiles.prior_precision(profile) + profile.precision) * x - profile.information;
    if (count == 0) return total;
    for (Index k = 0; k < count; ++k) etas_[k] = lines_[k].rest + unit * (lines_[k].z * x).sum();
    dense.likelihood().slope({etas_.data(), count}, {rewards_.data(), count},
                             {slopes_.data(), count});
    for (Index k = 0; k < count; ++k) {
      const double slope = std::clamp(weights_[k] * slopes_[k], -kMostSlope, kMostSlope);
      total += static_cast<float>(slope) * lines_[k].z;
    }
    return total;
  }

  // Replaces a profile's oldest row by a quadratic with the same gradient at the means.
  void fold_oldest(Index number, const GlmArms& dense) {
    Profile& profile = profiles[number];
    profiles.discount(profile);
    const double unit = dense.frame().unit;
    const Row row = rows[profile.rows[0]];
    const auto [z, rest] = line_of(profile.rows[0], number, &Profile::mean, unit);
    profile.rows.erase(profile.rows.begin());
    const double weight = unit * weight_of(row, dense);
    const double eta = rest + unit * (z * profile.mean).sum();
    const double slope = weight * dense.likelihood().slope_at(eta, row.reward);
    if (!(std::abs(slope) < kMostSlope)) return;
    const Factors precision = static_cast<float>(weight * unit * row.curvature) * z.square();
    profile.precision += precision;
    profile.information += precision * profile.mean - static_cast<float>(slope) * z;
  }

  // A copy without rows has only each profile's posterior, which then stands for them.
  void fold_absent_rows() {
    for (Index number = 0; number < profiles.size(); ++number) {
      Profile& profile = profiles[number];
      profile.precision = profile.curvature;
      profile.information = (profiles.prior_precision(profile) + profile.curvature) * profile.mean;
    }
  }

  bool has_noise_;
  double step_size_;
  Integrator integrator_;
  Random random_{0};
  // Scratch space.
  Phase phase_{kWidth};
  std::vector<Member> members_;
  std::vector<Line> lines_;
  Eigen::ArrayXd etas_, rewards_, weights_, slopes_;
};

}  // namespace ulmc::factors
