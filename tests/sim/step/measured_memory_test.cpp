// Peaks of memory against those of transformers 5.17, run from the printed settings on an H100.
#include "sim/planning/step.hpp"
#include "sim/support/csv.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {
namespace {

double peak_bytes(const Settings& settings) {
  const SimulatedStep step = simulate_step(step_job(resolve(settings)), {});
  return static_cast<double>(step.fullest().memory.total.value);
}

}  // namespace

TEST_CASE("the peaks of jobs near the limit of memory are those that were measured") {
  const std::filesystem::path path = source_path("tests/launch/transformers_jobs_h100.csv");
  int measured = 0;
  for (const Settings& row : parse_csv(read_text(path), path, name_list("cluster"))) {
    const Setting* peak = row.find("peak_memory_bytes");
    if (peak == nullptr) continue;
    Settings job = row;
    for (const auto& [key, cell] : row.all()) {
      if (key == "pass" || key == "time_ms" || key == peak->key || key.starts_with("info_"))
        job.erase(key);
    }
    INFO(row.find("model")->text << " at " << row.find("tokens")->text);
    CHECK_THAT(peak_bytes(job), near(std::stod(peak->text), 0.007));
    ++measured;
  }
  CHECK(measured > 30);
}

TEST_CASE("a peak inside a layer's backward pass is that of a profiler's trace") {
  const std::string llama = R"({"model_type":"llama","hidden_size":2048,"num_attention_heads":16,)"
                            R"("num_key_value_heads":4,"intermediate_size":7168})";
  const std::string qwen =
      R"({"model_type":"qwen3","hidden_size":1024,"num_attention_heads":16,"vocab_size":40000,)"
      R"("num_key_value_heads":8,"intermediate_size":3072,"tie_word_embeddings":true})";
  const std::string qwen_experts =
      R"({"model_type":"qwen3_moe","head_dim":128,"num_experts":32,"vocab_size":32000})";
  const std::string deepseek =
      R"({"model_type":"deepseek_v2","hidden_size":2048,"num_attention_heads":16,"q_lora_rank":null,)"
      R"("intermediate_size":10944,"first_k_dense_replace":1,"n_routed_experts":16,)"
      R"("num_experts_per_tok":6,"moe_intermediate_size":1408,"vocab_size":32000})";
  for (const auto& [job, mebibytes] : {std::pair{llama + " compile=true", 7338},
                                       {llama + " offload=checkpoints", 8746},
                                       {llama + " sharding=gradients global_batch=16", 9838},
                                       {qwen + " compile=true", 3405},
                                       {qwen + " compile=true recompute=none loss_chunks=2", 6974},
                                       {qwen + " tokens=128 batch=1 loss_chunks=1", 1625},
                                       {qwen_experts + " recompute=dense", 19455},
                                       {qwen_experts + " compile=true", 16829},
                                       {deepseek, 19358}}) {
    INFO(job);
    CHECK_THAT(peak_bytes(keys("gpus=1 framework=transformers kernel=cudnn layers=3 tokens=4K "
                               "batch=8 loss_chunks=32 model=" +
                               job)),
               near(mebibytes * 0x1p20, 0.008));
  }
}

TEST_CASE("a layer saves for each token what transformers' layer does") {
  // Counted by tests/launch/transformers_saved.py.
  for (const auto& [model, bytes] : {std::pair{"llama3-8b", 200840},
                                     {"gemma3-12b", 335040},
                                     {"gpt-oss-20b", 283836},
                                     {"qwen3-30b-a3b", 194608}}) {
    const auto saved = [model = model](int layers) {
      const StepJob job = step_job(scenario_of(fmt::format(
          "gpus=1 framework=transformers recompute=none tokens=4K batch=64 model={} layers={}",
          model, layers)));
      return static_cast<double>(
          simulate_step(job, {}).fullest().memory.of(MemoryKind::activations).value);
    };
    INFO(model);
    CHECK_THAT((saved(12) - saved(6)) / (6 * 64 * 4096), near(bytes, 0.005));
  }
}

}  // namespace ringcast::test
