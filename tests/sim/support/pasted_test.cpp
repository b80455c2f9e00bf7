#include "sim/support/pasted.hpp"

#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {

TEST_CASE("a prompt's line is left empty, and its command is kept") {
  const std::string prompt =
      GENERATE(as<std::string>(), "$ ", "ada@login1:~/runs$ ", "[root@gpu-07 ~]# ",
               "(base) ada@box:/data$ ", "ada@mac runs % ", "bash-5.1# ", "node7:~ # ", "❯ ", "+ ",
               "# ", "!", "", "\x1b]0;title\a\x1b[01;32mada@box\x1b[00m:~$ ");
  const Pasted pasted = strip_pasting("1\n" + prompt + "cat \\\n  a.txt\n2 3\n");
  CHECK(pasted.text == "1\n\n\n2 3\n");
  REQUIRE(pasted.commands.size() == 1);
  CHECK(pasted.commands[0].line == 2);
  CHECK(pasted.commands[0].text == "cat  a.txt");
}

TEST_CASE("a prompt is cut from the end of a file that had no final line feed") {
  CHECK(strip_pasting("ada@box:~$ cat a\n4096ada@box:~$ ls\n").text == "\n4096\n");
}

TEST_CASE("labels and quote marks go, and the lines keep their indent") {
  const std::string mark =
      GENERATE(as<std::string>(), "0: ", " 12: ", "[3] ", "[1,0]<stdout>:", "[rank0]:",
               "[prterun-a-7@1,0]<stdout>:", "[default0]:", "gpu-01.site: ", "[pod/w-0/main]",
               "(Worker pid=7)", "[pod/a/b] 2025-03-01T10:00:00.5Z ", "> ", "> > ", "> node1: 0: ");
  CHECK(strip_pasting(mark + "- a: 1\n" + mark + "  b: 2\n").text == "- a: 1\n  b: 2\n");
}

TEST_CASE("each line's label is kept") {
  const Pasted pasted = strip_pasting("1: a\n0: b\nsrun says\n1: c\n");
  REQUIRE(pasted.labels.size() == 3);
  CHECK(pasted.labels[1].text == "0");
  CHECK(pasted.labels[2].line == 4);
}

TEST_CASE("fences go with the prose around them, and spaces become plain") {
  CHECK(strip_pasting("Ours:\n```text\n1\u00A02\u200B\n```\nThanks\n").text == "\n\n1 2\n\n\n");
  CHECK(strip_pasting("a,b\n```\n").text == "a,b\n\n");
  CHECK(strip_pasting("```\n$ cat x\n```\na,b\n").text == "\n\n\na,b\n");
}

TEST_CASE("data that looks like a mark stays") {
  const std::string text =
      GENERATE(as<std::string>(), "0: 5\n1024: 7\n4096: 1\n", "<1K,5\n>1K,7\n", "[4096]\n[4096]\n",
               "topology: [Ring]\nlatency: [5]\n", "# by ada@site\n# 50% full\n% of all,n\n",
               "who,cost\nada@site,$ 5\n", "a,\"two\n$ lines\"\n", "[4096, 512]\n");
  CHECK(strip_pasting(text).text == text);
}

TEST_CASE("pasted spaces are read in YAML and in values, but kept in a file's name") {
  const Settings file =
      parse_yaml("gpus:\u00A08\n\u200Bnic_bandwidth: 400\u202FGb/s\n", "s.yaml").settings;
  CHECK(file.count("gpus", 1, 9) == 8);
  CHECK(file.get("nic_bandwidth", parse_bandwidth)->value == 50e9);
  const ScratchFolder folder;
  Settings given;
  given.set("documents", folder.write("a\u3000b.txt", "64"));
  CHECK(read_text(given.find("documents")->path()) == "64");
}

}  // namespace ringcast::test
