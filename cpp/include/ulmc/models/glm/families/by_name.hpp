// The likelihoods by name.
#pragma once

#include "ulmc/models/glm/families/custom.hpp"
#include "ulmc/models/glm/families/gamma.hpp"
#include "ulmc/models/glm/families/linear.hpp"
#include "ulmc/models/glm/families/logistic.hpp"
#include "ulmc/models/glm/families/poisson.hpp"

namespace ulmc {

inline std::shared_ptr<const Likelihood> family_of(const Settings& model) {
  const std::string& name = model.words.at("family");
  if (name == "Linear") return std::make_shared<Linear>();
  if (name == "Logistic") return std::make_shared<Logistic>();
  if (name == "Poisson") return std::make_shared<Poisson>();
  if (name == "Gamma") return std::make_shared<Gamma>();
  return std::make_shared<Custom>(model);
}

}  // namespace ulmc
