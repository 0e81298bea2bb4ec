// Encodes named values as rows of features, for single dicts and for batches alike.
//
// The reader handles values in plain form by itself: a float, a known level, a list of strings, an
// array of doubles, or places with their numbers. A place is a position in the dense row, or the id
// of a sparse feature. Any other value goes to the Encoding (python/ulmc/features/encoding.py),
// which converts it to plain form.
#pragma once

#include "tokens.hpp"

// The reader's output for one row or several: dense features, and sparse ids with their values.
struct Written {
  std::vector<double> dense;
  std::vector<std::int64_t> ids;
  std::vector<double> values;
};

// How to write one column. The fields are explained at Slot, in python/ulmc/features/rows.py.
struct Slot {
  enum Form { kNumber, kLevel, kTokens, kVector, kSparseVector, kPlaces };

  explicit Slot(const py::object& slot)
      : form(Form(slot.attr("form").cast<int>())),
        place(slot.attr("place").cast<std::int64_t>()),
        length(slot.attr("length").cast<Index>()),
        fill(slot.attr("fill").cast<std::optional<double>>()),
        marks_missing(slot.attr("marks_missing").cast<bool>()),
        given_mark(slot.attr("given_mark").cast<std::optional<std::int64_t>>()),
        known(slot.attr("known")),
        forget_last(known.attr("popitem")) {}

  Form form;
  std::int64_t place;
  Index length;
  std::optional<double> fill;
  bool marks_missing;
  std::optional<std::int64_t> given_mark;
  py::dict known;
  py::object forget_last;  // removes the newest entry of `known`

  // A cache of token hashes that are in `known`, indexed by their low bits. A look-up in so large a
  // dict would take a tenth of a round. The cache is valid while `known` has `size_when_cached`
  // entries.
  mutable std::vector<std::int64_t> recent;
  mutable Index size_when_cached = -1;
};

class RowReader {
 public:
  // `width` is the length of a dense row, and a closed encoding has no sparse features. `keys` maps
  // a name to the positions of its slots. For each new token, `undo` gains a call that forgets it.
  RowReader(py::handle encoding, Index width, bool is_closed, py::dict keys, py::list undo,
            py::object token_key)
      : encoding_(encoding),
        width_(width),
        is_closed_(is_closed),
        keys_(std::move(keys)),
        undo_(std::move(undo)),
        token_key_(std::move(token_key)) {}

  void add(const py::object& slot) {
    if (slots_.emplace_back(slot).marks_missing) marking_end_ = std::ssize(slots_);
  }
  void remove_last() {
    slots_.pop_back();
    marking_end_ = std::min(marking_end_, std::ssize(slots_));
  }

  // Appends a row to `out`.
  void read(const py::dict& given, bool learn, Written& out) const {
    Row row(*this, given, learn, out);
    for (const auto& [key, value] : given) row.take(key, value);
    row.finish();
  }

  // A column of a batch: a list, or an array of doubles for a key that has a slot of numbers.
  struct Source {
    py::handle key, cells;
    Values numbers = {};
    Index position = -1;  // of the key's slot of numbers, if `cells` is an array
  };

  std::vector<Source> sources_of(const py::dict& columns, Index count) const {
    std::vector<Source> sources;
    for (const auto& [key, cells] : columns) {
      if (Index(py::len(cells)) != count) fail("the columns differ in length");
      Source& source = sources.emplace_back(Source{key, cells});
      if (PyList_Check(cells.ptr())) continue;
      if (!Array<double>::check_(cells)) fail("a column must be a list or an array of doubles");
      source.numbers = span_of(py::reinterpret_borrow<Array<double>>(cells));
      for (const py::handle position : py::tuple(keys_[key])) {
        if (slots_.at(position.cast<Index>()).form != Slot::kNumber) continue;
        source.position = position.cast<Index>();
      }
    }
    return sources;
  }

