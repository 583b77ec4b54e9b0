#include <gtest/gtest.h>
#include <pmix_common.h>
#include <rapidcheck/gtest.h>

#include "pmi/pmix/data_store.h"
#include "pmi/pmix/workarounds/message_stream.h"
#include "pmi/pmix/workarounds/translator.h"
#include "test/support.h"

namespace ramify::pmi::pmix::workarounds {
namespace {

using namespace std::string_literals;
using To = Translator::Message::To;

constexpr Release pmix_3{3, 2, 5};
constexpr Release pmix_4{4, 2, 2};
constexpr Release pmix_5{5, 0, 8};
constexpr Release pmix_6{6, 1, 0};

TEST(PmixRelease, IsReadWhole) {
  EXPECT_EQ(Release::parse("OpenPMIx 5.0.10 (PMIx Standard: 5.1)"), (Release{5, 0, 10}));
  EXPECT_EQ(Release::parse("4.2.2rc1"), pmix_4);
  EXPECT_EQ(Release::parse("OpenPMIx 5"), std::nullopt);
  EXPECT_EQ(Release::parse(""), std::nullopt);
}

TEST(PmixRelease, SixCannotReadEarlierData) {
  EXPECT_TRUE(pmix_4.exchanges_data_with(pmix_5));
  EXPECT_TRUE(pmix_6.exchanges_data_with({6, 0, 0}));
  EXPECT_FALSE(pmix_6.exchanges_data_with(pmix_5));
  EXPECT_FALSE(pmix_4.exchanges_data_with(pmix_6));
}

TEST(PmixDataStore, IsTheFirstSharedOneThatTheUserNamesAndTheServerHas) {
  EXPECT_EQ(DataStore("ds21", pmix_4).components(), "ds21,hash");
  EXPECT_EQ(DataStore("hash, shmem2, ds12, ds21", pmix_4).name(), "ds12");
  EXPECT_EQ(DataStore("ds21,shmem,shmem2", pmix_6).name(), "shmem2");
  EXPECT_EQ(DataStore("ds21", pmix_5).components(), "hash");
  for (const char* setting : {"", "hash", "^ds12", "^hash,ds21", "ds2"}) {
    EXPECT_FALSE(DataStore::may_be_shared(setting)) << setting;
    EXPECT_EQ(DataStore(setting, pmix_4).components(), "hash") << setting;
  }
}

TEST(PmixWire, SpellsIntegersAsLibpmixDoes) {
  EXPECT_EQ(Writer(IntegerFormat::variable).int32(-46).uint32(300).string("a").bytes(),
            "\x5b\xac\x02\x04"s + "a\0"s);
  EXPECT_EQ(Writer(IntegerFormat::variable).size(SIZE_MAX).bytes(), std::string(9, '\xff'));
  EXPECT_EQ(Writer(IntegerFormat::fixed).int32(-2).size(1).bytes(),
            "\xff\xff\xff\xfe\0\x0f\0\0\0\0\0\0\0\x01"s);
}

RC_GTEST_PROP(PmixWire, ReadsWhatItWrote, (bool fixed, std::int32_t small, std::uint64_t large)) {
  const IntegerFormat integers = fixed ? IntegerFormat::fixed : IntegerFormat::variable;
  const std::string bytes = Writer(integers).int32(small).size(large).bytes();
  Reader reader(integers, bytes);
  RC_ASSERT(reader.int32() == small);
  RC_ASSERT(reader.size() == large);
  RC_ASSERT(reader.good() && reader.rest().empty());
}

TEST(PmixWire, HandshakeNamesTheRankAndItsFormat) {
  const std::string prefix = "native\0\0\0\0\x02id\0job\0\0\0\x01\x02"s;
  const auto handshake = Handshake::parse(prefix + "5.0.8\0v41\0\x01hash\0"s);
  ASSERT_TRUE(handshake);
  EXPECT_EQ(handshake->name_space, "job");
  EXPECT_EQ(handshake->rank, Rank{258});
  EXPECT_EQ(handshake->release, pmix_5);
  EXPECT_EQ(handshake->integers, IntegerFormat::variable);
  EXPECT_EQ(Handshake::parse(prefix + "2.2.5\0v21\0\x01hash\0"s)->integers, std::nullopt);
  EXPECT_FALSE(Handshake::parse(prefix));
  EXPECT_FALSE(Handshake::parse("\0\xff\xff\xff\xff"s));
}

std::string framed(std::uint32_t tag, const std::string& body) {
  const auto size = static_cast<std::uint32_t>(body.size());
  return Writer(IntegerFormat::fixed).uint32(0).uint32(tag).uint32(size).uint32(0).bytes() + body;
}

// Messages with odd tags are taken out, and put back twice as long.
RC_GTEST_PROP(PmixStream, KeepsTheOrderHoweverItIsCut, (const std::vector<std::string>& bodies)) {
  std::string input = "preamble";
  std::string expected = input;
  for (std::uint32_t tag = 0; tag < bodies.size(); ++tag) {
    input += framed(tag, bodies[tag]);
    expected += framed(tag, tag % 2 ? bodies[tag] + bodies[tag] : bodies[tag]);
  }
  MessageStream stream(8, {[](MessageTag tag, std::string_view) { return number(tag) % 2 == 1; },
                           [&](MessageTag tag, std::string_view body) {
                             stream.insert(tag, std::string(body).append(body));
                           }});
  const auto piece = *rc::gen::inRange<std::size_t>(1, 40);
  for (std::size_t at = 0; at < input.size(); at += piece) stream.feed(input.substr(at, piece));
  RC_ASSERT(std::string(stream.output()) == expected);
}

TEST(PmixStream, InsertsNothingIntoAMessageThatIsPassing) {
  MessageStream stream(0, {[](auto...) { return false; }, nullptr});
  const std::string passing = framed(1, "a long message");
  stream.feed(passing.substr(0, 25));
  stream.insert(MessageTag{2}, "mine");
  EXPECT_EQ(stream.output(), passing.substr(0, 25));
  stream.feed(passing.substr(25));
  EXPECT_EQ(stream.output(), passing + framed(2, "mine"));
}

class PmixTranslatorTest : public testing::Test {
 protected:
  static constexpr Translator::Tag tag{7};

