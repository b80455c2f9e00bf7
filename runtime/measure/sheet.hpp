// Measurements as `ringcast calibrate` and `ringcast validate` read them.
#pragma once

#include "runtime/measure/timing.hpp"

namespace ringcast::runtime {

// One cell for each column that the row fills.
using SheetRow = Settings;

template <class Value>
void put(SheetRow& row, std::string_view column, const Value& value) {
  row.set(column, fmt::format("{}", value));
}
void put_ms(SheetRow& row, std::string_view column, Seconds time);
std::string cell_of(const SheetRow& row, std::string_view column);

// The keys that give this scenario again, less the cluster's own values.
SheetRow scenario_row(const Scenario& scenario, const Settings& given);

// Adds where it ran. Only a GPU's row gets the status "ok", unless the row has one already.
void stamp(SheetRow& row, const Hardware& hardware);
void put_refusal(SheetRow& row, const Refusal& refusal);

// One row for each pass.
std::vector<SheetRow> timing_rows(const SheetRow& keys, const JobTiming& timing);

// With every column that any row has, scenario keys first.
std::string sheet_text(std::span<const SheetRow> rows);

}  // namespace ringcast::runtime