  // Appends row `index` of the columns.
  void read_from_columns(const py::dict& columns, std::span<const Source> sources, Index index,
                         bool learn, Written& out) const {
    Row row(*this, columns, learn, out);
    for (const auto& [key, cells, numbers, position] : sources) {
      if (numbers.empty()) {
        row.take(key, py::reinterpret_borrow<py::list>(cells)[index]);
      } else if (position >= 0 && std::abs(numbers[index]) <= kLargestNumber) {
        row.take_number(position, numbers[index]);
      } else {
        row.take(key, py::float_(numbers[index]));
      }
    }
    row.finish();
  }

  Index width() const { return width_; }

 private:
  static constexpr Index kRecentTokens = 1 << 13;

  // A row while it is being written.
  class Row {
   public:
    Row(const RowReader& reader, py::handle given, bool learn, Written& out)
        : reader_(reader),
          given_(given),
          learn_(learn),
          out_(out),
          first_dense_(std::ssize(out.dense)),
          first_entry_(std::ssize(out.ids)),
          is_written_(reader.marking_end_) {
      out.dense.resize(first_dense_ + reader.width_);
    }

    // Writes a value into the first of its key's slots that accepts it. An unknown key, or a value
    // that is not in plain form, waits for `finish`.
    void take(py::handle given_key, py::handle given_value) {
      // A call into Python may change the dict that these belong to.
      const auto key = py::reinterpret_borrow<py::object>(given_key);
      const auto value = py::reinterpret_borrow<py::object>(given_value);
      if (PyObject* found = PyDict_GetItem(reader_.keys_.ptr(), key.ptr())) {
        const auto positions = py::reinterpret_borrow<py::tuple>(found);
        if (positions.empty() || is_missing(value)) return;
        for (const py::handle position : positions) {
          if (write(PyLong_AsSsize_t(position.ptr()), value)) return;
        }
      }
      if (!unconverted_) unconverted_ = py::dict();
      unconverted_[key] = value;
    }

    void take_number(Index position, double number) {
      put(reader_.slots_[position].place, number);
      note_written(position);
    }

    // Has the Encoding convert the waiting values, marks the missing ones, and sorts the entries.
    void finish() {
      if (unconverted_) {
        for (const py::handle cell : call_encoding("plain_cells", unconverted_, given_, learn_)) {
          const auto [position, value] = cell.cast<std::pair<Index, py::object>>();
          if (!write_places(position, value) && !write(position, value)) {
            fail("a feature must be finite and at most 1e+50 in size");
          }
        }
      }
      for (Index position = 0; position < std::ssize(is_written_); ++position) {
        if (!is_written_[position]) write_missing(position);
      }
      if (reader_.is_closed_ && std::ssize(out_.ids) > first_entry_) {
        call_encoding("check_dropped", out_.ids[first_entry_], given_);
        out_.ids.resize(first_entry_);
        out_.values.resize(first_entry_);
      }
      sort_entries();
    }

   private:
    static bool is_missing(py::handle value) {
      if (value.is_none()) return true;
      return PyFloat_Check(value.ptr()) && std::isnan(PyFloat_AS_DOUBLE(value.ptr()));
    }

    py::object call_encoding(const char* method, auto... arguments) const {
      return reader_.encoding_().attr(method)(arguments...);
    }

    // Returns false, and writes nothing, if the value is not in the slot's plain form.
    bool write(Index position, py::handle value) {
      const Slot& slot = reader_.slots_.at(position);
      const bool is_plain = slot.form == Slot::kNumber   ? write_number(slot, value)
                            : slot.form == Slot::kLevel  ? write_level(slot, value)
                            : slot.form == Slot::kTokens ? write_tokens(slot, value)
                            : slot.form == Slot::kPlaces ? false
                                                         : write_vector(slot, value);
      if (is_plain) note_written(position);
      return is_plain;
    }

    bool write_number(const Slot& slot, py::handle value) {
      const std::optional<double> number = plain_number(value);
      if (number) put(slot.place, *number);
      return number.has_value();
    }

