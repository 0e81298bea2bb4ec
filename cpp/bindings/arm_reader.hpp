// Reads `eligible`, `values` and `costs`, which name arms by their labels.
//
// The reader takes them in plain form: `eligible` as a list, tuple or set of labels, and the other
// two as dicts of floats or ints. Any other form goes to `tidy` (python/ulmc/policies/terms.py),
// which converts it to plain form or raises an error.
#pragma once

#include "python.hpp"

// The arms that one decision may choose among, with their values and costs.
struct Offer {
  std::vector<std::int64_t> eligible;  // positions, in order; empty for all the arms
  std::vector<double> terms;           // the eligible arms' values, then their costs; or empty
};

class ArmReader {
 public:
  ArmReader(py::dict positions, py::object tidy)
      : positions_(std::move(positions)), tidy_(std::move(tidy)) {}

  // An arm's value defaults to 1 and its cost to 0. With `minimize`, the values are negated.
  Offer read(py::handle eligible, py::handle values, py::handle costs, bool minimize) const {
    if (auto offer = read_plain(eligible, values, costs, minimize)) return *std::move(offer);
    // `tidy` returns (eligible, values, costs).
    const py::tuple plain = tidy_(positions_, eligible, values, costs);
    return read_plain(plain[0], plain[1], plain[2], minimize).value();
  }

 private:
  // Returns nothing if an argument is not in plain form. The two helpers below then return false.
  std::optional<Offer> read_plain(py::handle eligible, py::handle values, py::handle costs,
                                  bool minimize) const {
    Offer offer;
    if (!eligible.is_none() && !read_eligible(eligible, offer.eligible)) return std::nullopt;
    if (values.is_none() && costs.is_none() && !minimize) return offer;
    const Index count = offer.eligible.empty() ? py::len(positions_) : offer.eligible.size();
    offer.terms.assign(2 * count, 0);
    const std::span arm_values = std::span(offer.terms).first(count);
    std::ranges::fill(arm_values, 1);
    if (!read_amounts(values, offer.eligible, arm_values)) return std::nullopt;
    if (!read_amounts(costs, offer.eligible, std::span(offer.terms).last(count))) {
      return std::nullopt;
    }
    for (double& value : arm_values) value *= minimize ? -1 : 1;
    return offer;
  }

  bool read_eligible(py::handle arms, std::vector<std::int64_t>& out) const {
    PyObject* all = arms.ptr();
    if (!PyList_CheckExact(all) && !PyTuple_CheckExact(all) && !PyAnySet_CheckExact(all)) {
      return false;
    }
    for (const py::handle arm : arms) {
      out.push_back(position_of(arm));
      if (out.back() < 0) return false;
    }
    std::ranges::sort(out);
    out.erase(std::unique(out.begin(), out.end()), out.end());
    return !out.empty();
  }

  // Writes the values or the costs of the eligible arms into `out`, and skips the other arms'.
  bool read_amounts(py::handle amounts, Positions eligible, std::span<double> out) const {
    if (amounts.is_none()) return true;
    if (!PyDict_CheckExact(amounts.ptr())) return false;
    for (const auto& [arm, amount] : py::reinterpret_borrow<py::dict>(amounts)) {
      const Index position = position_of(arm);
      const double number = plain_number(amount);
      if (position < 0 || std::isnan(number) || PyBool_Check(amount.ptr())) return false;
      if (eligible.empty()) {
        out[position] = number;
      } else if (std::ranges::binary_search(eligible, position)) {
        out[std::ranges::lower_bound(eligible, position) - eligible.begin()] = number;
      }
    }
    return true;
  }

  // Returns -1 for anything but an arm's label in plain form.
  Index position_of(py::handle arm) const {
    PyObject* label = arm.ptr();
    if (!PyUnicode_CheckExact(label) && !PyLong_CheckExact(label) && !PyFloat_CheckExact(label)) {
      return -1;
    }
    PyObject* found = PyDict_GetItem(positions_.ptr(), label);
    return found ? PyLong_AsSsize_t(found) : -1;
  }

  py::dict positions_;  // by label
  py::object tidy_;
};
