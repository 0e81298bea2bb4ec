// Owners of the data behind the core's arguments. The core sees only spans, so these objects keep
// the Python arrays and the converted copies alive during a call.
#pragma once

#include "arm_reader.hpp"
#include "quick_calls.hpp"
#include "row_reader.hpp"

// Feature rows from a NumPy array, from a SparseRows or a Beside (python/ulmc/features/rows.py), or
// from a dict and its RowReader. With `learn`, the reader records new levels and tokens.
class HeldRows {
 public:
  explicit HeldRows(py::handle rows, py::handle reader = Py_None, bool learn = false) {
    if (Py_TYPE(rows.ptr()) == beside_type()) {
      hold_beside(rows, reader, learn);
    } else {
      hold(rows, reader, learn);
    }
  }

  HeldRows(const HeldRows&) = delete;
  ~HeldRows() {
    const std::size_t held = written_.dense.capacity() + written_.ids.capacity();
    if (held > 0 && held <= kMostSpare) spare_ = std::move(written_);
  }

  Entries context() const { return {context_.ids, context_.values}; }
  Values dense_context() const { return context_.dense; }

  Values dense;
  EntryRows sparse;
  Index count = 1;  // of rows

 private:
  // The memory of the latest small row serves for the next one. The GIL guards it.
  static inline Written spare_;
  static constexpr std::size_t kMostSpare = 10'000;

  // The attributes of a SparseRows and of a Beside, in the order of the names in `attribute`.
  enum Attribute { kDense, kIds, kValues, kStarts, kRows, kContext, kContextReader };

  static PyTypeObject* beside_type() {
    static PyTypeObject* type = nullptr;  // The GIL guards it. An import may let another thread in.
    if (!type) type = imported_type("ulmc.features.rows", "Beside");
    return type;
  }

  static void append(const HeldRows& rows, Index i, bool is_context, Written& out) {
    const Values dense = row_of(rows.dense, rows.count, i);
    const Entries entries = rows.sparse[i];
    out.dense.insert(out.dense.end(), dense.begin(), dense.end());
    for (const std::int64_t id : entries.ids)
      out.ids.push_back(id | id_of(0, is_context, kLevel, 0));
    out.values.insert(out.values.end(), entries.values.begin(), entries.values.end());
  }

  // A question holds its context once. Rows to learn each start with their own.
  void hold_beside(py::handle beside, py::handle reader, bool learn) {
    const py::object given = attribute(beside, kContext);
    if (given.is_none() || !learn) hold(attribute(beside, kRows), reader, learn);
    if (given.is_none()) return;
    if (!learn)
      return append(HeldRows(given, attribute(beside, kContextReader)), 0, true, context_);
    const HeldRows rows(attribute(beside, kRows), reader, learn);
    const HeldRows contexts(given, attribute(beside, kContextReader), learn);
    if (contexts.count != rows.count) fail("the rows and the contexts differ");
    count = rows.count;
    written_.dense.reserve(contexts.dense.size() + rows.dense.size());
    starts_.assign(1, 0);
    for (Index i = 0; i < count; ++i) {
      append(contexts, i, /*is_context=*/true, written_);
      append(rows, i, /*is_context=*/false, written_);
      starts_.push_back(std::ssize(written_.ids));
    }
    point_at_written();
  }

  void hold(py::handle rows, py::handle reader, bool learn) {
    if (!reader.is_none()) {
      written_ = std::move(spare_);
      written_.ids.clear();
      written_.values.clear();
      instance_in<RowReader>(reader).read(rows.cast<py::dict>(), learn, written_);
      point_at_written();
    } else if (py::isinstance<py::array>(rows)) {
      hold_dense(rows);
    } else {
      hold_sparse(rows);
    }
  }

  void point_at_written() {
    dense = written_.dense;
    sparse = {{written_.ids, written_.values}, starts_};
  }

  void hold_dense(py::handle rows) {
    const Array<double> array = doubles(rows);
    array_ = array;
    dense = span_of(array);
    if (array.ndim() > 1) count = array.shape(0);
  }

  void hold_sparse(py::handle rows) {
    hold_dense(attribute(rows, kDense));
    sparse.all.ids = held(attribute(rows, kIds), written_.ids);
    sparse.all.values = held(attribute(rows, kValues), written_.values);
    sparse.starts = held(attribute(rows, kStarts), starts_);
    if (!is_consistent()) fail("the sparse rows are inconsistent");
  }

  // Returns an array's own numbers if it can, since a catalogue's are many, and otherwise a copy.
  template <class Number>
  std::span<const Number> held(const py::object& source, std::vector<Number>& copy) {
    if (!is_plain_array<Number>(source)) return copy = numbers_in<Number>(source);
    arrays_.push_back(source);
    return span_of(py::reinterpret_borrow<Array<Number>>(source));
  }

  bool is_consistent() const {
    const auto [all, starts] = sparse;
    if (all.size() != std::ssize(all.values)) return false;
    if (starts.empty()) return count == 1 || all.size() == 0;
    return std::ssize(starts) == count + 1 && starts[0] == 0 && starts.back() == all.size() &&
           std::ranges::is_sorted(starts);
  }

  // The names are interned once, since a decision takes only microseconds.
  static py::object attribute(py::handle rows, Attribute index) {
    static const py::handle names[] = {
        PyUnicode_InternFromString("dense"),         PyUnicode_InternFromString("ids"),
        PyUnicode_InternFromString("values"),        PyUnicode_InternFromString("starts"),
        PyUnicode_InternFromString("rows"),          PyUnicode_InternFromString("context"),
        PyUnicode_InternFromString("context_reader")};
    return rows.attr(names[index]);
  }

  py::object array_;
  std::vector<py::object> arrays_;  // of the entries
  Written written_, context_;
  std::vector<std::int64_t> starts_;
};

struct HeldQuestion : Question {
  // `positions` and `terms` may be None. `terms` has shape (2, K): values, then costs.
  HeldQuestion(py::handle given, py::handle positions, py::handle terms)
      : Question{},
        offer{
            positions.is_none() ? std::vector<std::int64_t>() : numbers_in<std::int64_t>(positions),
            {}},
        held(given) {
    if (!terms.is_none()) offer.terms = vector_of(terms);
    point_at_parts();
  }

  // From the arguments of `select` or `decide`, as the user passed them.
  HeldQuestion(py::handle row_reader, py::handle given, const ArmReader& arm_reader,
               py::handle arms, py::handle arm_values, py::handle arm_costs, bool minimize)
      : Question{},
        offer(arm_reader.read(arms, arm_values, arm_costs, minimize)),
        held(given, row_reader) {
    point_at_parts();
  }

  Offer offer;
  HeldRows held;

 private:
  void point_at_parts() {
    features = held.dense;
    rows = held.count;
    sparse = held.sparse;
    context = held.context();
    dense_context = held.dense_context();
    eligible = offer.eligible;
    values = Values(offer.terms).first(offer.terms.size() / 2);
    costs = Values(offer.terms).last(offer.terms.size() / 2);
  }
};
