// Named numbers, words and functions from the host. Each model reads its own.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "ulmc/interface/errors.hpp"

namespace ulmc_interface {

// A vector or a row-major matrix that is passed to a callback.
struct Argument {
  const double* data;
  Index rows, columns = -1;  // -1 columns for a vector
};

// A function of the host's that fills `out`. It may throw.
using Callback = std::function<void(std::initializer_list<Argument>, std::span<double> out)>;

struct Settings {
  std::map<std::string, std::vector<double>> numbers;
  std::map<std::string, std::string> words;
  std::map<std::string, Callback> functions;

  [[gnu::cold]] std::vector<double> vector(const char* name) const {
    return numbers.contains(name) ? numbers.at(name) : std::vector<double>();
  }
  [[gnu::cold]] std::optional<double> number(const char* name) const {
    return numbers.contains(name) ? std::optional(numbers.at(name).at(0)) : std::nullopt;
  }
};

}  // namespace ulmc_interface
