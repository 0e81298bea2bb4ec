// A policy's settings that do not depend on its model.
#pragma once

#include "ulmc/sampling/sampler.hpp"

namespace ulmc {

struct Options {
  explicit Options(const Settings& settings)
      : sampler(settings),
        warn(settings.functions.at("warn")),
        features(*settings.number("features")),
        slot_features(settings.number("slot_features").value_or(0)),
        network_features(settings.number("network_features").value_or(0)),
        shared(settings.number("shared").value_or(false)),
        sparse(settings.number("sparse").value_or(false)),
        smoothing(settings.number("smoothing").value_or(false)),
        temperatures(settings.vector("temperature")),
        explore(settings.number("explore")),
        timed(settings.number("timed").value_or(false)),
        half_life(settings.number("half_life").value_or(INFINITY)),
        max_history(std::optional<Index>(settings.number("max_history")).value_or(kAllRows)) {
    if (temperatures.empty()) temperatures = {1};
    if (const auto given = settings.number("drift")) drift = *given != 0;
  }

  // The number of dense features that a network did not make.
  Index given_features() const { return features - network_features; }

  double temperature(Index arm) const {
    return temperatures[std::min(arm, std::ssize(temperatures) - 1)];
  }
  // With smoothing, the temperature scales the added noise and not the chain.
  double chain_temperature(Index arm) const { return smoothing ? 1 : temperature(arm); }

  // Whether the half-life is a number of updates. The order of a batch's rows then matters.
  bool counts_updates() const { return !timed && std::isfinite(half_life); }

  Sampler sampler;
  Callback warn;   // takes a step size that is too large, and a safer one
  Index features;  // the number of dense features
  // The features end with these two groups, in this order.
  Index slot_features;     // which say where on a slate the arm was shown
  Index network_features;  // which a network has made
  bool shared;             // whether all the candidates are scored by one arm's coefficients
  bool sparse;             // whether rows may have sparse entries
  bool smoothing;          // whether the paper's noise is added to each draw
  std::vector<double> temperatures;  // one for all arms, or one for each
  std::optional<double> explore;  // the chance of a draw; if unset, policy/exploration.hpp decides
  std::optional<bool> drift;      // if unset, only the arms in the hierarchy drift
  bool timed;                     // whether the half-life is in seconds, not updates
  double half_life;
  Index max_history;  // the most rows that an arm stores
};

}  // namespace ulmc