    // As in Vocabulary.place, a level that is not a string or None is looked up as (type, value),
    // so that True, 1 and 1.0 stay apart.
    bool write_level(const Slot& slot, py::handle value) {
      PyObject* place =
          PyUnicode_CheckExact(value.ptr()) || value.is_none()
              ? PyDict_GetItem(slot.known.ptr(), value.ptr())
              : PyDict_GetItem(slot.known.ptr(), py::make_tuple(py::type::of(value), value).ptr());
      if (place) put(PyLong_AsLongLong(place), 1);
      return place != nullptr;
    }

    bool write_tokens(const Slot& slot, py::handle value) {
      if (!PyList_CheckExact(value.ptr())) return false;
      const py::tuple tokens = py::reinterpret_borrow<py::object>(value);
      for (const py::handle token : tokens) {
        if (!PyUnicode_Check(token.ptr())) return false;
      }
      const auto on_first = [&](std::int64_t hash, py::handle token) {
        out_.ids.push_back(slot.place + hash);
        if (learn_) name_token(slot, hash, token);
      };
      const std::vector<double> counts = count_tokens(tokens, reader_.token_key_, on_first);
      out_.values.insert(out_.values.end(), counts.begin(), counts.end());
      return true;
    }

    // Records the token behind a hash, for reports only. A slot keeps at most `length` names.
    void name_token(const Slot& slot, std::int64_t hash, py::handle token) {
      const Index before = PyDict_GET_SIZE(slot.known.ptr());
      if (before != slot.size_when_cached) slot.recent.assign(kRecentTokens, -1);
      slot.size_when_cached = before;
      std::int64_t& recent = slot.recent[hash % kRecentTokens];
      if (recent == hash || before >= slot.length) return;
      if (!PyDict_SetDefault(slot.known.ptr(), py::int_(hash).ptr(), token.ptr())) {
        throw py::error_already_set();
      }
      recent = hash;
      slot.size_when_cached = PyDict_GET_SIZE(slot.known.ptr());
      if (slot.size_when_cached > before) reader_.undo_.append(slot.forget_last);
    }

    bool write_vector(const Slot& slot, py::handle value) {
      if (Py_TYPE(value.ptr()) != py::detail::npy_api::get().PyArray_Type_) return false;
      if (!Array<double>::check_(value)) return false;
      const Array<double> array = doubles(value);
      const Values numbers = span_of(array);
      if (array.ndim() != 1 || std::ssize(numbers) != slot.length) return false;
      // The negated comparison also catches NaN. The loop has no branch, so that it is vectorised.
      long is_bad = 0;
      for (const double number : numbers) is_bad |= !(std::abs(number) <= kLargestNumber);
      if (is_bad) return false;
      if (slot.place < reader_.width_) {
        std::ranges::copy(numbers, &out_.dense[first_dense_ + slot.place]);
      } else if (slot.form == Slot::kVector) {
        out_.values.insert(out_.values.end(), numbers.begin(), numbers.end());
        out_.ids.resize(out_.values.size());
        std::iota(out_.ids.end() - slot.length, out_.ids.end(), slot.place);
      } else {
        for (Index j = 0; j < slot.length; ++j) {
          if (numbers[j] != 0) put(slot.place + j, numbers[j]);
        }
      }
      return true;
    }

    // Writes the tuple (places, numbers), a form that only the Encoding produces.
    bool write_places(Index position, py::handle value) {
      if (!PyTuple_Check(value.ptr())) return false;
      const auto parts = py::reinterpret_borrow<py::tuple>(value);
      const auto places = numbers_in<std::int64_t>(parts[0]);
      const auto numbers = numbers_in<double>(parts[1]);
      for (std::size_t k = 0; k < places.size(); ++k) put(places[k], numbers.at(k));
      note_written(position);
      return true;
    }

