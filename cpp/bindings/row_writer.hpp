// Writes the values of one row as features, each by the column that it belongs to.
#pragma once

#include "tokens.hpp"
#include "vocabulary.hpp"

// The dense features of the latest row, and the sparse ids and values of all rows so far.
struct Written {
  std::vector<double> dense;
  std::vector<std::int64_t> ids;
  std::vector<double> values;
  std::vector<char> has_column;  // for each column, whether the latest row has a value
};

// How to write a column. The fields are explained at Placement, in python/ulmc/features/rows.py.
struct Placement {
  enum Form { kNothing, kNumber, kMoment, kLevel, kTokens, kVector, kSparseVector, kValues };

  Placement(const py::object& given, std::shared_ptr<Vocabulary> vocabulary)
      : form(Form(given.attr("form").cast<int>())),
        place(given.attr("place").cast<std::int64_t>()),
        length(given.attr("length").cast<Index>()),
        codes(given.attr("codes").cast<bool>()),
        marks_missing(given.attr("marks_missing").cast<bool>()),
        mark(given.attr("mark").cast<std::optional<std::int64_t>>()),
        fill(given.attr("fill").cast<std::optional<double>>()),
        required(given.attr("required").cast<bool>()),
        names(std::move(vocabulary)) {}

  bool is_scalar() const { return form <= kLevel; }

  Form form;
  std::int64_t place;
  Index length;
  bool codes, marks_missing;
  std::optional<std::int64_t> mark;
  std::optional<double> fill;
  bool required;
  std::shared_ptr<Vocabulary> names;
};

// Why a column is given a value.
enum class Given {
  kAsOneOfSeveral,  // another column of the same key may be the right one
  kAsTheOnlyOne,    // the value may call for a new column
  kByTheEncoding,   // the Encoding has chosen the column, and made the value plain
};

// What makes sense of tokens, and of a time in an unusual spelling.
struct Spellings {
  TokenCounter tokens;
  py::function as_moment;
};

class RowWriter {
 public:
  // Starts a row at the end of `out`. With `learn`, new names join their vocabularies.
  RowWriter(Written& out, Index width, Spellings& spellings, bool learn)
      : out_(out),
        width_(width),
        spellings_(spellings),
        learn_(learn),
        first_entry_(std::ssize(out.ids)) {
    out.dense.assign(width, 0);
  }

  // Returns false, and writes nothing, unless the value plainly belongs in the column.
  [[gnu::always_inline]] bool write(const Placement& column, py::handle value, Given given) {
    if (column.form == Placement::kLevel) return write_level(column, value, given);
    if (column.form == Placement::kNumber) return write_number(column, value);
    switch (column.form) {
      case Placement::kNothing:
        return false;
      case Placement::kMoment:
        return write_moment(column, value, given);
      case Placement::kTokens:
        return write_tokens(column, value);
      case Placement::kValues:
        return write_values(column, value, given);
      default:
        return write_vector(column, value, given);
    }
  }

  void write_missing(const Placement& column) {
    if (column.fill) put(column.place, *column.fill);
    put(column.mark ? *column.mark : column.names->place(py::none(), learn_), 1);
  }

  [[gnu::always_inline]] void put(std::int64_t place, double number) {
    if (place >= 0 && place < width_) {
      out_.dense[place] = number;
    } else {
      out_.ids.emplace_back(place);
      out_.values.emplace_back(number);
    }
  }

  // Sorts the sparse entries by field, so that the order of a dict's keys cannot change how a sum
  // is rounded. Several keys may share a field of numbers, so those sort by their whole id.
  void sort_entries() {
    const auto rank = [](std::int64_t id) {
      return kind_of(id) == kNumber ? id : id - index_of(id);
    };
    const auto ids = std::span(out_.ids).subspan(first_entry_);
    // Ids usually rise. This test has no branch, so that it is vectorised.
    std::int64_t signs = 0;
    for (std::size_t k = 1; k < ids.size(); ++k) signs |= ids[k] - ids[k - 1];
    if (signs >= 0 || std::ranges::is_sorted(ids, {}, rank)) return;
    const auto values = std::span(out_.values).subspan(first_entry_);
    std::vector<std::pair<std::int64_t, double>> entries;
    for (std::size_t k = 0; k < ids.size(); ++k) entries.emplace_back(ids[k], values[k]);
    std::ranges::stable_sort(entries, {}, [&](const auto& entry) { return rank(entry.first); });
    for (std::size_t k = 0; k < ids.size(); ++k) std::tie(ids[k], values[k]) = entries[k];
  }

 private:
  bool write_number(const Placement& column, py::handle value) {
    const double number = plain_number(value);
    if (std::isnan(number)) return false;
    put(column.place, number);
    return true;
  }

  [[gnu::always_inline]] bool write_level(const Placement& column, py::handle value, Given given) {
    std::int64_t place;
    if (!column.names->recall(value, place)) return write_new_level(column, value, given);
    put(place, 1);
    return true;
  }

