#include <nlohmann/json.hpp>

#include "sim/replay/fields.hpp"
#include "sim/replay/operation_check.hpp"
#include "sim/replay/operation_reader.hpp"
#include "sim/replay/schedule_json.hpp"
#include "sim/schedule/audit.hpp"
#include "sim/support/files.hpp"
#include "sim/support/limits.hpp"
#include "sim/support/text.hpp"

namespace ringcast {
namespace {

constexpr auto kMachineKeys =
    name_list("cluster", "profile", "nccl_version", "kernel", "implementation");

class FileSchedule final : public Schedule {
 public:
  FileSchedule(const Scenario& scenario, JsonFields& file)
      : mask_(scenario.job.mask, scenario.packs.front(), scenario.job.shape.kv_heads),
        padded_tokens_(scenario.job.mask.tokens) {
    if (const Json* padded = file.find("padded_tokens")) {
      padded_tokens_ =
          read_at([] { return "padded_tokens"; },
                  [&] { return whole_number(*padded, padded_tokens_, limits::kTensorBytes); });
    }
    const Json& ranks = file.list("ranks");
    if (std::ssize(ranks) != scenario.machine.gpus) {
      throw InputError("ranks has {} programs, and must have one for each of the {} GPUs",
                       ranks.size(), scenario.machine.gpus);
    }
    OperationReader reader(scenario.job, tokens_);
    OperationCheck check(scenario.job, mask_, work_);
    reader.read_tables(file.list("tokens"), file.list("views"));
    file.refuse_others();
    for (const Json& rank : ranks) read_rank(rank, reader, check);
    check.check_coverage();
    check.check_messages();
  }

  [[nodiscard]] int ranks() const override { return static_cast<int>(programs_.size()); }
  [[nodiscard]] const Mask& mask() const override { return mask_; }
  [[nodiscard]] Index padded_tokens() const override { return padded_tokens_; }

  Steps write(Builder& builder) const override {
    for (const std::vector<Step>& pass : programs_[builder.rank()]) {
      for (const Step& step : pass) {
        append(step, builder.step());
        co_yield Pause::step;
      }
      co_yield Pause::pass;
    }
  }

 private:
  void read_rank(const Json& json, OperationReader& reader, OperationCheck& check) {
    const int rank = ranks();
    auto& program = programs_.emplace_back();
    std::string place = fmt::format("rank {}", rank);
    const auto at_rank = [&] { return place; };
    JsonFields fields = read_at(at_rank, [&] { return JsonFields(json); });
    for (const Pass pass : {Pass::forward, Pass::backward}) {
      std::vector<Step>& steps = program.at(static_cast<std::size_t>(pass));
      steps.emplace_back();
      check.start(rank, pass);
      std::size_t index = 0;
      for (const Json& item : *read_at(at_rank, [&] { return &fields.list(name_of(pass)); })) {
        if (item.size() == 1 && item.contains("op") && item["op"] == kStepMarker) {
          steps.emplace_back();
          continue;
        }
        read_at([&] { return fmt::format("{}, {} operation {}", place, name_of(pass), index); },
                [&] { check.complete(reader.read_operation(item, steps.back()), steps.back()); });
        ++index;
      }
    }
    read_at(at_rank, [&] { fields.refuse_others(); });
  }

  static void append(const Step& from, Step& to) {
    const Index shift = std::ssize(to.messages);
    to.messages.insert(to.messages.end(), from.messages.begin(), from.messages.end());
    for (const Operation& operation : from.operations) {
      if (auto* exchange = std::get_if<Exchange>(&to.operations.emplace_back(operation).action)) {
        for (Range* range : {&exchange->sends, &exchange->receives}) {
          *range = {range->begin + shift, range->end + shift};
        }
      }
    }
  }

  Mask mask_;
  Index padded_tokens_;
  std::deque<TokenSet> tokens_;
  std::deque<Work> work_;
  std::vector<std::array<std::vector<Step>, 2>> programs_;
};

Settings stored_settings(const Json& keys, const std::filesystem::path& path) {
  if (!keys.is_object()) throw InputError("{}: scenario must be an object of keys", path.string());
  Settings settings;
  for (const auto& [key, value] : keys.items()) {
    settings.add({key, value.is_string() ? value.get<std::string>() : value.dump(), path.string(),
                  path.parent_path()});
  }
  return settings;
}

void override_machine(Settings& settings, const Settings& overrides) {
  for (const auto& [key, setting] : overrides.all()) {
    if (std::ranges::count(kMachineKeys, key) +
            std::ranges::count(cluster_keys(), key, &KeyHelp::name) ==
        0) {
      throw setting.error(
          fmt::format("is fixed by the schedule; only the cluster's keys, {} can change",
                      list_words({kMachineKeys.begin(), kMachineKeys.end()}, "and")));
    }
  }
  if (overrides.has("cluster")) {
    for (const KeyHelp& key : cluster_keys()) settings.erase(key.name);
    settings.erase("profile");
  }
  settings.overlay(overrides);
}

}  // namespace

StoredSchedule parse_schedule(std::string_view text, const std::filesystem::path& path,
                              const Settings& overrides) {
  const Json json = parse_json(text, path.string());
  const auto at_file = [&] { return path.string(); };
  JsonFields file = read_at(at_file, [&] { return JsonFields(json); });
  check_format(path.string(),
               read_at([&] { return path.string() + ": format"; },
                       [&] { return whole_number(file.at("format"), 1, 1 << 30); }),
               kScheduleFormat);
  Settings settings =
      stored_settings(*read_at(at_file, [&] { return &file.at("scenario"); }), path);
  override_machine(settings, overrides);

  StoredSchedule stored{resolve(settings)};
  read_at(at_file, [&] {
    if (stored.scenario.packs.size() > 1) {
      throw InputError("a schedule is for one pack; give its lengths as documents, or samples: 1");
    }
    stored.schedule = std::make_unique<FileSchedule>(stored.scenario, file);
    audit(*stored.schedule);
  });
  return stored;
}

}  // namespace ringcast
