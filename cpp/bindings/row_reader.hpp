// Reads rows of named values, for single dicts and for batches alike: it finds each value's column.
//
// The reader follows the rules of the Encoding (python/ulmc/features/encoding.py) and makes none.
// A name that is not exactly a known key, or a value that no column plainly takes, goes to the
// Encoding, which chooses a column for it or refuses it.
#pragma once

#include <ranges>

#include "row_writer.hpp"

class RowReader {
 public:
  // `width` is the length of a dense row. If `dense_only`, sparse entries are dropped or, if the
  // reader `refuses_unknown`, passed to `refuse(id, row)`, which raises. `keys` and `fields` are
  // those of Keys, and `convert(cells, row, learn)` gives each cell's key, column and plain value.
  RowReader(Index width, bool dense_only, bool refuses_unknown, py::dict keys, py::dict fields,
            py::function convert, py::function refuse, py::function token_key,
            py::function as_moment)
      : width_(width),
        dense_only_(dense_only),
        refuses_unknown_(refuses_unknown),
        keys_(keys),
        fields_(fields),
        convert_(convert),
        refuse_(refuse),
        spellings_{TokenCounter(token_key), as_moment} {}

  RowReader(const RowReader&) = delete;

  // Replaces a column, or appends one.
  void set_column(Index number, const py::object& placement, std::shared_ptr<Vocabulary> names) {
    const Column column{{placement, std::move(names)}, number};
    if (number == std::ssize(columns_)) columns_.push_back(std::make_unique<Column>(column));
    *columns_.at(number) = column;
    known_keys_.clear();
    if (column.marks_missing) marking_end_ = std::max(marking_end_, number + 1);
  }
  void remove_last() {
    columns_.pop_back();
    known_keys_.clear();
    marking_end_ = std::min(marking_end_, std::ssize(columns_));
  }

  void read(const py::dict& record, bool learn, Written& out) {
    Row row(*this, record, learn, out);
    for (const auto& [key, value] : record) row.take(key, value);
    row.finish();
  }

  py::tuple read_records(const py::list& records, bool learn, bool numbered) {
    return read_each(py::len(records), numbered, [&](Index index, Written& out) {
      read(records[index].cast<py::dict>(), learn, out);
    });
  }

  // Each of the `cells` is a list or, if its key has a column of numbers, an array of doubles.
  py::tuple read_columns(const py::dict& cells, Index count, bool learn) {
    struct Source {
      py::object key, list;
      Array<double> array;
      Index column = -1;  // which takes the array's numbers
    };
    std::vector<Source> sources;
    for (const auto& [key, values] : cells) {
      if (Index(py::len(values)) != count) fail("the columns differ in length");
      Source& source = sources.emplace_back(py::reinterpret_borrow<py::object>(key));
      if (PyList_Check(values.ptr())) {
        source.list = py::reinterpret_borrow<py::object>(values);
        continue;
      }
      source.array = doubles(values);
      for (const Index number : keys_[key].cast<std::vector<Index>>()) {
        if (columns_.at(number)->form == Placement::kNumber) source.column = number;
      }
    }
    return read_each(count, /*numbered=*/true, [&](Index index, Written& out) {
      Row row(*this, cells, learn, out);
      for (const auto& [key, list, array, column] : sources) {
        if (list) {
          row.take(key, py::reinterpret_borrow<py::list>(list)[index]);
        } else if (column >= 0 && std::abs(array.data()[index]) <= kLargestNumber) {
          row.take_number(key, column, array.data()[index]);
        } else {
          row.take(key, py::float_(array.data()[index]));
        }
      }
      row.finish();
    });
  }

 private:
  struct Column : Placement {
    Index number;
    const Column* next = nullptr;  // of the same key, if that is in `known_keys_`
  };

  // Returns whether a key is known, and if so sets its first column. An ignored key has none.
  [[gnu::always_inline]] bool find_columns(py::handle key, const Column*& first) {
    return known_keys_.find(key, first) || look_up(key, first);
  }
  [[gnu::noinline]] bool look_up(py::handle key, const Column*& first) {
    const py::object found = entry_of(keys_, key);
    if (!found) return false;
    const auto numbers = found.cast<std::vector<Index>>();
    first = nullptr;
    for (const Index number : numbers | std::views::reverse) {
      Column& column = *columns_.at(number);
      column.next = std::exchange(first, &column);
    }
    known_keys_.add(key, first);
    return true;
  }

  // A row while it is being read. `record` has its names.
  class Row {
   public:
    Row(RowReader& reader, py::handle record, bool learn, Written& out)
        : reader_(reader),
          record_(record),
          learn_(learn),
          out_(out),
          first_entry_(std::ssize(out.ids)),
          writer_(out, reader.width_, reader.spellings_, learn && !reader.dense_only_) {
      out.has_column.assign(reader.columns_.size(), false);
    }

