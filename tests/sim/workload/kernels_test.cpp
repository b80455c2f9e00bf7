#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {

TEST_CASE("a kernel is refused what its source refuses") {
  const auto [text, rule] = GENERATE(table<std::string, std::string>({
      {"kernel=cudnn head_dim=100", "multiples of 8"},
      {"kernel=fa2 head_dim=100", "multiples of 8"},
      {"kernel=fa2 head_dim=192 v_head_dim=128", "V the same"},
      {"kernel=fa2 head_dim=512", "takes head sizes up to 256"},
      {"kernel=fa3 head_dim=128 v_head_dim=64", "136 to 192 (V 104 to 128)"},
      {"kernel=ffa head_dim=192", "up to 128"},
      {"kernel=cudnn head_dim=256 cluster=dgx-a100", "in its backward pass"},
      {"kernel=cudnn head_dim=192 cluster=dgx-b200", "in its backward pass"},
      {"kernel=cudnn documents=4K,4K cluster=dgx-a100 implementation=megatron",
       "needs a Hopper or Blackwell GPU for packed documents"},
      {"kernel=vsa mask=uniform_block block=128", "uniform_block mask with block 64"},
      {"kernel=vsa mask=uniform_block block=64 kv_heads=2", "kv_heads equal to heads"},
  }));
  CHECK_THROWS_WITH(scenario_of("gpus=1 heads=8 tokens=8K " + text), says(rule));
}

TEST_CASE("the default kernel is the first that can run the problem") {
  const auto [text, kernel] = GENERATE(table<std::string, std::string>({
      {"head_dim=256", "cudnn"},
      {"head_dim=256 cluster=dgx-b200", "cudnn"},
      {"head_dim=192 v_head_dim=128 cluster=dgx-b200", "cudnn"},
      {"head_dim=256 cluster=dgx-a100 implementation=megatron", "fa2"},
      {"documents=4K,4K cluster=dgx-a100 implementation=megatron", "fa2"},
      {"head_dim=512", "flex"},
      {"head_dim=1024", "sdpa"},
  }));
  CHECK(name_of(scenario_of("gpus=4 heads=8 tokens=8K " + text).job.kernel) == kernel);
}

}  // namespace ringcast::test
