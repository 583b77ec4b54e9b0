#include "launcher/spec/remote_shell.h"

#include <gmock/gmock.h>

#include "launcher/spec/host_names.h"

namespace ramify::spec {
namespace {

using testing::ElementsAre;

RemoteCommand agent_through(std::vector<std::string> shell) {
  return {.shell = std::move(shell), .host = "n1", .executable = "/my bin/ramify", .role = "agent"};
}

TEST(RemoteShell, GivesEachToolTheCommandInTheFormThatItTakes) {
  EXPECT_THAT(agent_through({"/lsf/blaunch"}).arguments(),
              ElementsAre("/lsf/blaunch", "n1", "exec '/my bin/ramify' agent"));
  EXPECT_THAT(agent_through({"qrsh", "-inherit", "-noshell"}).arguments(),
              ElementsAre("qrsh", "-inherit", "-noshell", "n1", "/my bin/ramify", "agent"));
  EXPECT_THAT(agent_through({"pbsdsh"}).arguments(),
              ElementsAre("/my bin/ramify", "pbs-relay", "agent", "n1", "pbsdsh"));
}

TEST(RemoteShell, GivesAManagersToolPlainWordsWhereNoneNeedsQuotes) {
  const RemoteCommand blaunch{
      .shell = {"blaunch"}, .host = "n1", .executable = "/opt/ramify-0.2/ramify", .role = "agent"};
  EXPECT_THAT(blaunch.arguments(), ElementsAre("blaunch", "n1", "/opt/ramify-0.2/ramify", "agent"));
}

TEST(RemoteShell, AdvisesACommandThatCanBePasted) {
  EXPECT_THAT(agent_through({"/my lsf/blaunch"}).advice(""),
              testing::HasSubstr(R"('/my lsf/blaunch' n1 "'/my bin/ramify' --version")"));
}

TEST(RemoteShell, QuotesWhatCshAndFishReadWithinQuotes) {
  EXPECT_EQ(quote_for_login_shell(R"(a b'c!d\e)"), R"('a b'\''c'\!'d'\\'e')");
}

TEST(RemoteShell, RetriesOnlyADroppedConnectionAndNotForEver) {
  const RemoteCommand ssh = agent_through({"ssh"});
  const std::string dropped = "kex_exchange_identification: Connection closed by remote host\n";
  EXPECT_LT(ssh.retry_delay(dropped, 1).value(), ssh.retry_delay(dropped, 6).value());
  EXPECT_FALSE(ssh.retry_delay(dropped, 7));
  EXPECT_THAT(ssh.advice(dropped), testing::HasSubstr("MaxStartups"));
  EXPECT_FALSE(ssh.retry_delay("channel 0: open failed: connect failed\n" + dropped, 1));
  EXPECT_FALSE(ssh.retry_delay("Permission denied (publickey).\n", 1));
}

TEST(HostNames, EitherMayLackTheDomain) {
  EXPECT_TRUE(names_this_machine("vm.cluster.example", "vm"));
  EXPECT_TRUE(names_this_machine("VM", "vm.cluster.example"));
  EXPECT_TRUE(names_this_machine("vm.cluster.example.", "vm.cluster.example"));
  EXPECT_FALSE(names_this_machine("vm.east", "vm.west"));
  EXPECT_FALSE(names_this_machine("vm2.east", "vm"));
  EXPECT_FALSE(names_this_machine("10.0.0.1", "10"));
  EXPECT_FALSE(names_this_machine("10", "10.0.0.1"));
}

using Names = std::vector<std::string>;

std::vector<bool> find_here(const Names& hosts, std::string_view own_name,
                            std::optional<bool> resolvers_answer = std::nullopt) {
  return find_this_machine(hosts, own_name, [&](const std::string&) { return resolvers_answer; });
}

TEST(HostNames, AFullNameIsThisMachinesOnlyWithEvidence) {
  EXPECT_THAT(find_here({"n2", "n1.east"}, "n1"), ElementsAre(false, false));
  EXPECT_THAT(find_here({"n2", "n1.east"}, "n1", true), ElementsAre(false, true));
  EXPECT_THAT(find_here({"n1.east", "n2"}, "n1"), ElementsAre(true, false));
  EXPECT_THAT(find_here({"n2.east", "n1.east"}, "n1"), ElementsAre(false, true));
  EXPECT_THAT(find_here({"n1.east", "n2.east"}, "n1", false), ElementsAre(false, false));
  EXPECT_EQ(tree::net::resolves_to_this_host("127.0.1.1"), true);
  EXPECT_EQ(tree::net::resolves_to_this_host("203.0.113.254"), false);
}

TEST(HostNames, AShortNameStandsForOnlyOneDomain) {
  EXPECT_THAT(find_here({"n2.east", "n1.east", "localhost"}, "n1", true),
              ElementsAre(false, true, true));
  EXPECT_THAT(find_here({"n1.east", "n1.west"}, "n1"), ElementsAre(false, false));
  EXPECT_THAT(find_here({"n1.west", "n1"}, "n1"), ElementsAre(false, true));
  EXPECT_THAT(find_here({"n1.west", "n1", "n1.east"}, "n1.east"), ElementsAre(false, true, true));
  EXPECT_EQ(HostIndex(Names{"a.x", "a.x", "b.x", "b.x"}).find("B"), 2);
}

}  // namespace
}  // namespace ramify::spec
