// A policy's answers for many contexts at once, as a table with a column for each choice.
#pragma once

#include <unordered_map>

#include "held.hpp"
#include "ulmc/limits/limited.hpp"

// The questions of a batch of contexts that all have the same choices.
class TableQuestions {
 public:
  // `choices` has the rows of a shared policy's candidates, or the arms' own features. It is None
  // if each arm is scored on the context.
  TableQuestions(py::handle contexts, py::handle choices) : contexts_(contexts) {
    if (!choices.is_none()) choices_.emplace(choices);
  }

  Index size() const { return contexts_.count; }

  // Returns a row's question, which is valid until the next call.
  Question of(Index row) {
    const Values dense = row_of(contexts_.dense, size(), row);
    const Entries entries = contexts_.sparse[row];
    if (!choices_) return {.features = dense, .rows = 1, .eligible = {}, .sparse = {entries, {}}};
    context_ids_.clear();
    for (const std::int64_t id : entries.ids) {
      context_ids_.push_back(id | id_of(0, /*of_context=*/true, kLevel, 0));
    }
    return {.features = choices_->dense,
            .rows = choices_->count,
            .eligible = {},
            .sparse = choices_->sparse,
            .context = {context_ids_, entries.values},
            .dense_context = dense};
  }

  // Returns bytes that are the same for two rows only if their contexts and their `others` are.
  std::string key_of(Index row, auto... others) const {
    const Entries entries = contexts_.sparse[row];
    std::string key;
    const auto append = [&](auto numbers) {
      key.append(reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes());
    };
    append(row_of(contexts_.dense, size(), row));
    append(entries.ids);
    append(entries.values);
    (append(others), ...);
    return key;
  }

 private:
  HeldRows contexts_;
  std::optional<HeldRows> choices_;
  std::vector<std::int64_t> context_ids_;
};

// A table that is filled row by row. Logs repeat their questions, so equal ones share an answer.
class AnswerTable {
 public:
  explicit AnswerTable(Index rows) : rows_(rows) { asked_.reserve(rows); }

  // Adds a row with the mean of the answers to its question so far. It calls `ask` for one more
  // answer, unless there are already `enough`.
  void add_row(std::string key, Index enough, auto ask) {
    Asked& asked = asked_[std::move(key)];
    if (asked.answers == 0) {
      const auto answer = ask();
      width_ = std::ssize(answer);
      cells_.reserve(rows_ * width_);
      asked = {.answers = 1, .start = std::ssize(cells_)};
      cells_.insert(cells_.end(), answer.begin(), answer.end());
      return;
    }
    const Index start = std::ssize(cells_);
    cells_.resize(start + width_);
    const std::span<double> mean = std::span(cells_).last(width_);
    std::copy_n(cells_.begin() + asked.start, width_, mean.begin());
    if (asked.answers >= enough) return;
    const auto answer = ask();
    asked = {.answers = asked.answers + 1, .start = start};
    for (Index k = 0; k < width_; ++k) mean[k] += (answer[k] - mean[k]) / asked.answers;
  }

  py::array release() { return array_owning(std::move(cells_)).reshape({rows_, width_}); }

 private:
  struct Asked {
    Index answers = 0;
    Index start = 0;  // of the row that has their mean, among the cells
  };

  Index rows_, width_ = 0;
  std::vector<double> cells_;
  std::unordered_map<std::string, Asked> asked_;
};

// Returns each choice's mean reward in each context.
inline py::array reward_table(ulmc::Limited& limited, py::handle contexts, py::handle choices) {
  TableQuestions questions(contexts, choices);
  AnswerTable table(questions.size());
  long_call(&limited, [&] {
    for (Index row = 0; row < questions.size(); ++row) {
      const auto ask = [&] { return limited.policy().expected_rewards(questions.of(row)); };
      table.add_row(questions.key_of(row), /*enough=*/1, ask);
    }
  });
  return table.release();
}

// The shortlists that a context's probabilities are averaged over, if it comes so often.
inline constexpr Index kShortlists = 256;

// Returns each choice's probability in each context. `eligible` has the table's shape. `terms` has
// a row of values over a row of costs for each context.
inline py::array probability_table(ulmc::Limited& limited, py::handle contexts, py::handle choices,
                                   bool is_shared, const Array<bool>& eligible,
                                   const std::optional<Array<double>>& terms, double floor) {
  TableQuestions questions(contexts, choices);
  const Index rows = questions.size();
  const Index width = eligible.shape(1);
  if (eligible.size() != rows * width || (terms && terms->size() != 2 * rows * width))
    fail("the contexts and their offers differ");
  const std::span<const bool> all_flags = span_of(eligible);
  const Values all_terms = terms ? span_of(*terms) : Values();
  AnswerTable table(rows);
  long_call(&limited, [&] {
    std::vector<std::int64_t> closed;
    for (Index row = 0; row < rows; ++row) {
      const std::span<const bool> flags = all_flags.subspan(row * width, width);
      closed.clear();
      for (Index k = 0; k < width; ++k) {
        if (!flags[k]) closed.push_back(k);
      }
      const Values amounts = row_of(all_terms, rows, row);
      Question all = questions.of(row);
      all.values = amounts.first(amounts.size() / 2);
      all.costs = amounts.last(amounts.size() / 2);
      // A choice that is not eligible is left out as one that a slate's higher slot has taken.
      all.taken = closed;
      const ulmc::Remaining open(all, width, is_shared);
      const auto ask = [&] {
        if (std::ssize(closed) == width) return std::vector<double>(width);
        const auto chances = limited.probabilities(open.question, floor, /*repetition=*/row);
        if (std::ssize(chances) + std::ssize(closed) != width) fail("the offers do not fit");
        return open.among_all(chances);
      };
      const Index enough = limited.policy().makes_shortlist(open.question) ? kShortlists : 1;
      table.add_row(questions.key_of(row, flags, amounts), enough, ask);
    }
  });
  return table.release();
}
