#include "sim/workload/mask_list.hpp"

#include <algorithm>
#include <functional>

#include "sim/support/text.hpp"
#include "sim/support/yaml_fields.hpp"

namespace ringcast {
namespace {

struct MaskGroup {
  std::string_view name;
  bool (*holds)(MaskKind);
  std::string_view description;
};

const MaskGroup* find_mask_group(const YamlTree& list) {
  static const std::array<MaskGroup, 3> kGroups{
      {{"all", [](MaskKind) { return true; }, "every mask"},
       {"static", [](MaskKind kind) { return !is_block_sparse(kind); },
        "the masks that are not block-sparse"},
       {"regular", is_regular, "the full, causal, sliding-window and plain document masks"}}};
  const std::string name = canonical_name(list.text);
  const auto found = std::ranges::find(kGroups, std::string_view(name), &MaskGroup::name);
  return found == kGroups.end() ? nullptr : &*found;
}

}  // namespace

std::vector<MaskKind> read_masks(const YamlTree& list) {
  const MaskGroup* group = find_mask_group(list);
  if (group == nullptr) return names_in<MaskKind>(&list);
  std::vector<MaskKind> masks = all_of<MaskKind>();
  std::erase_if(masks, std::not_fn(group->holds));
  return masks;
}

std::string describe_masks(const YamlTree& list) {
  if (const MaskGroup* group = find_mask_group(list)) return std::string(group->description);
  std::vector<std::string> names;
  for (const MaskKind kind : read_masks(list)) names.emplace_back(name_of(kind));
  return fmt::format("the {} mask", list_words(names));
}

}  // namespace ringcast
