// The likelihoods by name.
#pragma once

#include "ulmc/models/glm/custom.hpp"
#include "ulmc/models/glm/linear.hpp"
#include "ulmc/models/glm/logistic.hpp"
#include "ulmc/models/glm/poisson.hpp"

namespace ulmc {

inline std::shared_ptr<const Likelihood> family_of(const Settings& model) {
  const std::string& name = model.words.at("family");
  if (name == "Linear") return std::make_shared<Linear>();
  if (name == "Logistic") return std::make_shared<Logistic>();
  if (name == "Poisson") return std::make_shared<Poisson>();
  return std::make_shared<Custom>(model);
}

}  // namespace ulmc
