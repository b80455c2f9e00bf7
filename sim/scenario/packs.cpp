#include "sim/scenario/packs.hpp"

#include <functional>
#include <numeric>

#include "sim/support/files.hpp"
#include "sim/support/limits.hpp"
#include "sim/support/random.hpp"
#include "sim/support/shipped.hpp"
#include "sim/support/text.hpp"
#include "sim/support/units.hpp"
#include "sim/workload/documents.hpp"

namespace ringcast {
namespace {

constexpr std::string_view kMixture = "longca";
constexpr int kDefaultSamples = 30;

Index required_tokens(std::optional<Index> tokens) {
  if (!tokens)
    throw InputError("tokens is missing: give the whole sequence's length, such as 128K");
  return *tokens;
}

Histogram shipped_histogram(std::string_view name) {
  return Histogram::parse(find_shipped("histograms", name).value(), name);
}

// A file's name could start with a digit, but it has more letters than a count's suffix.
bool is_list(std::string_view text) {
  return text.find_first_not_of("0123456789kKmMeE.,;+-[] \t\n") == std::string_view::npos &&
         text.find_first_of("0123456789") != std::string_view::npos;
}

Packs written(const Setting& documents, const std::vector<NumberedPack>& lines,
              std::optional<Index> tokens, bool from_file) {
  Packs packs{{}, 0, from_file ? documents.path().string() : documents.text, false};
  for (const auto& [line, lengths] : lines) {
    const Index sum = std::accumulate(lengths.begin(), lengths.end(), Index{0});
    if (!tokens) tokens = std::min(sum, limits::kTokens);
    if (sum != *tokens) {
      const Index last = lengths.back() + *tokens - sum;
      throw documents.error(fmt::format(
          "{}the lengths add up to {}, and must add up to tokens ({}); set tokens to {}{}",
          from_file ? fmt::format("on line {} ", line) : "", sum, *tokens, sum,
          last > 0 ? fmt::format(", or the last length to {}", last) : ""));
    }
    packs.packs.push_back({lengths});
  }
  packs.tokens = *tokens;
  return packs;
}

Packs drawn(const Settings& settings, std::string name, Index tokens, int default_samples,
            const std::function<Lengths(Random&)>& draw) {
  const auto seed = settings.count("seed", 0, Index{1} << 52).value_or(42);
  Random random(seed);
  Packs packs{{}, tokens, std::move(name), true};
  Index documents = 0;
  for (Index i = 0; i < settings.count("samples", 1, limits::kPacks).value_or(default_samples);
       ++i) {
    packs.packs.push_back({draw(random), static_cast<std::uint64_t>(seed + i)});
    documents += std::ssize(packs.packs.back().documents);
    if (documents > limits::kTotalDocuments) {
      throw settings.error("samples", std::to_string(default_samples),
                           fmt::format("would draw more than the limit of {} documents; at most {}",
                                       limits::kTotalDocuments, i));
    }
  }
  return packs;
}

Packs sampled(const Settings& settings, const std::string& name, const Histogram& histogram,
              Index tokens) {
  return drawn(settings, name, tokens, kDefaultSamples,
               [&](Random& random) { return histogram.fill(tokens, random); });
}

// What LongCA-bench draws for this mask, length and number of GPUs.
Packs benchmark_packs(const Settings& settings, MaskKind mask, Index tokens, Index block,
                      int gpus) {
  const Histogram histogram = shipped_histogram(benchmark_histogram_name(tokens));
  return drawn(settings, std::string(kMixture), tokens, kDefaultSamples, [&](Random& random) {
    if (mask == MaskKind::block_causal_document) return draw_whole_blocks(tokens, block, random);
    return gpus > 1 ? draw_mixture(histogram, tokens, random) : histogram.fill(tokens, random);
  });
}

}  // namespace

Packs resolve_packs(const Settings& settings, MaskKind mask, std::optional<Index> tokens,
                    Index block, int gpus) {
  if (is_block_sparse(mask)) {
    return drawn(settings, "", required_tokens(tokens), 1, [](Random&) { return Lengths{}; });
  }
  if (!has_documents(mask)) return {{Pack{}}, required_tokens(tokens), "", false};

  const Setting* documents = settings.find("documents");
  if (documents == nullptr || canonical_name(documents->text) == kMixture) {
    return benchmark_packs(settings, mask, required_tokens(tokens), block, gpus);
  }
  if (find_shipped("histograms", documents->text)) {
    const std::string name = canonical_name(documents->text);
    return sampled(settings, name, shipped_histogram(name), required_tokens(tokens));
  }
  if (is_list(documents->text)) {
    return written(*documents, {{1, documents->parse(parse_lengths)}}, tokens, false);
  }
  std::error_code ignored;
  if (documents->text.empty() || !std::filesystem::exists(documents->path(), ignored)) {
    std::vector<std::string_view> names = shipped_names("histograms");
    names.push_back(kMixture);
    throw documents->error(fmt::format(
        "is not a list of lengths, a file or a shipped histogram ({}); the nearest is {}",
        list_words({names.begin(), names.end()}), nearest_name(documents->text, names)));
  }
  const std::string place = documents->path().string();
  const std::string text = read_text(place);
  if (Histogram::is_histogram(text)) {
    return sampled(settings, place, Histogram::parse(text, place), required_tokens(tokens));
  }
  return written(*documents, parse_packs(text, place), tokens, true);
}

}  // namespace ringcast
