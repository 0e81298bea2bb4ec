// Every tuned constant of the default model, which models/regression.hpp writes down. A size of η
// is in the family's unit: the rewards' sd for Linear, and otherwise 1.
#pragma once

namespace ulmc::defaults {

// The hierarchy (models/glm/hierarchy/).

// The median of each group's sd. Lower finds large effects late; higher explores for too long.
inline constexpr double kMedianSd = 0.6;
// The sd of its logarithm. Lower cannot reach sharp classes or useless features; higher is noisy.
inline constexpr double kLogSdSpread = 1.2;
// The share of arms that are unlike the others. Lower writes off a good newcomer; higher gives
// every newcomer too much traffic.
inline constexpr double kUnusualShare = 0.1;
// How far those lie. Lower shrinks an outstanding arm; higher acts like a higher share.
inline constexpr double kUnusualSd = 1.5;
// The degrees of freedom of each feature's scale. Lower takes noise for a feature; higher lets many
// useless features drown a good one.
inline constexpr double kScaleFreedom = 0.5;
// The sd of a level that nothing is known of. Lower biases small samples; higher explores longer.
inline constexpr double kWideLevelSd = 2;
// The rows after which an arm's residuals are believed. Fewer lock in on the first rows' luck; more
// widen the intervals of quiet rewards.
inline constexpr double kDispersionRows = 3;
// The same for an arm that seems quieter than the rest. Fewer starve an arm whose rare large
// rewards have yet to come; more widen a quiet arm's interval.
inline constexpr double kPooledRows = 300;
// How far out a feature counts in full, in the distances of its 98th percentile. Lower discounts
// honest tails; higher lets a typo bend the slopes.
inline constexpr double kReach = 3;

// The first variance of a network's waves. Lower finds curves late; higher explores for longer.
inline constexpr double kWaveVariance = 0.3;
// The first variance of an arm's own slope on a network's output. Higher lets luck choose the arms.
inline constexpr double kOwnOutputVariance = 0.1;

// Drift (models/drift/).

// The shortest time scale, in observations. Shorter follows noise; longer misses quick swings.
inline constexpr double kFastestTime = 30;
// The longest, until the data outgrow it. Shorter forgets a lasting change; longer leaves gaps
// between the guesses.
inline constexpr double kSlowestTime = 30000;
// The sd of the fastest drift. Lower lags behind a reversal; higher overshoots.
inline constexpr double kFastestSd = 3;
// The sd of the slowest. Lower misses a slow trend; higher explores steady arms again and again.
inline constexpr double kSlowestSd = 0.5;
// The prior odds of each kind of drift. Lower notices a change late; higher costs steady problems.
inline constexpr double kDriftOdds = 0.05;
// The least weight of a guess. Lower is slow after a long calm; higher widens every interval.
inline constexpr double kLeastWeight = 1e-6;
// The most evidence in one row, in nats. Lower notices a jump late; higher takes one large
// reward for a change.
inline constexpr double kMostEvidence = 2;

// Exploration (policy/exploration.hpp).

// The sds by which the best-known choice is raised. Lower starves an arm that began badly; higher
// keeps playing arms that have lost.
inline constexpr double kOptimism = 0.6;
// How fast that grows as a choice falls behind. Lower locks in for good; higher explores for ever.
inline constexpr double kCatchUp = 0.4;
// A draw's sd over the posterior's. Lower sends a whole batch to one arm; higher wastes decisions.
inline constexpr double kDrawSd = 0.3;
// The same where there is no optimism. Lower locks in; higher wastes decisions on wide rows.
inline constexpr double kBareDrawSd = 0.45;

// Sparse features (models/sparse/).

// How fast a field's variances follow its loss. Slower keeps useless fields; faster follows luck.
inline constexpr double kFieldRate = 4;
// The first variance of a word's coefficient, or of a number's in a wide vector. Lower learns
// slowly; higher explores too much.
inline constexpr double kWordVariance = 2;
// A field weighs as much as this many features at most. Fewer learn words slowly; more explain any
// rewards at all.
inline constexpr double kFieldEntries = 28;
// A feature's products over its own effect, in prior variance. Lower finds tastes late; higher
// takes noise for them.
inline constexpr double kProductShare = 0.3;

}  // namespace ulmc::defaults
