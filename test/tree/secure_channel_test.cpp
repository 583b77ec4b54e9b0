#include "tree/net/secure_channel.h"

#include "base/text.h"
#include "base/version.h"
#include "test/support.h"
#include "tree/net/bootstrap.h"

namespace ramify::tree::net {
namespace {

using Side = Credentials::Side;

std::string take_outgoing(SecureChannel& channel) {
  std::string bytes(channel.outgoing());
  channel.mark_sent(bytes.size());
  return bytes;
}

// Returns the child's error. `transcript` gets what the parent sent.
std::string shake_hands(SecureChannel& parent, SecureChannel& child,
                        std::string* transcript = nullptr) {
  for (int flight = 0; flight < 2; ++flight) {
    const std::string down = take_outgoing(parent);
    if (transcript) *transcript += down;
    parent.feed(take_outgoing(child));
    child.feed(down);
    const bool parent_accepts = parent.next_frame().has_value();
    if (const auto frame = child.next_frame(); !frame || !parent_accepts) return error_of(frame);
  }
  return "";
}

class SecureChannelTest : public testing::Test {
 protected:
  Secret secret = random_secret();
  SecureChannel parent{{secret, HostId{3}, Side::parent}, random_secret()};
  SecureChannel child{{secret, HostId{3}, Side::child}, random_secret()};
};

TEST_F(SecureChannelTest, FramesArriveWholeHoweverTheBytesAreCut) {
  ASSERT_EQ(shake_hands(parent, child), "");
  parent.encrypt({7, Bytes("a secret argument")});
  const std::string bytes = take_outgoing(parent);
  EXPECT_THAT(bytes, testing::Not(HasSubstr("secret")));

  std::optional<Frame> frame;
  for (const char byte : bytes) {
    EXPECT_FALSE(frame);
    child.feed({&byte, 1});
    frame = child.next_frame().value();
  }
  ASSERT_TRUE(frame);
  EXPECT_EQ(frame->type, 7);
  EXPECT_EQ(frame->payload.view(), "a secret argument");
}

TEST_F(SecureChannelTest, NoFrameExceeds256KiB) {
  ASSERT_EQ(shake_hands(parent, child), "");
  parent.encrypt({0, Bytes(noise(max_payload_size))});
  EXPECT_LE(parent.outgoing().size(), 256U * 1024);
}

TEST_F(SecureChannelTest, RefusesAnotherSecretAnotherHostAndAReflection) {
  for (const Credentials& impostor : {Credentials{random_secret(), HostId{3}, Side::parent},
                                      Credentials{secret, HostId{4}, Side::parent},
                                      Credentials{secret, HostId{3}, Side::child}}) {
    SecureChannel false_parent(impostor, random_secret());
    SecureChannel true_child({secret, HostId{3}, Side::child}, random_secret());
    EXPECT_THAT(shake_hands(false_parent, true_child),
                HasSubstr("does not know the step's secret"));
    EXPECT_FALSE(true_child.is_authenticated());
  }
}

TEST_F(SecureChannelTest, RefusesAReplay) {
  std::string transcript;
  ASSERT_EQ(shake_hands(parent, child, &transcript), "");
  SecureChannel later({secret, HostId{3}, Side::child}, random_secret());
  later.feed(transcript);
  EXPECT_THAT(error_of(later.next_frame()), HasSubstr("does not know the step's secret"));
}

TEST_F(SecureChannelTest, ItsOnlyRandomnessIsTheNonceThatItIsGiven) {
  const auto transcript_with = [&](std::string_view child_nonce) {
    SecureChannel sender({secret, HostId{3}, Side::parent}, to_secret("parent"));
    SecureChannel receiver({secret, HostId{3}, Side::child}, to_secret(child_nonce));
    std::string transcript;
    EXPECT_EQ(shake_hands(sender, receiver, &transcript), "");
    return transcript;
  };
  EXPECT_EQ(transcript_with("one"), transcript_with("one"));
  EXPECT_NE(transcript_with("one"), transcript_with("another"));
}

TEST_F(SecureChannelTest, RefusesAChangedFrameType) {
  ASSERT_EQ(shake_hands(parent, child), "");
  parent.encrypt({0, Bytes("data")});
  std::string bytes = take_outgoing(parent);
  bytes[0] = 1;
  child.feed(bytes);
  EXPECT_THAT(error_of(child.next_frame()), HasSubstr("damaged"));
}

TEST_F(SecureChannelTest, RefusesAFrameThatComesTwiceOrOutOfTurn) {
  ASSERT_EQ(shake_hands(parent, child), "");
  parent.encrypt({0, Bytes("data")});
  const std::string first = take_outgoing(parent);
  parent.encrypt({0, Bytes("data")});
  EXPECT_NE(take_outgoing(parent), first);
  child.feed(first + first);
  EXPECT_TRUE(child.next_frame().value());
  EXPECT_THAT(error_of(child.next_frame()), HasSubstr("damaged"));
}

TEST(EncryptedMessage, DecryptsOnlyWholeAndWithItsSecret) {
  const Secret secret = random_secret();
  for (const std::size_t size : {0, 1, 16, 17, 5000}) {
    const std::string text = noise(size);
    const std::string message = encrypt_message(secret, text);
    EXPECT_EQ(decrypt_message(secret, message), text);
    EXPECT_NE(encrypt_message(secret, text), message);
    EXPECT_FALSE(decrypt_message(random_secret(), message));
    EXPECT_FALSE(decrypt_message(secret, message.substr(0, message.size() - 1)));
  }
}

// RFC 4231, case 2. HMAC pads a short key with zeros, as to_secret does.
TEST(Crypto, DerivesKeysByHmacSha256) {
  EXPECT_EQ(to_hex(to_bytes(derive_key(to_secret("Jefe"), "what do ya want for nothing?"))),
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
}

TEST_F(SecureChannelTest, ComparesVersionsFirst) {
  std::string hello = take_outgoing(parent);
  ++hello[6];
  child.feed(hello);
  EXPECT_THAT(error_of(child.next_frame()), HasSubstr("another version"));
}

TEST(Bootstrap, TheReplyIsFoundAfterLoginText) {
  const std::string bytes = std::string(100'000, '#') + "\nno newline" +
                            encode(BootstrapReply{4242, {"10.0.0.7", "fd00::7"}}) + "hello";
  ReplyScanner scanner;
  std::optional<BootstrapReply> reply;
  std::string_view rest = bytes;
  for (; !reply && !rest.empty(); rest.remove_prefix(1)) {
    reply = scanner.feed(rest.substr(0, 1)).value();
  }
  ASSERT_TRUE(reply);
  EXPECT_EQ(reply->port, 4242);
  EXPECT_THAT(reply->addresses, ElementsAre("10.0.0.7", "fd00::7"));
  EXPECT_EQ(rest, "hello");
}

TEST(Bootstrap, AReplyFromAnotherVersionIsRefused) {
  std::string bytes = encode(BootstrapReply{});
  bytes[bytes.find(version())] = '9';
  EXPECT_THAT(error_of(ReplyScanner().feed(bytes)), HasSubstr("Install the same version"));
}

TEST(Bootstrap, AddressesThatLeadBackToTheParentAreNotDialled) {
  const std::vector<std::string> own{"10.0.0.1", "172.17.0.1"};
  EXPECT_THAT(addresses_to_dial({1, {"172.17.0.1", "10.0.0.2"}}, own), ElementsAre("10.0.0.2"));
  EXPECT_THAT(addresses_to_dial({1, own}, own), ElementsAre("127.0.0.1"));
  EXPECT_THAT(addresses_to_dial({0, {"10.0.0.2"}}, own), IsEmpty());
}

}  // namespace
}  // namespace ramify::tree::net
