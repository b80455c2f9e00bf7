#include "sim/scenario/frameworks.hpp"

#include <mutex>

#include "sim/scenario/launch_file.hpp"
#include "sim/scenario/libraries.hpp"
#include "sim/support/files.hpp"
#include "sim/support/shipped.hpp"
#include "sim/support/yaml_fields.hpp"

namespace ringcast {
namespace {

constexpr std::string_view kFrameworkFolder = "frameworks";
constexpr int kFrameworkFormat = 1;
constexpr int kMostFrameworkBases = 8;

constexpr std::array kFrameworkFlags{
    std::pair{"trains", &Framework::trains},
    std::pair{"splits_vocabulary", &Framework::splits_vocabulary},
    std::pair{"fuses_projections", &Framework::fuses_projections},
    std::pair{"sequence_parallel", &Framework::sequence_parallel},
    std::pair{"regathers_inputs", &Framework::regathers_inputs},
    std::pair{"accumulates_in_product", &Framework::accumulates_in_product},
    std::pair{"stops_recompute_early", &Framework::stops_recompute_early},
    std::pair{"shards_ends_together", &Framework::shards_ends_together},
    std::pair{"heads_first", &Framework::heads_first},
    std::pair{"checkpoints_compiled_layers", &Framework::checkpoints_compiled_layers},
    std::pair{"waits_for_sums", &Framework::waits_for_sums},
    std::pair{"waits_for_checkpoints", &Framework::waits_for_checkpoints},
    std::pair{"chunks_loss_in_place", &Framework::chunks_loss_in_place},
    std::pair{"groups_experts", &Framework::groups_experts},
    std::pair{"indexes_experts", &Framework::indexes_experts},
    std::pair{"stalls_when_full", &Framework::stalls_when_full},
    std::pair{"clips_gradients", &Framework::clips_gradients},
    std::pair{"offloads_gradients", &Framework::offloads_gradients}};

constexpr auto kLaunchSections = name_list("lacks", "launch", "reads");

// All but the sections about launching, with the items of each list joined by spaces.
Settings framework_fields(const YamlTree& file) {
  Settings fields;
  for (const YamlTree& entry : entries_of(file)) {
    if (std::ranges::count(kLaunchSections, entry.key) > 0) continue;
    Setting field = static_cast<const Setting&>(entry);
    for (const YamlTree& item : entry.children) {
      if (!item.key.empty() || !item.children.empty())
        throw InputError("{}: {} must be one value or a list of values", entry.place,
                         excerpt(entry.key));
      field.text += (field.text.empty() ? "" : " ") + item.text;
    }
    fields.add(std::move(field));
  }
  check_format(file.place, fields.count("format", 1, 1 << 30).value_or(1), kFrameworkFormat);
  std::vector<std::string_view> known{
      "format",          "base",     "title",          "aliases",          "implementation",
      "parallelism",     "sharding", "gradient_dtype", "recompute",        "precision",
      "expert_dispatch", "overlap",  "offload",        "weights",          "selective",
      "compile",         "fused",    "bucket",         "allocator_reserve"};
  for (const auto& [key, member] : kFrameworkFlags) known.emplace_back(key);
  known.insert(known.end(), kLaunchSections.begin(), kLaunchSections.end());
  fields.allow_only(known);
  return fields;
}

YamlTree shipped_framework_file(std::string_view name) {
  return shipped_yaml_tree(kFrameworkFolder, name,
                           fmt::format("libraries/{}/{}.yaml", kFrameworkFolder, name));
}

// Lays a file's fields over those of its base.
void read_framework(const Settings& fields, Framework& framework) {
  const auto keep = [&](auto& field, std::string_view key, auto parser) {
    if (const auto value = fields.get(key, parser)) field = *value;
  };
  keep(framework.title, "title", excerpt);
  keep(framework.implementation, "implementation", [](std::string_view text) {
    const std::vector<std::string_view> names = shipped_library_names();
    return std::string(names[index_of_name(text, names)]);
  });
  keep(framework.parallelism, "parallelism", parse_name_set<Parallelism>);
  keep(framework.shardings, "sharding", parse_names<Sharding>);
  keep(framework.gradient_types, "gradient_dtype", [](std::string_view text) {
    std::vector<DataType> types;
    for (const std::string_view name : split(text, ", "))
      types.push_back(parse_gradient_type(name));
    return types;
  });
  keep(framework.recomputes, "recompute", parse_name_set<Recompute>);
  keep(framework.precisions, "precision", parse_name_set<Precision>);
  keep(framework.dispatches, "expert_dispatch", parse_name_set<ExpertDispatch>);
  keep(framework.overlaps, "overlap", parse_name_set<Overlap>);
  keep(framework.offloads, "offload", parse_name_set<Offload>);
  keep(framework.weights, "weights", parse_name<WeightStorage>);
  keep(framework.selective, "selective", parse_name<Selective>);
  keep(framework.compilation, "compile", parse_name<Compilation>);
  keep(framework.fused, "fused", parse_name_set<Fusible>);
  for (const auto& [key, member] : kFrameworkFlags) keep(framework.*member, key, parse_flag);
  framework.bucket = fields.count("bucket", 0, Index{1} << 40).value_or(framework.bucket);
  framework.allocator_reserve =
      fields.number("allocator_reserve", 0, 1).value_or(framework.allocator_reserve);
}

void check_framework_is_whole(const Framework& framework) {
  for (const auto& [key, is_missing] : {std::pair{"title", framework.title.empty()},
                                        {"implementation", framework.implementation.empty()},
                                        {"sharding", framework.shardings.empty()},
                                        {"gradient_dtype", framework.gradient_types.empty()},
                                        {"recompute", framework.recomputes.empty()},
                                        {"precision", framework.precisions.empty()},
                                        {"expert_dispatch", framework.dispatches.empty()}}) {
    if (is_missing) {
      throw InputError("{}: {} is missing; give it, or a base such as megatron", framework.name,
                       key);
    }
  }
}

std::shared_ptr<const Framework> find_framework(const Setting& named, int depth);

std::shared_ptr<const Framework> framework_from(const YamlTree& file, std::string name,
                                                std::string profile_name, int depth) {
  const Settings fields = framework_fields(file);
  Framework framework;
  if (const Setting* base = fields.find("base")) {
    if (depth == kMostFrameworkBases) {
      throw base->error(fmt::format(
          "has more than {} bases above it; do two files name each other?", kMostFrameworkBases));
    }
    framework = *find_framework(*base, depth + 1);
  }
  framework.name = std::move(name);
  if (!profile_name.empty()) framework.profile_name = std::move(profile_name);
  read_framework(fields, framework);
  if (const YamlTree* lacks = file.find("lacks")) framework.lacks = read_lacks(*lacks);
  if (const YamlTree* launch = file.find("launch")) framework.launch = read_step_templates(*launch);
  if (const YamlTree* reads = file.find("reads")) framework.readings = read_readings(*reads);
  check_framework_is_whole(framework);
  return std::make_shared<const Framework>(std::move(framework));
}

std::shared_ptr<const Framework> shipped_framework(std::string_view name) {
  // A cache of constant data: a plan asks for its framework once for every layout that it tries.
  static std::recursive_mutex mutex;
  static std::map<std::string_view, std::shared_ptr<const Framework>> cache;
  const std::lock_guard lock(mutex);
  if (const auto found = cache.find(name); found != cache.end()) return found->second;
  return cache[name] =
             framework_from(shipped_framework_file(name), std::string(name), std::string(name), 0);
}

std::shared_ptr<const Framework> find_framework(const Setting& named, int depth) {
  const std::vector<std::string_view> names = shipped_framework_names();
  const std::string wanted = canonical_name(named.text);
  for (const std::string_view name : names) {
    if (canonical_name(name) == wanted) return shipped_framework(name);
  }
  const std::filesystem::path path = named.path();
  if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored)) {
    // A file with a base keeps that base's fitted costs.
    const YamlTree file = parse_yaml_tree(read_text(path), path);
    return framework_from(file, path.string(),
                          file.find("base") != nullptr ? "" : profile_name_of(path), depth);
  }
  for (const std::string_view name : names) {
    const Settings fields = framework_fields(shipped_framework_file(name));
    if (!fields.has("aliases")) continue;
    for (const std::string_view alias : split(fields.find("aliases")->text, " ")) {
      if (canonical_name(alias) == wanted) return shipped_framework(name);
    }
  }
  throw named.error(fmt::format("must be a framework's file, or {}; the nearest is {}",
                                list_words({names.begin(), names.end()}),
                                nearest_name(named.text, names)));
}

}  // namespace

std::vector<std::string_view> shipped_framework_names() { return shipped_names(kFrameworkFolder); }

std::string parse_shipped_framework(std::string_view text) {
  const std::vector<std::string_view> names = shipped_framework_names();
  return std::string(names[index_of_name(text, names)]);
}

std::shared_ptr<const Framework> load_framework(const Setting& named) {
  return find_framework(named, 0);
}

DataType parse_gradient_type(std::string_view text) {
  return index_of_name(text, name_list("fp32", "bf16")) == 0 ? DataType::fp32 : DataType::bf16;
}

}  // namespace ringcast
