// How one layer of a model becomes a scenario's job, and what the model's other layers then are.
#pragma once

#include "sim/scenario/packs.hpp"
#include "sim/scenario/scenario.hpp"

namespace ringcast {

// The keys that the predicted layer supplies, under those that the user gave.
Settings with_model_keys(const Settings& given, const Training& training);

// The layer's latent, if `mla_payload` says that it travels in place of K and V.
std::optional<Latent> sent_latent(const Settings& settings,
                                  const std::optional<Training>& training);

// Adds what keys cannot say: chunks, indexing and sinks.
void apply_model_layer(const Settings& given, const Training& training, Job& job, Packs& packs);

// What is assumed in pricing a job that has an indexer.
std::string indexed_attention_note(const Job& job);

// The model's kinds of attention as this problem runs them, the predicted layer's first. A window
// or chunk that holds the whole sequence is full attention, and the user's own window is every
// layer's.
std::vector<AttentionKind> layer_kinds_of(const Scenario& problem);

// From the settings of `problem`, those of another of its kinds.
Settings settings_for_kind(Settings settings, const Scenario& problem, const AttentionKind& kind);

// "the model's 12 window layers".
std::string describe(const AttentionKind& kind);

}  // namespace ringcast
