// The tuned constants of the default model (models/regression.hpp), each with what goes wrong on
// either side of it. Sds of the linear predictor η are in the family's unit: the rewards' sd for
// Linear, and otherwise 1.
#pragma once

namespace ulmc::defaults {

// The hierarchy (models/glm/hierarchy/).

// The prior median of the sd of each group of coefficients. Lower finds large effects late; higher
// explores for too long.
inline constexpr double kMedianSd = 0.6;
// The prior sd of that sd's logarithm. Lower cannot fit sharp classes or switch off useless
// features; higher is noisy.
inline constexpr double kLogSdSpread = 1.2;
// The prior probability that an arm is unlike the others. Lower writes off a good newcomer; higher
// gives every newcomer too much traffic.
inline constexpr double kUnusualShare = 0.1;
// The extra sd of such an arm's intercept. Lower shrinks an outstanding arm; higher acts like a
// higher probability.
inline constexpr double kUnusualSd = 1.5;
// The degrees of freedom of each feature's scale. Lower takes noise for a feature; higher lets many
// useless features drown a good one.
inline constexpr double kScaleFreedom = 0.5;
// The sd of an intercept's vague prior. Lower biases small samples; higher explores longer.
inline constexpr double kWideInterceptSd = 2;
// The weight, in rows, of the pooled dispersion as a prior for an arm's own. Fewer lock in on the
// first rows' luck; more widen the intervals of rewards with little noise.
inline constexpr double kDispersionRows = 3;
// The same for an arm that seems less noisy than the rest. Fewer starve an arm whose rare large
// rewards have yet to come; more widen its interval.
inline constexpr double kPooledRows = 300;
// A feature's value is an outlier beyond this multiple of its column's 98th percentile of absolute
// deviation. Lower discounts real tails; higher lets a typo bend the slopes.
inline constexpr double kOutlierFactor = 3;

// The initial prior variance of a network's Fourier features. Lower finds curves late; higher
// explores for longer.
inline constexpr double kWaveVariance = 0.3;
// The initial prior variance of an arm's own slope on a network's output. Higher lets luck choose
// the arms.
inline constexpr double kArmOutputVariance = 0.1;

// The rows that an arm stores, unless the user says otherwise. Fewer fold rows at a mode that is
// still far off; more cost memory.
inline constexpr int kHistory = 10'000;
// The half-lives after which a row is folded, with a thousandth of its weight. Fewer fold rows that
// still matter; more cost memory.
inline constexpr double kLifetime = 10;

// Drift (models/drift/).

// The shortest time scale, in observations. Shorter follows noise; longer misses quick swings.
inline constexpr double kFastestTime = 30;
// The longest time scale, until the data outgrow it. Shorter forgets a lasting change; longer
// spaces the time scales too widely.
inline constexpr double kSlowestTime = 30000;
// The sd of the fastest drift. Lower lags behind a reversal; higher overshoots.
inline constexpr double kFastestSd = 3;
// The sd of the slowest. Lower misses a slow trend; higher explores steady arms again and again.
inline constexpr double kSlowestSd = 0.5;
// The prior odds of each kind of drift. Lower notices a change late; higher costs steady problems.
inline constexpr double kDriftOdds = 0.05;
// The least posterior weight of a hypothesis about the drift. Lower is slow after a long calm;
// higher widens every interval.
inline constexpr double kLeastWeight = 1e-6;
// The most evidence in one row, in nats. Lower notices a jump late; higher takes one large
// reward for a change.
inline constexpr double kMostEvidence = 2;

// Exploration (policy/exploration.hpp).

// The optimism bonus of the best-known choice, in sds. Lower starves an arm that began badly;
// higher keeps playing arms that have lost.
inline constexpr double kOptimism = 0.6;
// How fast the bonus grows with a choice's relative variance. Lower locks in for good; higher
// explores for ever.
inline constexpr double kBonusGrowth = 0.3;
// How fast it grows as an arm's rows fall behind the others'. Lower finds a class of contexts late;
// higher wastes decisions on arms that suit none.
inline constexpr double kFewRowsGrowth = 1.5;
// A draw's sd over the posterior's. Lower sends a whole batch to one arm; higher wastes decisions.
inline constexpr double kDrawSd = 0.3;
// The same for a chain that gets no bonus. Lower locks in; higher wastes decisions on wide rows.
inline constexpr double kDrawSdWithoutBonus = 0.45;
// The rows that a prior is worth, beside the decisions that wait. Fewer turn to plain draws at the
// slightest delay; more give a new arm a long run.
inline constexpr double kPriorRows = 5;
// The part of the resolved variance that is drawn while few decisions wait. Lower sends a batch to
// one arm; higher wastes decisions.
inline constexpr double kLeastDrawnShare = 0.15;

// Large catalogues (models/joint/sketcher.hpp and policy/shortlist.hpp).

// The random factors of a sketch. With the mean they fill whole registers.
inline constexpr int kSketchFactors = 7;
// The candidates that are drawn for one slot. Fewer leave the others only the floor; more cost
// time.
inline constexpr int kShortlist = 32;

// Waiting decisions (policy/waiting.hpp).

// The waiting decisions that are believed for each one by which a bin's count has fallen. Fewer
// take a delay for a loss; more take a loss for a delay.
inline constexpr double kProofFactor = 10;
// How much a delay's recent peak fades with each update. Lower holds the drift back for long after
// an outage; higher forgets a nightly batch within the day.
inline constexpr double kDelayFading = 0.05;
// The drift's horizon, as a multiple of a delay that reorders rewards. Lower lets an arm's traffic
// feed on itself; higher follows a real change late.
inline constexpr double kDisorderFactor = 8;
// The share of the delay by which rewards may be out of turn. Lower takes jitter for disorder;
// higher sees a timeout late.
inline constexpr double kJitterShare = 1.0 / 15;

// Wild rewards (policy/wild_rewards.hpp and further_tries.hpp).

// A lone reward is set aside beyond this multiple of the farthest other. Lower delays real large
// orders; higher lets typos in.
inline constexpr double kWildRatio = 20;
// A second reward confirms it from within this ratio. Lower keeps real large orders out; higher
// lets an ordinary one release a typo.
inline constexpr double kConfirmingRatio = 4;
// The tries that a suspected arm gets each time the rows grow by a factor e. Fewer find a prize
// late; more waste decisions on an arm that has none.
inline constexpr double kFurtherTries = 10;
// The largest share of decisions that goes to further tries. Lower finds a prize late; higher is
// costly while rewards are slow to come.
inline constexpr double kMostTriesShare = 0.1;

// The joint posterior (models/joint/).

// The rows in which a level or a product must come before it is dense. Fewer give the room to ids;
// more leave the first decisions to the diagonal posterior.
inline constexpr int kCommonRows = 4;
// A column with more levels may be of ids. Fewer leave common levels sparse; more cost time.
inline constexpr int kFewLevels = 32;
// The cosines in a curve. Fewer miss a cliff; more cost time.
inline constexpr int kCosines = 6;
// The prior median of a curve's sd. Lower misses a cliff; higher explores straight lines for long.
inline constexpr double kCurveSd = 0.45;
// The prior sd of its logarithm. Lower cannot straighten a curve; higher is wide on few rows.
inline constexpr double kLogCurveSdSpread = 0.6;
// The least prior sd of the change in η over half of the range on offer. Lower keeps to the dearest
// price; higher explores the ends for longer.
inline constexpr double kOfferedSlopeSd = 4;

// Latent factors (models/factors/).

// The factors in a profile. Fewer blur tastes; more cost time and memory.
inline constexpr int kLatentFactors = 8;
// The most levels with a profile on one side of a row, and the most tokens. Fewer leave out tags;
// more let words drown the ids.
inline constexpr int kMostProfiles = 12;
// Two columns of many levels have this many products, and so many more each time that one recurs.
// Fewer find a user's own favourites late; more explore pairs that will never meet again.
inline constexpr int kFirstPairs = 512;
inline constexpr int kPairsPerRepeat = 4;
// The rows that the factors store, unless the user says otherwise. Fewer fold rows at profiles that
// are still far off; more cost memory.
inline constexpr int kFactorHistory = 1 << 19;
// The shape and the rate of the gamma prior on a factor's precision. A lower mean takes noise for
// taste; a higher one finds taste late.
inline constexpr double kFactorShape = 2;
inline constexpr double kFactorRate = 1;
// The step of the underdamped chain, of the overdamped one, and of descent, in posterior sds. Each
// was the best of a search. Lower lags behind the rows; higher is biased.
inline constexpr double kFactorStep = 0.6;
inline constexpr double kFactorOverdampedStep = 0.2;
inline constexpr double kFactorDescentStep = 0.01;
// The friction. Lower overshoots; higher loses the momentum.
inline constexpr double kFactorFriction = 0.12;
// The weight of a new state in a profile's running mean. Lower lags; higher is noisy.
inline constexpr double kAveraging = 0.07;
// The other profiles that step with each row. Fewer leave old profiles stale; more cost time.
inline constexpr int kRefreshed = 4;
// The mean number of profiles that one step reads, at most. Fewer leave popular items stale; more
// cost time.
inline constexpr double kStepWork = 400;
// The squared standard errors of evidence below which the factors count for nothing. Fewer trust
// noise; more use a real taste late.
inline constexpr double kDoubt = 4;

// A large model of the user's own (models/parametric/).

// The most parameters that can have a Gaussian part. Fewer sample a plain regression less exactly;
// more make the first updates of a network slow.
inline constexpr int kMostDenseParameters = 128;
// A model with no more than these keeps its Gaussian part, however hard its mode is to find.
inline constexpr int kFewParameters = 12;
// The Newton steps after which a larger one is taken to have many modes. Fewer give up on a plain
// regression; more spend thousands of gradients on a network's updates.
inline constexpr int kPatience = 15;
// The steps in a leg, and the legs for a new row. Fewer lag behind the rows; more cost time.
inline constexpr int kLegSteps = 12;
inline constexpr int kLegsPerRow = 2;
// The latest states from which decisions are made. Fewer are noisy; more are stale.
inline constexpr int kKeptStates = 8;
// The longest step, in sds of the stiffest direction. Shorter mixes slowly; twice this diverges.
inline constexpr double kWalkerStep = 1;
// The share of the velocity that friction takes in a step. Less overshoots; more loses momentum.
inline constexpr double kWalkerDamping = 0.04;
// The variance that minibatches may add in the stiffest direction, over its own. Less needs a short
// step; more blurs the fit.
inline constexpr double kWalkerHeat = 2;
// The least precision of a coordinate, over the median one. Lower throws saturated units far off;
// higher is slow on features of unlike scales.
inline constexpr double kFlattest = 4;
// The numbers in a minibatch's gradients. Fewer need a short step; more make a call slow.
inline constexpr int kWalkerBatchWork = 1 << 17;
// The weight of one minibatch in the preconditioner. Lower lags behind the first rows; higher
// biases the chain.
inline constexpr double kWalkerAdaptation = 0.1;
// The most legs for one batch of rows. Fewer leave a log half learned; more pause.
inline constexpr int kMostLegs = 1024;
// The legs for a report. Fewer give narrow intervals; more pause.
inline constexpr int kReportLegs = 256;
// The minibatches that the rows weigh in a report, at most. Fewer widen the intervals; more leave
// the chain too slow to fill them.
inline constexpr double kReportBatches = 4;
// The rows that a walker stores, unless the user says otherwise. It cannot fold older ones.
inline constexpr int kWalkerHistory = 1 << 20;

// Sparse features (models/sparse/).

// The prior odds that a field is useful. Lower learns words late; higher keeps useless ones.
inline constexpr double kUsefulOdds = 20;
// The relative change that one row can make in a field's variance. Lower fades useless words late;
// higher follows noise.
inline constexpr double kFieldStep = 0.15;
// The rows by which a field's variance is judged. Fewer revive useless fields by chance; more are
// slow to see that one has become useful.
inline constexpr double kFieldMemory = 5000;
// The most information that is kept on a log variance. Less follows noise; more stays near the
// first rows' estimate.
inline constexpr double kFieldInformation = 200;
// The initial variance of a word's log odds, or of a number's in a wide vector. Lower learns
// slowly; higher explores too much.
inline constexpr double kWordVariance = 2;
// A field weighs as much as this many features at most. Fewer learn words slowly; more explain any
// rewards at all.
inline constexpr double kFieldEntries = 28;
// The prior variance of a feature's interactions, over that of its main effect. Lower finds
// interactions late; higher takes noise for them.
inline constexpr double kProductVarianceRatio = 0.3;

}  // namespace ulmc::defaults
