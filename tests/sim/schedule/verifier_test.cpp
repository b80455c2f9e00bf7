#include "sim/schedule/verifier/verifier.hpp"

#include "tests/edited_schedule.hpp"
#include "tests/offered_cases.hpp"

namespace ringcast::test {
namespace {

const std::string kTinyRing = "gpus=2 heads=4 kv_heads=2 head_dim=16 tokens=16 strategy=ring ";

// The `skipped + 1`th operation of that name.
Json& find_operation(Json& file, int rank, const char* phase, std::string_view name,
                     int skipped = 0) {
  for (Json& operation : file["ranks"][rank][phase]) {
    if (operation["op"] == name && skipped-- == 0) return operation;
  }
  throw std::logic_error("the schedule has no such operation");
}

std::string verdict_after(const Settings& scenario, const std::function<void(Json&)>& edit) {
  Json file = editable_schedule(scenario);
  edit(file);
  return refusal_of(file, Proof::attention).value_or("accepted");
}

std::string verdict_after(const std::string& text, const std::function<void(Json&)>& edit) {
  return verdict_after(keys(text), edit);
}

// Puts operations at the end of a rank's forward phase.
void append_forward(Json& file, int rank, const std::string& operations) {
  for (const Json& operation : Json::parse("[" + operations + "]")) {
    file["ranks"][rank]["forward"].push_back(operation);
  }
}

std::string message_on(int stream, const char* side, int peer, int bytes = 0) {
  return fmt::format(
      R"({{"op": "exchange", "stream": {}, "communicator": [0, 1, 2],
           "{}": [{{"peer": {}, "region": [0, 0, {}]}}]}})",
      stream, side, peer, bytes);
}

}  // namespace

TEST_CASE("The verifier refuses the right number of wrong pairs") {
  // Both ranks attend to their own block twice, and never to the other's.
  CHECK_THAT(verdict_after(kTinyRing + "mask=full",
                           [](Json& file) {
                             for (const int rank : {0, 1}) {
                               for (const char* field : {"k", "v", "keys"}) {
                                 find_operation(file, rank, "forward", "attention", 1)[field] =
                                     find_operation(file, rank, "forward", "attention")[field];
                               }
                             }
                           }),
             says("rank 0, forward operation") && says("token 0, head 0 of out") &&
                 says("has key 0 twice"));
}

TEST_CASE("The verifier names a wrong operand of a kernel") {
  const auto swapped = [](const char* phase, const char* name, const char* a, const char* b) {
    return verdict_after(kTinyRing, [&](Json& file) {
      Json& operation = find_operation(file, 1, phase, name);
      std::swap(operation[a], operation[b]);
    });
  };
  CHECK_THAT(swapped("forward", "attention", "k", "v"),
             says("rank 1, forward operation") && says("holds head 0 of v") && says("must hold k"));
  CHECK_THAT(swapped("backward", "attention_backward", "out", "dout"),
             says("rank 1, backward operation") && says("must hold dout"));
  CHECK_THAT(swapped("backward", "attention_backward", "dk", "dv"), says("the sum of head 0 of d"));
  CHECK_THAT(verdict_after(kTinyRing,
                           [](Json& file) {
                             find_operation(file, 0, "forward", "bind", 1)["view"]["tokens"] =
                                 find_operation(file, 1, "forward", "bind", 1)["view"]["tokens"];
                           }),
             says("in the row of token 0, holds token 4"));
  CHECK_THAT(verdict_after(
                 kTinyRing + "gpus=4 tensor_parallel=2",
                 [](Json& file) { find_operation(file, 0, "forward", "bind")["first_head"] = 2; }),
             says("pairs head 2 of q with head 0 of k, and must pair it with head 1"));
}

TEST_CASE("The verifier counts each part of a gradient once") {
  const auto with_first_sum = [](const std::function<void(Json&, Json&)>& edit) {
    return verdict_after(kTinyRing + "mask=full", [&](Json& file) {
      Json& operations = file["ranks"][0]["backward"];
      edit(operations, *std::ranges::find_if(operations, [](const Json& operation) {
             return operation.contains("add");
           }));
    });
  };
  CHECK_THAT(with_first_sum([](Json& /*all*/, Json& sum) { sum["add"] = false; }),
             says("token 0, head 0 of dq") && says("lacks key 0"));
  CHECK_THAT(with_first_sum([](Json& all, Json& sum) { repeat_operation(all, &sum - &all[0]); }),
             says("of dq") && says("has key 4 twice"));
  CHECK_THAT(verdict_after(kTinyRing,
                           [](Json& file) {
                             Json& all = file["ranks"][1]["backward"];
                             all.push_back(Json(all.back()));
                           }),
             says("of dv") && says("twice"));
}

