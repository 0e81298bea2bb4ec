// Shares out the work of keeping the arms' fits up to date, so that no update pauses for long.
#pragma once

#include "ulmc/models/glm/arm.hpp"
#include "ulmc/models/options.hpp"

namespace ulmc {

class Upkeep {
 public:
  explicit Upkeep(Index dimension) : work(dimension) {}

  void configure(const Options& options, bool is_gaussian, std::span<GlmArm> arms) {
    const double hottest = options.smoothing ? 1 : std::ranges::max(options.temperatures);
    const double before = rules.spread;
    const bool needs_rows = !is_gaussian || options.sampler.plain || options.network_features > 0;
    rules = {needs_rows ? options.max_history : 0,
             !is_gaussian && options.sampler.scheme != Scheme::kGaussian,
             std::sqrt(std::max(hottest, 1.0))};
    // Hotter chains reach further, into places that may need a shorter step.
    if (rules.spread <= before) return;
    for (GlmArm& arm : arms) arm.fit.probe_again(rules);
    maintain_all(arms, kBudget);
  }

  // Spends one update's budget: on the arm that was updated, then on any that wait.
  void maintain(std::span<GlmArm> arms, Index updated) {
    double budget = kBudget;
    ArmFit& fit = arms[updated].fit;
    if (fit.needs_upkeep(rules)) fit.maintain(rules, work, budget);
    if (pending || budget <= 0) maintain_all(arms, budget);
  }

  UpkeepRules rules{0, false, INFINITY};
  bool pending = false;  // some arm other than the one updated may need upkeep
  Workspace work;

 private:
  // Multiply-adds of upkeep in one update. Less lets sites go stale; more makes a call pause.
  static constexpr double kBudget = 2e7;
  static constexpr double kVisit = 5e4;  // what any upkeep of an arm costs, which adds up over many

  void maintain_all(std::span<GlmArm> arms, double budget) {
    pending = true;  // stays set if the user's likelihood throws
    bool unfinished = false;
    for (GlmArm& arm : arms) {
      if (!arm.fit.needs_upkeep(rules)) continue;
      budget -= kVisit;
      arm.fit.maintain(rules, work, budget);
      unfinished |= arm.fit.needs_upkeep(rules);
    }
    pending = unfinished;
  }
};

}  // namespace ulmc
