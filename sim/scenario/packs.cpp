#include "sim/scenario/packs.hpp"

#include "sim/support/files.hpp"
#include "sim/support/limits.hpp"
#include "sim/support/random.hpp"
#include "sim/support/shipped.hpp"
#include "sim/support/text.hpp"
#include "sim/support/units.hpp"
#include "sim/workload/document_file.hpp"

namespace ringcast {
namespace {

constexpr std::string_view kMixture = "longca";
constexpr int kDefaultSamples = 30;
constexpr auto kSamplingMethods = name_list("stratified", "independent");

Index required_tokens(std::optional<Index> tokens) {
  if (!tokens)
    throw InputError("tokens is missing: give the whole sequence's length, such as 128K");
  return *tokens;
}

// A file's name could start with a digit, but it has more letters than a count's suffix.
bool is_list(std::string_view text) {
  return text.find_first_not_of("0123456789kKmMeE.,;+-[] \t\n") == std::string_view::npos &&
         text.find_first_of("0123456789") != std::string_view::npos;
}

std::int64_t seed_of(const Settings& settings) {
  return settings.count("seed", 0, Index{1} << 52).value_or(42);
}

Packs block_maps(const Settings& settings, Index tokens) {
  Packs packs{.tokens = tokens, .origin = {.seed = seed_of(settings)}};
  for (Index i = 0; i < settings.count("samples", 1, limits::kPacks).value_or(1); ++i) {
    packs.packs.push_back({{}, static_cast<std::uint64_t>(*packs.origin.seed + i)});
  }
  packs.origin.sampling.areas.assign(packs.packs.size(), 1);
  return packs;
}

using Sampler = std::function<SampledPacks(std::size_t count, bool stratified, Random&)>;

// `samples` and `seed` alone name particular packs, as a measurement's row does.
Packs sampled(const Settings& settings, Index tokens, const Sampler& sample) {
  const auto count = settings.count("samples", 1, limits::kPacks);
  const std::size_t method =
      settings
          .get("sampling",
               [](std::string_view text) { return index_of_name(text, kSamplingMethods); })
          .value_or(count ? 1 : 0);
  Packs packs{.tokens = tokens,
              .origin = {.seed = seed_of(settings), .method = kSamplingMethods.at(method)}};
  Random random(*packs.origin.seed);
  try {
    SampledPacks drawn = sample(count.value_or(kDefaultSamples), method == 0, random);
    packs.packs = std::move(drawn.packs);
    packs.origin.sampling = std::move(drawn.sampling);
  } catch (const InputError& rule) {
    throw settings.error("samples", std::to_string(kDefaultSamples), rule.what());
  }
  if (packs.packs.size() == 1 && !packs.origin.sampling.areas.empty()) {
    packs.notes.emplace_back(
        "The time and its range are those of this one pack, and others differ.");
  }
  return packs;
}

Packs sampled(const Settings& settings, Index tokens, const PackSource& source) {
  return sampled(settings, tokens, [&](std::size_t count, bool stratified, Random& random) {
    return source.sample(count, stratified, random);
  });
}

// What LongCA-bench draws for this mask, length and number of GPUs.
Packs benchmark_packs(const Settings& settings, MaskKind mask, Index tokens, Index block,
                      int gpus) {
  if (mask == MaskKind::block_causal_document) {
    Packs packs =
        sampled(settings, tokens, [&](std::size_t count, bool /*stratified*/, Random& random) {
          return sample_whole_blocks(tokens, block, count, random);
        });
    packs.origin.method.reset();
    return packs;
  }
  const Histogram histogram = shipped_histogram(benchmark_histogram_name(tokens));
  return sampled(
      settings, tokens,
      gpus > 1 ? PackSource::benchmark_mixture(histogram, tokens) : PackSource(histogram, tokens));
}

Packs packed(const Settings& settings, const Lengths& data_set, std::optional<Index> tokens) {
  const Setting& documents = *settings.find("documents");
  const auto is_first = [&](Index length) { return length == data_set.front(); };
  if (!tokens && std::all_of(data_set.begin(), data_set.end(), is_first)) tokens = data_set.front();
  if (!tokens) {
    throw documents.error("holds a data set's lengths, so give tokens: the length to pack them to");
  }
  const Packing packing = settings.choice<Packing>("packing").value_or(Packing::concatenate);
  std::vector<Lengths> all =
      documents.parse([&](auto /*text*/) { return pack_documents(data_set, *tokens, packing); });
  const std::size_t made = all.size();
  Packs packs = sampled(settings, *tokens, [&](std::size_t count, bool stratified, Random& random) {
    return sample_packs(std::move(all), count, stratified, random);
  });
  packs.origin.packing = packing;
  packs.notes.push_back(
      fmt::format("The {} documents make {} pack{} with packing {}{}.", data_set.size(), made,
                  made > 1 ? "s" : "", name_of(packing),
                  settings.has("packing") ? "" : "; best_fit and in_order keep documents whole"));
  return packs;
}

// Packs may differ in length. `tokens` is then the most that one may hold.
Packs written(const Settings& settings, const std::vector<NumberedPack>& lines,
              std::optional<Index> tokens) {
  const auto shorter = [](const NumberedPack& a, const NumberedPack& b) {
    return total_of(a.lengths) < total_of(b.lengths);
  };
  const auto [shortest, longest] = std::minmax_element(lines.begin(), lines.end(), shorter);
  const Index most = total_of(longest->lengths);
  const bool unequal = shorter(*shortest, *longest);
  Packs packs{.tokens = tokens.value_or(std::min(most, limits::kTokens))};
  if (most > packs.tokens || (most < packs.tokens && !unequal)) {
    const Index last = longest->lengths.back() + packs.tokens - most;
    throw settings.error(
        "documents", "",
        fmt::format(
            "{}the lengths add up to {}, and must add up to {}tokens ({}); set tokens to {}{}",
            longest->line > 0 ? fmt::format("on line {} ", longest->line) : "", most,
            unequal ? "at most " : "", packs.tokens, most,
            last > 0 ? fmt::format(", or the last length to {}", last)
                     : ", or give packing if they are a data set's"));
  }
  for (const NumberedPack& line : lines) packs.packs.push_back({line.lengths});
  if (unequal) {
    packs.notes.push_back(
        fmt::format("The packs hold {} to {} tokens, and each is priced at its own length.",
                    describe_tokens(total_of(shortest->lengths)), describe_tokens(most)));
  }
  return packs;
}

Packs from_lengths(const Settings& settings, DocumentFile file, std::optional<Index> tokens) {
  if (settings.has("packing")) {
    for (const NumberedPack& pack : file.packs) {
      file.data_set.insert(file.data_set.end(), pack.lengths.begin(), pack.lengths.end());
    }
  }
  Packs packs = file.data_set.empty() ? written(settings, file.packs, tokens)
                                      : packed(settings, file.data_set, tokens);
  packs.notes.insert(packs.notes.end(), file.notes.begin(), file.notes.end());
  return packs;
}

Packs named(std::string documents, Packs packs) {
  packs.origin.documents = std::move(documents);
  return packs;
}

}  // namespace

Packs resolve_packs(const Settings& settings, MaskKind mask, std::optional<Index> tokens,
                    Index block, int gpus) {
  if (is_block_sparse(mask)) return block_maps(settings, required_tokens(tokens));
  if (!has_documents(mask)) return {.packs = {Pack{}}, .tokens = required_tokens(tokens)};

  const Setting* documents = settings.find("documents");
  if (documents == nullptr || canonical_name(documents->text) == kMixture) {
    return named(std::string(kMixture),
                 benchmark_packs(settings, mask, required_tokens(tokens), block, gpus));
  }
  const auto from_histogram = [&](const Histogram& histogram) {
    return sampled(settings, required_tokens(tokens),
                   PackSource(histogram, required_tokens(tokens)));
  };
  if (find_shipped("histograms", documents->text)) {
    const std::string name = canonical_name(documents->text);
    return named(name, from_histogram(shipped_histogram(name)));
  }
  if (is_list(documents->text)) {
    return named(documents->text,
                 from_lengths(settings, {.packs = {{0, documents->parse(parse_lengths)}}}, tokens));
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
  DocumentFile file = parse_document_file(read_text(place), place);
  return named(place, file.histogram ? from_histogram(*file.histogram)
                                     : from_lengths(settings, std::move(file), tokens));
}

}  // namespace ringcast
