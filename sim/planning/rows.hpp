// Results as flat records: a CSV line, or a row of a data frame.
#pragma once

#include "sim/planning/candidates.hpp"
#include "sim/planning/step.hpp"

namespace ringcast {

// Returns a JSON number if the text is a plain number, and otherwise a string.
Json typed_value(const std::string& text);
Json to_json(const Choices& choices);

// The job's size and split, and its main figures.
Json row_of(const Prediction& prediction, const std::optional<StepEstimate>& step);

// The CSV has a column for every field that any row has.
std::string rows_as_csv(const Json& rows);

}  // namespace ringcast
