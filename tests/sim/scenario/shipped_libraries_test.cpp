// The shipped libraries against what their sources accept, compute and need at launch.
#include "sim/planning/launch.hpp"
#include "sim/result/prediction.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {
namespace {

Scenario under(const std::string& text) {
  return scenario_of("heads=32 kv_heads=8 gpus=8 tokens=64K implementation=" + text);
}

std::string printed_for(const std::string& text) {
  const Launch launch = launch_settings(under(text));
  std::string printed;
  for (const auto& lines : {launch.environment, launch.settings, launch.notes}) {
    for (const std::string& line : lines) printed += line + " ";
  }
  return printed;
}

}  // namespace

TEST_CASE("TransformerEngine takes each feature from the release that added it") {
  const std::string packed = "documents=16K,48K ";
  const std::string unequal = "head_dim=192 v_head_dim=128 ";
  const auto [text, before, since] = GENERATE_COPY(table<std::string, std::string, std::string>({
      {packed + "strategy=hybrid", "2.8", "2.9"},
      {packed + "strategy=ulysses", "2.9", "2.10"},
      {packed + "strategy=usp ulysses=8", "2.9", "2.10"},
      {packed + "model=gpt-oss-120b", "2.11", "2.12"},
      {unequal + "strategy=ulysses", "2.14", "2.15"},
      {unequal + "strategy=allgather", "2.14", "2.15"},
      {packed + "strategy=allgather", "2.17", "2.18"},
      {packed + "strategy=usp ulysses=2", "2.18", "2.19"},
      {packed + "strategy=allgather layout=contiguous", "2.18", "2.19"},
      {"strategy=ring kernel=fa4 cluster=dgx-b200", "2.18", "2.19"},
  }));
  CAPTURE(text);
  const std::string job = "megatron " + text;
  CHECK_THROWS_WITH(under(job + " implementation_version=" + before), says(since + " accepts it"));
  CHECK(launch_settings(under(job + " implementation_version=" + since)).least_version == since);
  CHECK(launch_settings(under(job)).least_version == since);
}

TEST_CASE("what no version of a library runs correctly is refused") {
  const auto [text, rule] = GENERATE(table<std::string, std::string>({
      {"megatron ulysses=2 kernel=fa4 cluster=dgx-b200", "a2a+p2p"},
      {"megatron strategy=allgather documents=16K,48K kernel=fa2", "all_gather"},
      {"megatron strategy=allgather layout=contiguous", "only zigzag"},
      {"megatron strategy=hybrid documents=16K,48K rank_tokens=4K", "the nearest is 8192"},
      {"megatron strategy=hybrid documents=16K,48K gpus=6", "power of two"},
      {"megatron head_dim=100", "multiples of 8"},
      {"yunchang strategy=ring kernel=fa3", "causal flag"},
      {"yunchang strategy=ulysses kernel=fa3 window=4096", "the window"},
      {"yunchang strategy=ulysses kernel=fa3 implementation_version=b93c30e", "0.6.4 accepts it"},
      {"yunchang tensor_parallel=2", "consecutive ranks"},
      {"internevo tensor_parallel=2", "already the sequence group"},
      {"ring-flash-attn model=deepseek-v2-lite kv_heads=32", "V the same"},
      {"magi strategy=magi head_dim=192 v_head_dim=128", "up to 128"},
  }));
  CHECK_THROWS_WITH(under(text), says(rule));
  CHECK_NOTHROW(under("yunchang strategy=ring kernel=fa3 mask=full"));
}

TEST_CASE("launch settings are those of the split that was simulated") {
  const auto [text, setting] = GENERATE(table<std::string, std::string>({
      {"megatron strategy=ring", "needs TransformerEngine 2.8 or later"},
      // 100,004 rounded up to context x lcm(2, tensor), which is 16.
      {"megatron gpus=16 tokens=100004 tensor_parallel=8", "--seq-length 100016"},
      {"megatron kernel=fa3", "--attention-backend flash --flash-attention-version 3"},
      {"megatron strategy=allgather layout=contiguous documents=16K,48K",
       "--cp-comm-type all_gather --attention-cp-layout contiguous"},
      {"megatron strategy=hybrid documents=16K,48K gpus=4",
       "--dynamic-context-parallel --max-seqlen-per-dp-cp-rank 16384"},
      {"yunchang ulysses=2 layout=striped placement=context_first",
       R"(EXTRACT_FUNC_DICT["strip"](x, rank % 4 * 2 + rank // 4 % 2, 8, rd=4, ud=2))"},
      {"yunchang", "needs yunchang 0.6.4"},
      {"internevo gpus=32 ulysses=1 inner_ring=4", "interleaved=True"},
      {"internevo gpus=32 ulysses=1 inner_ring=8", "interleaved=False"},
      {"internevo strategy=ring", "use_packed_dataset = False"},
      {"magi strategy=magi gpus=32 tokens=128K", "DispatchConfig(chunk_size=512)"},
      {"magi strategy=magi cluster=dgx-b200", "MAGI_ATTENTION_KERNEL_BACKEND=fa4"},
      {"magi-native gpus=16", "num_rdma_bytes=int(5e9)"},
      {"magi-native", "num_rdma_bytes=0"},
  }));
  CHECK_THAT(printed_for(text), says(setting));
}

TEST_CASE("from 2.20, TransformerEngine's ring needs no more memory as it grows") {
  const auto peak = [](const char* version, int gpus) {
    return predict(under(fmt::format("megatron strategy=ring mask=full gpus={} tokens={}K "
                                     "implementation_version={}",
                                     gpus, 4 * gpus, version)))
        .forward.peak_memory;
  };
  CHECK(peak("2.20", 16) == peak("2.20", 8));
  // Each further rank leaves a block of K and V (16 MiB), an output (32 MiB) and its LSE.
  CHECK(peak("2.19", 16) - peak("2.19", 8) == mebibytes(8 * (16 + 32) + 4));
}

TEST_CASE("TransformerEngine runs a ring of one as a2a, and groups the sends of a ring of two") {
  CHECK(predict(under("megatron strategy=usp ulysses=8")).total.peak_memory ==
        predict(under("megatron strategy=ulysses")).total.peak_memory);
  CHECK_FALSE(under("megatron ulysses=4").job.habits().paired);
  CHECK(under("megatron ulysses=4 cluster=dgx-b200").job.habits().paired);
  CHECK(under("megatron ulysses=2").job.habits().paired);
}

TEST_CASE("Megatron pads latent attention's values only with documents") {
  const std::string job = "model=deepseek-v3 gpus=8 tokens=64K implementation=megatron";
  CHECK(scenario_of(job).job.shape.v_head_dim == 128);
  CHECK(scenario_of(job + " documents=16K,48K").job.shape.v_head_dim == 192);
}

TEST_CASE("a format 1 schedule keeps its library's old habits, whatever is refused today") {
  const std::string job = "heads=8 gpus=4 tokens=8K strategy=ring implementation=";
  const Scenario wrong = resolve_format1(keys(job + "yunchang kernel=fa3 head_dim=100"), false);
  CHECK(wrong.job.kernel == Kernel::fa3);
  CHECK(wrong.job.habits().merge_launches == 3);
  CHECK(resolve_format1(keys(job + "transformer-engine"), false).job.habits().merge_launches == 2);
}

}  // namespace ringcast::test
