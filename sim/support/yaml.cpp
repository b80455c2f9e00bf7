#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "sim/support/limits.hpp"
#include "sim/support/settings.hpp"
#include "sim/support/text.hpp"

namespace ringcast {
namespace {

constexpr std::int64_t kNodeBytes = 32;  // Charged for each node, so that empty nodes count too.

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) : path_(path) {}

  YamlFile read(const YAML::Node& root) {
    YamlFile file;
    if (root.IsNull()) return file;
    expect_mapping(root);
    for (const auto& entry : root) {
      const YAML::Node& value = entry.second;
      if (!value.IsSequence() || value.size() == 0 || !value[0].IsMap()) {
        file.settings.add(setting(entry.first, value));
        continue;
      }
      const auto [table, is_new] = file.tables.try_emplace(canonical_name(entry.first.Scalar()));
      if (!is_new) throw InputError("{}: {} is given twice", place(entry.first), table->first);
      for (const YAML::Node& row : value) table->second.push_back(read_row(row));
    }
    return file;
  }

  YamlTree read_tree(const YAML::Node& node, const std::string& key = {}, int depth = 0) {
    YamlTree tree{{key, node.Scalar(), place(node), path_.parent_path()}, {}};
    expanded_bytes_ += kNodeBytes;
    count_expansion(tree, node);
    if (depth > limits::kNesting) {
      throw InputError("{}: is nested deeper than the limit of {}", tree.place, limits::kNesting);
    }
    for (const auto& entry : node) {
      tree.children.push_back(
          node.IsMap() ? read_tree(entry.second, canonical_name(entry.first.Scalar()), depth + 1)
                       : read_tree(entry, {}, depth + 1));
    }
    return tree;
  }

 private:
  // Aliases let a small file expand enormously, so the limit applies to the expanded size.
  void count_expansion(const Setting& setting, const YAML::Node& value) {
    expanded_bytes_ += std::ssize(value.Scalar()) + std::ssize(setting.key) + 1;
    if (expanded_bytes_ > 4 * limits::kYamlBytes) {
      throw InputError("{}: expands past the limit of {} MiB", setting.place,
                       4 * limits::kYamlBytes >> 20);
    }
  }

  Settings read_row(const YAML::Node& row) {
    expect_mapping(row);
    Settings settings;
    for (const auto& entry : row) settings.add(setting(entry.first, entry.second));
    return settings;
  }

  Setting setting(const YAML::Node& key, const YAML::Node& value) {
    Setting setting{key.Scalar(), {}, place(key), path_.parent_path()};
    const auto append = [&](const YAML::Node& item) {
      if (!item.IsScalar() && !item.IsNull()) {
        throw InputError("{}: {} must be one value or a list of values; keys are not nested",
                         setting.place, excerpt(setting.key));
      }
      count_expansion(setting, item);
      setting.text += item.Scalar() + " ";
    };
    if (value.IsSequence()) {
      for (const YAML::Node& item : value) append(item);
    } else {
      append(value);
    }
    return setting;
  }

  void expect_mapping(const YAML::Node& node) const {
    if (!node.IsMap()) throw InputError("{}: expected lines of `key: value`", place(node));
  }

  [[nodiscard]] std::string place(const YAML::Node& node) const {
    return fmt::format("{}:{}", path_.string(), node.Mark().line + 1);
  }

  const std::filesystem::path& path_;
  std::int64_t expanded_bytes_ = 0;
};

template <class Read>
auto read_document(const std::string& written, const std::filesystem::path& path, Read read) {
  const std::string text = with_plain_spaces(written);
  if (std::ssize(text) > limits::kYamlBytes) {
    throw InputError("{}: is larger than the limit of {} MiB for YAML", path.string(),
                     limits::kYamlBytes >> 20);
  }
  try {
    // YAML::LoadAll can loop forever on malformed input. YAML::Load cannot, but it ignores any
    // later document, so look for one here.
    const std::size_t separator = text.find("\n---", text.find(':'));
    if (separator != std::string::npos && text.find(':', separator) != std::string::npos) {
      throw InputError("{}: has a second YAML document after ---; keep one", path.string());
    }
    return read(YAML::Load(text));
  } catch (const YAML::DeepRecursion& error) {
    throw InputError("{}:{}: is nested too deeply; keys are not nested", path.string(),
                     error.mark.line + 1);
  } catch (const YAML::Exception& error) {
    if (trim(std::string_view(text).substr(
                 std::clamp<std::ptrdiff_t>(error.mark.pos, 0, std::ssize(text))))
            .starts_with("```")) {
      throw InputError("{}:{}: is a code fence, and not YAML; remove the fences", path.string(),
                       error.mark.line + 1);
    }
    throw InputError("{}:{}: is not valid YAML: {}", path.string(), error.mark.line + 1, error.msg);
  }
}

}  // namespace

YamlFile parse_yaml(const std::string& text, const std::filesystem::path& path) {
  return read_document(text, path, [&](const YAML::Node& root) { return Reader(path).read(root); });
}

const YamlTree* YamlTree::find(std::string_view name) const {
  const auto found = std::ranges::find(children, name, &YamlTree::key);
  return found == children.end() ? nullptr : &*found;
}

YamlTree parse_yaml_tree(const std::string& text, const std::filesystem::path& path) {
  return read_document(text, path,
                       [&](const YAML::Node& root) { return Reader(path).read_tree(root); });
}

}  // namespace ringcast