  static Writer blank() { return Writer(IntegerFormat::variable); }
  static Writer request(Command command) {
    return blank().one().byte(static_cast<std::uint8_t>(command));
  }
  static std::string success() { return blank().one().int32(PMIX_SUCCESS).bytes(); }
  static std::string everyone() {
    return blank().one().size(1).one().process("job", PMIX_RANK_WILDCARD).bytes();
  }
  static std::string no_directives() { return blank().one().size(0).bytes(); }
  static std::string fence() { return request(Command::fence).raw(everyone()).bytes(); }
  static std::string about_group(Command command, const std::string& members) {
    return request(command).one().string("g").raw(members).raw(no_directives()).bytes();
  }
  static std::string construction_reply(Release release) {
    const std::string id = blank().one().size(99).bytes();
    if (release == pmix_4) return success() + id;
    if (release == pmix_5) return success() + everyone() + id;
    return success() + everyone() + blank().one().byte(1).bytes() + id + no_directives();
  }

  Translator connect(std::uint32_t rank, Release client = pmix_5, Release server = pmix_5) {
    const auto integers = client == pmix_3 ? IntegerFormat::fixed : IntegerFormat::variable;
    return {{"job", Rank{rank}, client, integers}, {server, tracker, nodes, find_stored}};
  }
  static std::optional<Bytes> find_stored(Rank rank, std::string_view key) {
    return rank == Rank{3} && key != "absent" ? std::optional(Bytes("packed")) : std::nullopt;
  }

  std::string waiting() const {
    const auto all = tracker.waiting();
    return all.empty() ? "" : all.front().ranks.to_string();
  }

