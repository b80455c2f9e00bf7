// Other people's config.json files, which are not part of the project: see .ci/steps/models.
#include <cstdlib>

#include "tests/catch.hpp"
#include "tests/helpers.hpp"
#include "tests/sim/model/summary.hpp"

namespace ringcast::test {

TEST_CASE("real configs give their makers' layers and parameter counts", "[.real_models]") {
  const char* folder = std::getenv("RINGCAST_MODELS");
  REQUIRE(folder != nullptr);
  const auto load = [&](const std::string& name) {
    return load_model({"model", fmt::format("{}/{}.json", folder, name)});
  };
  const std::vector<std::tuple<std::string, double, std::string>> expected{
      {"MiniMaxAI--MiniMax-M1", 456, "10 full 64:8x128"},
      {"MiniMaxAI--MiniMax-M3", 428, "3 full 64:4x128, 57 indexed 2048 64:4x128"},
      {"Qwen--Qwen3.5-27B", 27, "16 full 24:4x256"},
      {"Qwen--Qwen3.5-35B-A3B", 35, "10 full 16:2x256"},
      {"XiaomiMiMo--MiMo-V2-Flash", 309, "9 full 64:4x192, 39 window 128 64:8x192 sinks"},
      {"deepseek-ai--DeepSeek-V3.2", 671, "61 indexed 2048 128:1x576"},
      {"google--gemma-3-12b-it", 11.8, "8 full 16:8x256, 40 window 1023 16:8x256"},
      {"google--gemma-4-26B-A4B", 25.2, "5 full 16:2x512, 25 window 1023 16:8x256"},
      {"meta-llama--Llama-4-Scout-17B-16E-Instruct", 109,
       "12 full 40:8x128, 36 chunked 8192 40:8x128"},
      {"moonshotai--Kimi-K3", 2800, "24 full 96:96x192"},
      {"nvidia--Gemma-4-31B-IT-NVFP4", 30.7, "10 full 32:4x512, 50 window 1023 32:16x256"},
      {"nvidia--Llama-3_3-Nemotron-Super-49B-v1", 49, "49 full 64:8x128"},
      {"nvidia--NVIDIA-Nemotron-3-Nano-30B-A3B-BF16", 31.6, "6 full 32:2x128"},
      {"nvidia--NVIDIA-Nemotron-3-Super-120B-A12B-FP8", 120, "8 full 32:2x128"},
      {"nvidia--NVIDIA-Nemotron-3-Ultra-550B-A55B-BF16", 550, "12 full 64:2x128"},
      {"nvidia--NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4", 31.6, "6 full 32:2x128"},
      {"nvidia--Nemotron-H-56B-Base-8K", 56, "10 full 64:8x128"},
      {"zai-org--GLM-5", 744, "78 indexed 2048 64:1x576"}};
  for (const auto& [name, billions, layers] : expected) {
    INFO(name);
    const Model model = load(name);
    CHECK(attention_summary(model) == layers);
    CHECK_THAT(model.parameters() / 1e9, near(billions, 0.02));
  }
  CHECK_THROWS_WITH(load("deepseek-ai--DeepSeek-V4-Flash"), says("compressed attention"));
}

}  // namespace ringcast::test