TEST_CASE("The backward kernel must be given the final lse") {
  CHECK_THAT(verdict_after(kTinyRing + "mask=full",
                           [](Json& file) {
                             // After the output is made, one more part goes into the sum.
                             Json& all = file["ranks"][0]["forward"];
                             Json call = find_operation(file, 0, "forward", "attention");
                             call["lse"] = find_operation(file, 0, "forward", "merge")["lse"];
                             call["out"]["buffer"] = 99;
                             all.push_back({{"op", "allocate"}, {"buffer", 99}, {"bytes", 1024}});
                             all.push_back(call);
                             all.push_back({{"op", "release"}, {"buffer", 99}});
                           }),
             says("rank 0, backward operation") &&
                 says("lse must be over all keys, but token 0, head 0 lacks key 4"));
}

TEST_CASE("The verifier follows a latent through its expansion") {
  const Settings latent = with_latent_payload(keys(kTinyRing + "gpus=4 tensor_parallel=2"));
  CHECK(verdict_after(latent, [](Json& /*file*/) {}) == "accepted");
  CHECK_THAT(verdict_after(latent,
                           [](Json& file) {
                             find_operation(file, 0, "backward", "expand", 1)["first_kv_head"] = 2;
                           }),
             says("holds head 0 of d") && says("must hold head 2 of d"));
  // Rank 1 has heads 2 and 3 of rank 0's tokens.
  CHECK_THAT(verdict_after(latent,
                           [](Json& file) {
                             Json& all = file["ranks"][1]["backward"];
                             all.push_back({{"op", "fill"}, {"view", Json(all.back()["view"])}});
                           }),
             says("of drope") && says("through head 2 of dk"));
}

TEST_CASE("The verifier refuses transfers that any order of streams can block") {
  const auto with = [](const std::string& first, const std::string& second) {
    return verdict_after(kTinyRing, [&](Json& file) {
      append_forward(file, 0, first);
      append_forward(file, 1, second);
    });
  };
  const std::string sends = message_on(5, "sends", 1) + "," + message_on(6, "sends", 1);
  CHECK(with(sends, message_on(5, "receives", 0) + "," + message_on(6, "receives", 0)) ==
        "accepted");
  CHECK_THAT(with(sends, message_on(6, "receives", 0) + "," + message_on(5, "receives", 0)),
             says("can deadlock: it waits to send to rank 1 (stream 5") &&
                 says("waits to receive from rank 0 (stream 6"));
  CHECK_THAT(with(sends, message_on(5, "receives", 0)), says("rank 1 has no transfer left"));
  CHECK_THAT(with(message_on(5, "sends", 1, 2), message_on(5, "receives", 0)),
             says("sends 2 bytes, but rank 1, forward operation"));
  const auto barrier = [](const char* kind) {
    return fmt::format(R"({{"op": "collective", "kind": "{}", "type": "fp32",
        "communicator": [0, 1, 2], "input": [0, 0, 0], "output": [0, 0, 0]}})",
                       kind);
  };
  CHECK(with(barrier("all_reduce"), barrier("all_reduce")) == "accepted");
  CHECK_THAT(with(barrier("all_reduce"), barrier("all_gather")),
             says("calls all_gather of 0 bytes"));
  CHECK_THAT(with(barrier("all_reduce"), ""), says("waits for rank 1 to join all_reduce"));
}

TEST_CASE("The verifier follows a row across messages, and says when it cannot follow one") {
  const auto with_messages = [](const std::function<void(Json&, bool)>& edit) {
    return verdict_after(kTinyRing, [&](Json& file) {
      edit(find_operation(file, 0, "forward", "exchange")["sends"], true);
      edit(find_operation(file, 1, "forward", "exchange")["receives"], false);
    });
  };
  const auto cut_first = [](Json& messages, bool /*sends*/) {
    Json rest = messages[0];
    rest["region"][1] = rest["region"][1].get<int>() + 10;
    rest["region"][2] = rest["region"][2].get<int>() - 10;
    messages[0]["region"][2] = 10;
    messages.push_back(rest);
  };
  CHECK(with_messages(cut_first) == "accepted");
  CHECK_THAT(with_messages([&](Json& messages, bool sends) {
               cut_first(messages, sends);
               if (sends) messages[0]["region"][1] = 2;
             }),
             says("rank 1, forward operation") && says("the verifier cannot follow"));
  CHECK_THAT(with_messages([](Json& messages, bool /*sends*/) { messages[0]["region"][2] = 64; }),
             says("holds memory that nothing has written"));
}

TEST_CASE("The verifier refuses memory that is freed, shared or bound too late") {
  const auto with = [](const std::function<void(Json&, Json&)>& edit) {
    return verdict_after(kTinyRing, [&](Json& file) {
      edit(file["ranks"][0]["forward"], find_operation(file, 0, "forward", "attention"));
    });
  };
  CHECK_THAT(with([](Json& all, Json& call) { all.push_back(Json(call)); }),
             says("already released") || says("too small"));
  CHECK_THAT(with([](Json& /*all*/, Json& call) { call["lse"]["buffer"] = call["out"]["buffer"]; }),
             says("another of its own operands"));
  CHECK_THAT(with([](Json& all, Json& call) {
               all.push_back({{"op", "bind"}, {"role", "q"}, {"view", Json(call["q"])}});
             }),
             says("bound as an input after it is written"));
}

}  // namespace ringcast::test