  [[gnu::noinline]] bool write_new_level(const Placement& column, py::handle value, Given given) {
    if (given == Given::kAsOneOfSeveral) return false;
    const bool is_plain = is_plain_word(value) || (column.codes && is_plain_code(value));
    if (given == Given::kAsTheOnlyOne && !is_plain) return false;
    put(column.names->place(value, learn_), 1);
    return true;
  }

  bool write_moment(const Placement& column, py::handle value, Given given) {
    std::vector<py::handle> levels = moment_levels(value);
    // Text that spells a time may be a level of another column already.
    if (levels.empty() && given != Given::kAsOneOfSeveral) {
      levels = moment_levels(spellings_.as_moment(value));
    }
    if (levels.empty() && given == Given::kByTheEncoding) levels = {value};
    for (const py::handle level : levels) put(column.names->place(level, learn_), 1);
    return !levels.empty();
  }

  bool write_tokens(const Placement& column, py::handle value) {
    const auto counted = spellings_.tokens.count(value);
    if (!counted) return false;
    const Bag& bag = counted->bag;
    const Index first = std::ssize(out_.ids);
    out_.ids.resize(first + bag.size());
    out_.values.resize(first + bag.size());
    for (Index k = 0; k < std::ssize(bag); ++k) {
      out_.ids[first + k] = column.place + bag[k].hash;
      out_.values[first + k] = bag[k].count;
    }
    for (Index k = 0; learn_ && k < std::ssize(bag); ++k) {
      column.names->note_token(column.place + bag[k].hash, bag[k].token);
    }
    return true;
  }

  // Writes a dict of numbers in the order of its names, so that the dict's own order cannot matter.
  bool write_values(const Placement& column, py::handle value, Given given) {
    if (!PyDict_Check(value.ptr())) return false;
    struct Amount {
      std::string_view text;
      py::object name, printed;  // `printed` owns the text
      double number;
    };
    std::vector<Amount> amounts;
    amounts.reserve(py::len(value));
    for (const auto& [key, cell] : py::reinterpret_borrow<py::dict>(value)) {
      const py::object plain = unboxed(cell);
      if (plain.is_none()) continue;
      const double number = plain_number(plain);
      if (std::isnan(number)) return false;
      Amount amount{{}, unboxed(key), {}, number};
      amount.printed = py::str(amount.name);
      amount.text = ascii_of(amount.printed);
      if (amount.text.empty()) {
        amount.printed = owned(PyUnicode_AsEncodedString(amount.printed.ptr(), 0, "surrogatepass"));
        amount.text = py::bytes(amount.printed);
      }
      const bool may_be_id = given != Given::kByTheEncoding && may_name_an_id(amount.text);
      if (may_be_id && !column.names->knows(amount.name)) return false;
      if (number != 0) amounts.push_back(std::move(amount));
    }
    std::ranges::sort(amounts, {}, &Amount::text);
    for (const Amount& each : amounts) put(column.names->place(each.name, learn_), each.number);
    return true;
  }

  bool write_vector(const Placement& column, py::handle value, Given given) {
    PyObject* vector = value.ptr();
    if (given == Given::kByTheEncoding && PyTuple_Check(vector)) {  // (indices, numbers)
      const auto [indices, numbers] = value.cast<std::pair<Array<std::int64_t>, Array<double>>>();
      for (Index k = 0; k < indices.size(); ++k) put(column.place + indices.at(k), numbers.at(k));
      return true;
    }
    if (PyList_Check(vector) || PyTuple_Check(vector)) {
      std::vector<double> numbers;
      numbers.reserve(column.length);
      for (const py::handle cell : value) {
        numbers.push_back(plain_number(unboxed(cell)));
      }
      return write_numbers(column, numbers);
    }
    if (Py_TYPE(vector) != py::detail::npy_api::get().PyArray_Type_) return false;
    const auto array = py::reinterpret_borrow<py::array>(value);
    const bool is_real = std::string_view("biuf").find(array.dtype().kind()) != std::string::npos;
    return is_real && array.ndim() == 1 && write_numbers(column, span_of(doubles(value)));
  }

  bool write_numbers(const Placement& column, Values numbers) {
    if (std::ssize(numbers) != column.length) return false;
    // The negated comparison also catches NaN. The loop has no branch, so that it is vectorised.
    long is_bad = 0;
    for (const double number : numbers) is_bad |= !(std::abs(number) <= kLargestNumber);
    if (is_bad) return false;
    if (column.place < width_) {
      std::ranges::copy(numbers, &out_.dense[column.place]);
    } else if (column.form == Placement::kVector) {
      out_.values.insert(out_.values.end(), numbers.begin(), numbers.end());
      out_.ids.resize(out_.values.size());
      std::iota(out_.ids.end() - column.length, out_.ids.end(), column.place);
    } else {
      for (Index j = 0; j < column.length; ++j) {
        if (numbers[j] != 0) put(column.place + j, numbers[j]);
      }
    }
    return true;
  }

  Written& out_;
  Index width_;
  Spellings& spellings_;
  bool learn_;
  Index first_entry_;
};
