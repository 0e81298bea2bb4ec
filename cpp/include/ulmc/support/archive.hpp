// Saves and restores state as named arrays of doubles. One `serialize` method does both.
#pragma once

#include <algorithm>
#include <limits>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

#include "ulmc/support/errors.hpp"

namespace ulmc {

using State = std::map<std::string, std::vector<double>>;

class Archive {
 public:
  static Archive writer(State& state) { return {state, "", false}; }
  static Archive reader(State& state) { return {state, "", true}; }

  bool reading() const { return reading_; }
  Archive at(const std::string& name) const { return {state_, prefix_ + name + ".", reading_}; }

  void require(bool consistent, const std::string& name) const {
    if (!consistent) fail("the saved state is inconsistent at ", prefix_, name);
  }

  // An array of any length.
  void operator()(const std::string& name, std::vector<double>& values) const {
    if (!reading_) {
      state_[prefix_ + name] = values;
      return;
    }
    const auto found = state_.find(prefix_ + name);
    require(found != state_.end(), name);
    values = std::move(found->second);
  }

  // An array whose length the reader knows.
  template <class Number>
  void operator()(const std::string& name, Number* data, Index size) const {
    std::vector<double> values(data, data + size);
    (*this)(name, values);
    if (!reading_) return;
    require(std::ssize(values) == size, name);
    const double top = std::min<double>(std::numeric_limits<Number>::max(), 0x1p53);
    for (Index i = 0; i < size; ++i) {
      if (std::is_integral_v<Number>) require(values[i] >= 0 && values[i] <= top, name);
      data[i] = static_cast<Number>(values[i]);
    }
  }

  template <class Field>
  void operator()(const std::string& name, Field& field) const {
    if constexpr (std::is_arithmetic_v<Field>) {
      (*this)(name, &field, 1);
    } else if constexpr (requires { field.data(); }) {
      (*this)(name, field.data(), std::ssize(field));
    } else {
      field.serialize(at(name));
    }
  }

  // The upper triangle of a matrix, column by column, without its padding.
  void triangle(const std::string& name, Matrix& matrix) const {
    std::vector<double> values;
    for (Index j = 0; j < matrix.cols(); ++j) {
      values.insert(values.end(), &matrix(0, j), &matrix(0, j) + j + 1);
    }
    (*this)(name, values.data(), std::ssize(values));
    for (Index j = 0; reading_ && j < matrix.cols(); ++j) {
      std::copy_n(&values[j * (j + 1) / 2], j + 1, &matrix(0, j));
    }
  }

  // A std::optional, made from `arguments` before it is read.
  template <class Optional, class... Arguments>
  void optional(const std::string& name, Optional& field, const Arguments&... arguments) const {
    bool present = field.has_value();
    (*this)("has_" + name, present);
    if (!present) field.reset();
    if (reading_ && present) field.emplace(arguments...);
    if (present) (*this)(name, *field);
  }

 private:
  Archive(State& state, std::string prefix, bool reading)
      : state_(state), prefix_(std::move(prefix)), reading_(reading) {}

  State& state_;
  std::string prefix_;
  bool reading_;
};

}  // namespace ulmc