    // Writes a value into the first of its key's columns that takes it, or else keeps it for later.
    void take(py::handle given_key, py::handle given_value) {
      // A call into Python may change the dict that the key belongs to.
      const auto key = py::reinterpret_borrow<py::object>(given_key);
      const py::object value = unboxed(given_value);
      const Column* first;
      const bool is_known = reader_.find_columns(key, first);
      if (value.is_none() && (is_known || !reader_.refuses_unknown_)) return;
      bool may_flatten = PyDict_Check(value.ptr());
      if (is_known) {
        if (!first) return;  // The key is ignored.
        const Given given = first->next ? Given::kAsOneOfSeveral : Given::kAsTheOnlyOne;
        for (const Column* column = first; column; column = column->next) {
          if (writer_.write(*column, value, given)) return note_written(key, *column);
          may_flatten &= column->is_scalar();
        }
      }
      if (may_flatten && take_fields(key, value)) return;
      if (!left_over_) left_over_ = py::dict();
      if (left_over_.contains(key)) refuse_repeat(key);
      left_over_[key] = value;
    }

    void take_number(py::handle key, Index column, double number) {
      writer_.put(reader_.columns_[column]->place, number);
      note_written(key, *reader_.columns_[column]);
    }

    // Has the Encoding convert what is left over, and marks the missing values.
    void finish() {
      if (left_over_) {
        const py::list cells = reader_.convert_(left_over_, record_, learn_);
        out_.has_column.resize(reader_.columns_.size());
        for (const py::handle cell : cells) {
          const auto [key, number, value] = cell.cast<std::tuple<py::object, Index, py::object>>();
          if (!writer_.write(*reader_.columns_.at(number), value, Given::kByTheEncoding)) {
            fail("a feature must be finite and at most 1e+50 in size");
          }
          note_written(key, *reader_.columns_[number]);
        }
      }
      for (Index number = 0; number < reader_.marking_end_; ++number) {
        const Placement& column = *reader_.columns_[number];
        if (out_.has_column.at(number) || !column.marks_missing) continue;
        if (column.required) reader_.refuse_(column.mark, record_);
        writer_.write_missing(column);
      }
      if (reader_.dense_only_ && std::ssize(out_.ids) > first_entry_) {
        if (reader_.refuses_unknown_) reader_.refuse_(out_.ids[first_entry_], record_);
        out_.ids.resize(first_entry_);
        out_.values.resize(first_entry_);
      }
      writer_.sort_entries();
    }

   private:
    // Takes each field of a nested dict under its full name, if some key is such a field.
    bool take_fields(py::handle parent, py::handle nested) {
      const py::object names = entry_of(reader_.fields_, parent);
      if (!names) return false;
      for (const auto& [field, cell] : py::reinterpret_borrow<py::dict>(nested)) {
        const auto value = py::reinterpret_borrow<py::object>(cell);
        const py::object name = entry_of(names, field);
        take(name ? name : py::str("{}.{}").format(parent, field), value);
      }
      return true;
    }

    [[gnu::always_inline]] void note_written(py::handle key, const Column& column) {
      if (std::exchange(out_.has_column.at(column.number), true)) refuse_repeat(key);
      if (column.mark && !column.marks_missing) writer_.put(*column.mark, 1);
    }

    static void refuse_repeat(py::handle key) {
      fail("two features are named ", std::string(py::repr(key)));
    }

    RowReader& reader_;
    py::handle record_;
    bool learn_;
    Written& out_;
    Index first_entry_;
    RowWriter writer_;
    py::object left_over_;  // a dict of the values that no column has taken
  };

  // Calls `read_row` for each row. Returns the dense rows, the ids, the values, and where each
  // row's entries start. With `numbered`, an error says which row caused it.
  py::tuple read_each(Index count, bool numbered, auto read_row) {
    Array<double> dense({count, width_});
    std::vector<std::int64_t> starts{0};
    Written out;
    for (Index index = 0; index < count; ++index) {
      in_row(numbered ? index : -1, [&] {
        try {
          read_row(index, out);
        } catch (const py::error_already_set& error) {
          if (!error.matches(PyExc_ValueError)) throw;
          fail(std::string(py::str(error.value())));
        }
      });
      std::ranges::copy(out.dense, dense.mutable_data() + index * width_);
      starts.push_back(std::ssize(out.ids));
    }
    const Array<std::int64_t> ids(out.ids.size(), out.ids.data());
    return py::make_tuple(dense, ids, array_of(out.values),
                          Array<std::int64_t>(starts.size(), starts.data()));
  }

  Index width_;
  bool dense_only_, refuses_unknown_;
  py::dict keys_, fields_;
  py::function convert_, refuse_;
  Spellings spellings_;
  // Each is held by a pointer, so that references survive when a row adds a column.
  std::vector<std::unique_ptr<Column>> columns_;
  // A cache of `keys_`, whose entries change only when a column is set or removed.
  ObjectCache<const Column*> known_keys_;
  Index marking_end_ = 0;  // no column from here on marks missing values
};
