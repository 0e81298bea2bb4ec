// Saves and restores a class's state as named arrays: what it has learned, and nothing that it can
// recompute. The names belong to the file format (docs/file-format.md), not to the class. One
// `serialize` method both writes and reads them, so the two directions cannot drift apart.
#pragma once

#include <algorithm>
#include <limits>

#include "ulmc/support/checks.hpp"

namespace ulmc {

class Snapshot {
 public:
  static void restore(auto& object, Arrays arrays) {
    object.serialize(Snapshot(arrays, /*reading=*/true, nullptr, ""));
  }

  // Unless `with_rows`, the stored rows are left out, but for those that `if_rows_fit` keeps.
  static Arrays save(auto& object, bool with_rows) {
    Arrays arrays;
    Postponed postponed;
    object.serialize(Snapshot(arrays, /*reading=*/false, with_rows ? nullptr : &postponed, ""));
    for (Index total = 0; const auto& [key, write] : postponed) {
      total += key.first;
      write(total <= kMostKeptValues);
    }
    return arrays;
  }

  bool reading() const { return reading_; }
  bool with_rows() const { return postponed_ == nullptr; }
  // A snapshot whose names have the further prefix "name.".
  [[gnu::cold]] Snapshot at(const std::string& name) const {
    return {arrays_, reading_, postponed_, prefix_ + name + "."};
  }
  [[gnu::cold]] Snapshot at(Index number) const { return at(std::to_string(number)); }

  // Calls `serialize`, perhaps later, with whether to include stored rows of `size` numbers in all.
  // The smallest sets of rows are kept, since the normal approximation is worst for them.
  [[gnu::cold]] void if_rows_fit(Index size, std::function<void(bool)> serialize) const {
    if (with_rows()) return serialize(true);
    postponed_->emplace(std::pair(size, prefix_), std::move(serialize));
  }

  [[gnu::cold]] void require(bool consistent, const char* name) const {
    if (!consistent) fail("the saved state is inconsistent at ", prefix_, name);
  }

  // An array of any length.
  [[gnu::cold]] void operator()(const char* name, std::vector<double>& values) const {
    std::vector<double>& stored = array(name);
    if (reading_) {
      values = std::move(stored);
    } else {
      stored = values;
    }
  }

  // The same without a copy, for a large temporary. Writing leaves it empty.
  [[gnu::cold]] void exchange(const char* name, std::vector<double>& values) const {
    values.swap(array(name));
  }

  // An array whose length the reader knows.
  template <class Number>
  [[gnu::cold]] void operator()(const char* name, Number* data, Index size) const {
    std::vector<double> values(data, data + size);
    (*this)(name, values);
    if (!reading_) return;
    require(std::ssize(values) == size, name);
    // A saved integer is never negative, and must fit its type. A double is exact up to 2⁵³.
    const double top = std::min(static_cast<double>(std::numeric_limits<Number>::max()), 0x1p53);
    for (Index i = 0; i < size; ++i) {
      if (std::is_integral_v<Number>) require(values[i] >= 0 && values[i] <= top, name);
      data[i] = static_cast<Number>(values[i]);
    }
  }

  // A number, a container of known length, or an object with a `serialize` method.
  template <class Field>
  [[gnu::cold]] void operator()(const char* name, Field& field) const {
    if constexpr (std::is_arithmetic_v<Field>) {
      (*this)(name, &field, 1);
    } else if constexpr (requires { field.data(); }) {
      (*this)(name, field.data(), std::ssize(field));
    } else {
      field.serialize(at(name));
    }
  }

  // A number that is left out when it is zero.
  [[gnu::cold]] void unless_zero(const char* name, auto& number) const {
    if (reading_ ? arrays_.contains(prefix_ + name) : number != 0) (*this)(name, number);
  }

  // The same for an array that holds only zeros. It is then read as empty.
  [[gnu::cold]] void unless_zero(const char* name, std::vector<double>& values) const {
    const bool is_zero = std::ranges::count(values, 0.0) == std::ssize(values);
    if (reading_ ? arrays_.contains(prefix_ + name) : !is_zero) (*this)(name, values);
  }

  // Converts a saved number to an index, after checking that it is in [0, size).
  Index below(double position, Index size, const char* name) const {
    if (!(position >= 0 && position < size)) require(false, name);
    return static_cast<Index>(position);
  }

  // The upper triangle of a matrix, column by column, without its padding.
  [[gnu::cold]] void triangle(const char* name, Matrix& matrix) const {
    std::vector<double> values;
    for (Index j = 0; j < matrix.cols(); ++j) {
      values.insert(values.end(), &matrix(0, j), &matrix(0, j) + j + 1);
    }
    (*this)(name, values.data(), std::ssize(values));
    for (Index j = 0; reading_ && j < matrix.cols(); ++j) {
      std::copy_n(&values[j * (j + 1) / 2], j + 1, &matrix(0, j));
    }
  }

  // Whether there are arrays with the further prefix "name.".
  [[gnu::cold]] bool has(const char* name) const {
    const std::string prefix = at(name).prefix_;
    const auto next = arrays_.lower_bound(prefix);
    return next != arrays_.end() && next->first.starts_with(prefix);
  }

  // A whole policy, which saves and restores its own arrays.
  [[gnu::cold]] void policy(const char* name, Policy& policy) const {
    const std::string prefix = at(name).prefix_;
    if (reading_) {
      Arrays its_arrays;
      for (auto& [key, values] : arrays_) {
        if (key.starts_with(prefix)) its_arrays[key.substr(prefix.size())] = std::move(values);
      }
      return policy.restore(std::move(its_arrays));
    }
    for (auto& [key, values] : policy.save(with_rows())) arrays_[prefix + key] = std::move(values);
  }

  // A part that may be absent. It is made from `argument` before it is read.
  template <class Part>
  [[gnu::cold]] void optional(const char* name, std::optional<Part>& part, Index argument) const {
    if (reading_) part.reset();
    if (reading_ && has(name)) part.emplace(argument);
    if (part) (*this)(name, *part);
  }

 private:
  // The calls of `if_rows_fit`, in order of their size and then their prefix.
  using Postponed = std::multimap<std::pair<Index, std::string>, std::function<void(bool)>>;
  static constexpr Index kMostKeptValues = 1 << 16;

  Snapshot(Arrays& arrays, bool reading, Postponed* postponed, std::string prefix)
      : arrays_(arrays), reading_(reading), postponed_(postponed), prefix_(std::move(prefix)) {}

  // The array with this name, which must exist if it is to be read.
  [[gnu::cold]] std::vector<double>& array(const char* name) const {
    const auto [found, is_new] = arrays_.try_emplace(prefix_ + name);
    require(!(reading_ && is_new), name);
    return found->second;
  }

  Arrays& arrays_;
  bool reading_;
  Postponed* postponed_;  // null if every row is included
  std::string prefix_;
};

}  // namespace ulmc
