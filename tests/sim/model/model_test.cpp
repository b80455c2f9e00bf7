#include "sim/model/model.hpp"

#include "sim/support/shipped.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {
namespace {

Model model_from(const std::string& config) {
  const ScratchFolder folder;
  static_cast<void>(folder.write("config.json", config));
  return load_model({"model", folder.path("")});
}

Model small_model_with(const std::string& fields) {
  return model_from(R"({"num_attention_heads": 8, "hidden_size": 512, "num_hidden_layers": 12, )" +
                    fields + "}");
}

}  // namespace

TEST_CASE("presets have the parameter counts that their makers publish") {
  const std::map<std::string_view, double> billions{
      {"llama3-8b", 8.03},    {"llama3-70b", 70.6},     {"llama3-405b", 405.9},
      {"qwen2.5-7b", 7.61},   {"qwen2.5-14b", 14.7},    {"qwen2.5-32b", 32.5},
      {"qwen2.5-72b", 72.7},  {"deepseek-v3", 671},     {"deepseek-v2-lite", 15.7},
      {"gpt-oss-20b", 20.91}, {"gpt-oss-120b", 116.83}, {"wan2.1-14b", 14}};
  for (const std::string_view name : shipped_names("presets")) {
    INFO(name);
    CHECK_THAT(load_model({"model", std::string(name)}).parameters / 1e9,
               near(billions.at(name), 0.01));
  }
  const auto active = [](const char* name) {
    const Model model = load_model({"model", name});
    return (model.layer_parameters_used + model.head_parameters) / 1e9;
  };
  CHECK_THAT(active("gpt-oss-120b"), near(5.13, 0.01));
  CHECK_THAT(active("DeepSeek-V3"), near(37, 0.02));
}

TEST_CASE("a config is read as it is downloaded") {
  const Model nested = model_from(R"({"model_type": "x_vl", "torch_dtype": "float16",
      "vision_config": {"num_attention_heads": 3, "hidden_size": 48, "patch_size": 14},
      "text_config": {"num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": null,
                      "hidden_size": 1024, "num_hidden_layers": 2, "sliding_window": null}})");
  CHECK(nested.shape.heads == 16);
  CHECK(nested.shape.kv_heads == 4);
  CHECK(nested.shape.head_dim == 64);
  CHECK(nested.shape.type == DataType::fp16);
  CHECK(nested.causal);

  const Model gpt2 =
      model_from(R"({"n_head": 12, "n_embd": 768, "n_layer": 12, "vocab_size": 50257})");
  CHECK(gpt2.parameters == 12 * 12 * 768 * 768 + 50257 * 768);
  CHECK_FALSE(small_model_with(R"("model_type": "bert")").causal);
  CHECK(small_model_with(R"("multi_query": true)").shape.kv_heads == 1);
}

TEST_CASE("window layers follow each family's way of saying so") {
  CHECK(small_model_with(R"("sliding_window": 4096)").window_layers == 12);
  CHECK(small_model_with(R"("sliding_window": 4096)").window == 4095);
  CHECK(small_model_with(R"("sliding_window": 64, "use_sliding_window": false)").window_layers ==
        0);
  CHECK(small_model_with(R"("sliding_window": 64, "max_window_layers": 9)").window_layers == 3);
  CHECK(small_model_with(R"("sliding_window": 64, "model_type": "gemma2")").window_layers == 6);
  CHECK(small_model_with(R"("sliding_window": 64, "sliding_window_pattern": 6)").window_layers ==
        10);
  const Model listed = model_from(R"({"n_head": 2, "n_embd": 8, "n_layer": 4, "sliding_window": 9,
      "layer_types": ["linear_attention", "sliding_attention", "full_attention", "full_attention"]})");
  CHECK(listed.full_layers() == 2);
  CHECK(listed.window_layers == 1);
}

TEST_CASE("a config that cannot be trusted names its fault") {
  CHECK_THROWS_WITH(load_model({"model", "lama3-8b"}), says("the nearest is llama3-8b"));
  CHECK_THROWS_WITH(model_from("[1]"), says("JSON object"));
  CHECK_THROWS_WITH(model_from(R"({"hidden_size": 8})"), says("num_attention_heads is missing"));
  CHECK_THROWS_WITH(small_model_with(R"("head_dim": -4)"), says("head_dim = -4"));
  CHECK_THROWS_WITH(small_model_with(R"("head_dim": [4])"), says("head_dim"));
  CHECK_THROWS_WITH(small_model_with(R"("layer_types": ["full_attention"])"), says("12 layers"));
  CHECK_THROWS_WITH(small_model_with(R"("is_encoder_decoder": true)"), says("one stack"));
  CHECK_THROWS_WITH(small_model_with(R"("num_experts": 8)"), says("num_experts_per_tok"));
}

TEST_CASE("a model supplies the keys that the user leaves out") {
  const Job job = scenario_of("model=deepseek-v3 tokens=8K").job;
  CHECK(job.shape.head_dim == 192);
  CHECK(job.shape.v_head_dim == 128);
  CHECK(scenario_of("model=llama3-8b tokens=8K kv_heads=32").job.shape.kv_heads == 32);
  CHECK(scenario_of("model=wan2.1-14b tokens=8K").job.mask.kind == MaskKind::full);
  CHECK(scenario_of("model=llama3-8b documents=4K,4K").job.mask.kind == MaskKind::causal_document);
  CHECK(scenario_of("model=llama3-8b tokens=8K").notes.empty());
  CHECK_THROWS_WITH(scenario_of("model=llama3-8b tokens=8K layers=3"), says("32"));
  CHECK_THROWS_WITH(scenario_of("heads=8 tokens=8K tokens_per_gpu=1K"), says("second time"));
}

}  // namespace ringcast::test