    void write_missing(Index position) {
      const Slot& slot = reader_.slots_[position];
      if (!slot.marks_missing) return;
      if (slot.fill) put(slot.place, *slot.fill);
      if (write_level(slot, py::none())) return;
      put(call_encoding("missing_place", position, given_, learn_).cast<std::int64_t>(), 1);
    }

    void note_written(Index position) {
      if (position < std::ssize(is_written_)) is_written_[position] = true;
      if (const auto mark = reader_.slots_[position].given_mark) put(*mark, 1);
    }

    // A place is a position in the dense row or, beyond that, an id.
    void put(std::int64_t place, double number) {
      if (place >= 0 && place < reader_.width_) {
        out_.dense[first_dense_ + place] = number;
      } else {
        out_.ids.push_back(place);
        out_.values.push_back(number);
      }
    }

    // Sorts the sparse entries by field, so that the order of a dict's keys cannot change how a sum
    // is rounded. Several keys may share a field of numbers, so those sort by their whole id.
    void sort_entries() {
      const auto rank = [](std::int64_t id) {
        return kind_of(id) == kNumber ? id : id - index_of(id);
      };
      const auto ids = std::span(out_.ids).subspan(first_entry_);
      if (std::ranges::is_sorted(ids, {}, rank)) return;
      const auto values = std::span(out_.values).subspan(first_entry_);
      std::vector<std::pair<std::int64_t, double>> entries;
      for (std::size_t k = 0; k < ids.size(); ++k) entries.emplace_back(ids[k], values[k]);
      std::ranges::stable_sort(entries, {}, [&](const auto& entry) { return rank(entry.first); });
      for (std::size_t k = 0; k < ids.size(); ++k) std::tie(ids[k], values[k]) = entries[k];
    }

    const RowReader& reader_;
    py::handle given_;  // a dict that has the row's keys
    bool learn_;
    Written& out_;
    Index first_dense_, first_entry_;
    std::vector<char> is_written_;  // for each slot before `marking_end_`
    py::object unconverted_;        // a dict of the values that are not in plain form
  };

  py::weakref encoding_;  // which owns this reader
  Index width_;
  bool is_closed_;
  py::dict keys_;
  mutable py::list undo_;
  py::object token_key_;
  std::deque<Slot> slots_;  // a deque, so that references survive when a row adds a slot
  Index marking_end_ = 0;   // no slot from this position on marks missing values
};

// Calls `read` for each row. Returns the dense rows, the ids, the values, and where each row's
// entries start. With `numbered`, an error says which row caused it.
py::tuple read_each(const RowReader& reader, Index count, bool numbered, auto read) {
  Array<double> dense({count, reader.width()});
  std::vector<std::int64_t> starts{0};
  Written out;
  for (Index index = 0; index < count; ++index) {
    in_row(numbered ? index : -1, [&] {
      try {
        read(index, out);
      } catch (const py::error_already_set& error) {
        if (!error.matches(PyExc_ValueError)) throw;
        fail(std::string(py::str(error.value())));
      }
    });
    std::ranges::copy(out.dense, dense.mutable_data() + index * reader.width());
    out.dense.clear();
    starts.push_back(std::ssize(out.ids));
  }
  const Array<std::int64_t> ids(out.ids.size(), out.ids.data());
  return py::make_tuple(dense, ids, array_of(out.values),
                        Array<std::int64_t>(starts.size(), starts.data()));
}

inline py::tuple read_records(const RowReader& reader, const py::list& records, bool learn,
                              bool numbered) {
  return read_each(reader, py::len(records), numbered, [&](Index index, Written& out) {
    reader.read(records[index].cast<py::dict>(), learn, out);
  });
}

inline py::tuple read_columns(const RowReader& reader, const py::dict& columns, Index count,
                              bool learn) {
  const auto sources = reader.sources_of(columns, count);
  return read_each(reader, count, /*numbered=*/true, [&](Index index, Written& out) {
    reader.read_from_columns(columns, sources, index, learn, out);
  });
}
