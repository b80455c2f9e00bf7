#include "calibration/measurement.hpp"

#include "calibration/import/nccl_log.hpp"
#include "sim/scenario/scenario.hpp"
#include "sim/support/csv.hpp"
#include "sim/support/files.hpp"
#include "sim/support/limits.hpp"
#include "sim/support/text.hpp"

namespace ringcast {
namespace {

constexpr auto kColumns =
    name_list("format", "source", "status", "published", "shared_gpu", "pass", "time_ms",
              "tflops_per_gpu", "spread_pct", "peak_memory_bytes", "op", "bytes", "probe");

bool is_true(const Settings& cells, std::string_view column) {
  const auto parse = [](std::string_view text) {
    return index_of_name(text, name_list("false", "true", "0", "1", "no", "yes")) % 2 == 1;
  };
  return cells.get(column, parse).value_or(false);
}

std::optional<double> positive(const Settings& cells, std::string_view column) {
  return cells.number(column, 1e-9, 1e12);
}

template <class Value>
Value needed(const std::optional<Value>& value, const Measurement& row, std::string_view what) {
  if (!value) throw InputError("{}: this row needs {}", row.place, what);
  return *value;
}

class RowReader {
 public:
  RowReader(const std::filesystem::path& path, Measurements& into) : path_(path), into_(into) {
    for (const KeyHelp& key : scenario_keys()) known_.push_back(key.name);
    scenario_key_count_ = std::ssize(known_);
    known_.insert(known_.end(), kColumns.begin(), kColumns.end());
  }

  void read(const Settings& row) {
    Measurement common{{}, row.all().begin()->second.place, path_.stem().string()};
    Settings cells;
    for (const auto& [name, cell] : row.all()) {
      const auto keys_end = known_.begin() + scenario_key_count_;
      if (std::find(known_.begin(), keys_end, name) != keys_end) {
        common.keys.add(cell);
      } else if (!name.starts_with("info_")) {
        cells.add(cell);
      }
    }
    check_format(common.place, cells.count("format", 1, 1 << 30).value_or(1), kMeasurementFormat);
    if (const Setting* source = cells.find("source")) common.source = source->text;
    common.published = is_true(cells, "published");
    const Setting* status = cells.find("status");
    if (status != nullptr && lower_case(status->text) != "ok") {
      ++left_out_["their status is " + excerpt(status->text)];
    } else if (is_true(cells, "shared_gpu")) {
      ++left_out_["several ranks shared one GPU"];
    } else if (const Setting* probe = cells.find("probe")) {
      into_.probes.push_back({common, probe->text, cells});
    } else {
      try {
        cells.allow_only(known_);
      } catch (const InputError& error) {
        throw InputError("{}; a column of your own must start with info_", error.what());
      }
      add_timing(common, cells);
    }
  }

  void note_what_was_left_out() const {
    for (const auto& [cause, rows] : left_out_) {
      into_.notes.push_back(
          fmt::format("{}: {} rows are left out, as {}.", path_.string(), rows, cause));
    }
  }

 private:
  void add_timing(const Measurement& common, const Settings& cells) {
    std::optional<Seconds> time;
    if (const auto ms = positive(cells, "time_ms")) time = Seconds(*ms / 1e3);
    if (const auto kind = cells.choice<CollectiveKind>("op")) {
      const Bytes size = needed(cells.get("bytes", parse_bytes), common, "bytes");
      if (size.value < 1 || size.value > limits::kTensorBytes) {
        throw cells.error("bytes", "", fmt::format("must be from 1 to {}", limits::kTensorBytes));
      }
      into_.collectives.push_back({common, *kind, size, needed(time, common, "time_ms")});
      return;
    }
    RunMeasurement run{common, needed(cells.choice<Pass>("pass"), common, "a pass or an op"), time};
    if (const auto rate = positive(cells, "tflops_per_gpu")) run.rate_per_gpu = {*rate * 1e12};
    if (!run.rate_per_gpu) needed(time, common, "time_ms or tflops_per_gpu");
    into_.runs.push_back(std::move(run));
  }

  const std::filesystem::path& path_;
  Measurements& into_;
  std::vector<std::string_view> known_;
  std::ptrdiff_t scenario_key_count_;
  std::map<std::string, int> left_out_;
};

}  // namespace

void parse_measurements(std::string_view text, const std::filesystem::path& path,
                        std::optional<CollectiveKind> op, Measurements& into) {
  if (is_nccl_log(text)) return parse_nccl_log(text, path, op, into);
  RowReader reader(path, into);
  const std::vector<Settings> rows =
      parse_csv(text, path, name_list("time_ms", "tflops_per_gpu", "probe"));
  if (rows.empty()) throw InputError("{}: has a header but no rows", path.string());
  for (const Settings& row : rows) reader.read(row);
  reader.note_what_was_left_out();
}

void read_measurements(const std::filesystem::path& path, std::optional<CollectiveKind> op,
                       Measurements& into) {
  parse_measurements(read_text(path), path, op, into);
}

}  // namespace ringcast