  const World world{
      .layout = cyclic_layout({2, 2}), .name_space = "job", .host_names = {"n1", "n2"}};
  NodeResolver nodes{world};
  CollectiveTracker tracker;
};

TEST_F(PmixTranslatorTest, MpichIsNotKeptWaitingForHydrasAttributes) {
  const auto get = [](std::uint32_t rank, const char* key) {
    Writer message = request(Command::get);
    message.one().string("job").one().uint32(rank).raw(no_directives());
    return message.one().string(key).bytes();
  };
  Translator client = connect(1);
  const auto reply = client.on_request(tag, get(PMIX_RANK_UNDEF, "PMI_hwloc_xmlfile"));
  EXPECT_EQ(reply.to, To::client);
  EXPECT_EQ(reply.body, blank().one().int32(PMIX_ERR_NOT_FOUND).bytes());
  EXPECT_EQ(client.on_request(tag, get(0, "PMI_hwloc_xmlfile")).to, To::server);
  EXPECT_EQ(client.on_request(tag, get(PMIX_RANK_UNDEF, "PMI_mine")).to, To::server);
}

TEST_F(PmixTranslatorTest, APlainGetOfStoredDataNeverReachesLibpmix) {
  Translator client = connect(0);
  const auto get = [&](const char* name_space, const std::string& directives, const char* key) {
    Writer message = request(Command::get);
    message.one().string(name_space).one().uint32(3).raw(directives);
    return client.on_request(tag, message.one().string(key).bytes());
  };
  const auto reply = get("job", no_directives(), "address");
  const std::string object = blank().one().process("job", 3).raw("packed").bytes();
  EXPECT_EQ(reply.to, To::client);
  EXPECT_EQ(reply.body, success() + blank().one().size(object.size()).raw(object).bytes());

  const std::string refresh =
      blank().one().size(1).one().info(PMIX_GET_REFRESH_CACHE, PMIX_BOOL).byte(1).bytes();
  EXPECT_EQ(get("job", refresh, "address").to, To::server);
  EXPECT_EQ(get("job", no_directives(), "absent").to, To::server);
  EXPECT_EQ(get("job", no_directives(), PMIX_HOSTNAME).to, To::server);
  EXPECT_EQ(get("spawned", no_directives(), "address").to, To::server);
}

TEST_F(PmixTranslatorTest, EveryClientMakesAndEndsGroupsWithEveryServer) {
  const auto destruction = [](Release release) {
    return about_group(Command::group_destruct, release == pmix_4 ? "" : everyone());
  };
  const std::string construction = about_group(Command::group_construct, everyone());
  for (const Release client : {pmix_4, pmix_5, pmix_6}) {
    for (const Release server : {pmix_4, pmix_5, pmix_6}) {
      SCOPED_TRACE(client.to_string() + " calls " + server.to_string());
      Translator translator = connect(0, client, server);
      EXPECT_EQ(translator.on_request(tag, construction).body, construction);
      EXPECT_EQ(translator.on_reply(tag, construction_reply(server)).body,
                construction_reply(client));
      EXPECT_EQ(translator.on_request(tag, destruction(client)).body, destruction(server));
      EXPECT_EQ(translator.on_reply(tag, success()).body, success());
    }
  }
}

TEST_F(PmixTranslatorTest, RanksWaitUntilTheirFenceSucceeds) {
  Translator first = connect(0);
  Translator second = connect(2);
  first.on_request(tag, fence() + no_directives());
  EXPECT_EQ(waiting(), "0");
  second.on_request(tag, fence() + no_directives());
  EXPECT_EQ(waiting(), "0,2");
  first.on_reply(tag, success());
  EXPECT_EQ(waiting(), "");
  first.on_request(tag, fence() + no_directives());
  second.on_reply(tag, success());
  EXPECT_EQ(waiting(), "0");
}

TEST_F(PmixTranslatorTest, ARankThatIsRefusedOrGoneWaitsNoLonger) {
  Translator refused = connect(0);
  refused.on_request(tag, fence() + no_directives());
  connect(2).on_request(tag, fence() + no_directives());
  EXPECT_EQ(waiting(), "0");
  refused.on_reply(tag, blank().one().int32(PMIX_ERR_BAD_PARAM).bytes());
  EXPECT_EQ(waiting(), "");
}

TEST_F(PmixTranslatorTest, OnlyAFenceWithNoTimeoutIsTracked) {
  const auto lasting = [](int seconds) {
    return fence() +
           blank().one().size(1).one().info(PMIX_TIMEOUT, PMIX_INT).int32(seconds).bytes();
  };
  Translator first = connect(0);
  Translator second = connect(2);
  first.on_request(tag, lasting(5));
  second.on_request(tag, lasting(0));
  EXPECT_EQ(waiting(), "2");
}

TEST_F(PmixTranslatorTest, ResolvesPeersOfItsOwnJobOnly) {
  Translator translator = connect(0);
  const auto ask = [&](const char* host, const char* job) {
    return translator.on_request(
        tag, request(Command::resolve_peers).one().string(host).one().string(job).bytes());
  };
  EXPECT_EQ(ask("n2", "job").to, To::client);
  EXPECT_EQ(ask("n2", "job").body,
            success() + blank().one().size(2).array(2).process("job", 1).process("job", 3).bytes());
  EXPECT_EQ(ask("n3", "job").to, To::server);
  EXPECT_EQ(ask("n2", "another").to, To::server);
}

TEST_F(PmixTranslatorTest, AsksOnceMoreForAReplyThatAnOldClientCannotRead) {
  const Writer fixed(IntegerFormat::fixed);
  const std::string get = Writer(fixed).one().byte(4).one().string("job").one().uint32(1).bytes();
  const std::string status = Writer(fixed).one().int32(PMIX_SUCCESS).bytes();
  const std::string readable = status + Writer(fixed).one().size(4).raw("data").bytes();
  const std::string unreadable = status + blank().one().size(4).raw("data").bytes();
  Translator translator = connect(0, pmix_3);

  translator.on_request(tag, get);
  EXPECT_EQ(translator.on_reply(tag, unreadable).to, To::server);
  EXPECT_EQ(translator.on_reply(tag, readable).body, readable);

  translator.on_request(tag, get);
  translator.on_reply(tag, unreadable);
  EXPECT_EQ(translator.on_reply(tag, unreadable).body,
            Writer(fixed).one().int32(PMIX_ERR_NOT_FOUND).bytes());
}

TEST_F(PmixTranslatorTest, PassesOnWhatIsCutShort) {
  const std::string whole = about_group(Command::group_construct, everyone());
  for (std::size_t size = 0; size < whole.size(); ++size) {
    const std::string part = whole.substr(0, size);
    EXPECT_EQ(connect(0, pmix_4, pmix_6).on_request(tag, part).body, part);
  }
}

}  // namespace
}  // namespace ramify::pmi::pmix::workarounds
