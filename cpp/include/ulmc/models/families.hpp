// The built-in likelihoods by name.
#pragma once

#include <memory>
#include <string_view>

#include "ulmc/models/linear.hpp"
#include "ulmc/models/logistic.hpp"
#include "ulmc/models/poisson.hpp"

namespace ulmc {

inline std::shared_ptr<const Likelihood> family_named(std::string_view name) {
  if (name == "Linear") return std::make_shared<Linear>();
  if (name == "Logistic") return std::make_shared<Logistic>();
  if (name == "Poisson") return std::make_shared<Poisson>();
  fail("unknown family ", name);
}

}  // namespace ulmc
