#include "tree/net/mux.h"

#include "test/support.h"
#include "tree/shape.h"

namespace ramify::tree::net {
namespace {

constexpr std::size_t block = std::size_t{64} * 1024;

class MuxTest : public testing::Test {
 protected:
  void send(Stream stream, std::string text, int times = 1) {
    const Bytes bytes(std::move(text));
    for (int i = 0; i < times; ++i) sender.send(stream, {bytes});
  }

  // Moves frames both ways until neither side has any.
  void transfer_all() {
    for (bool moved = true; moved;) {
      moved = false;
      for (const auto& [from, to] :
           {std::pair{&sender, &receiver}, std::pair{&receiver, &sender}}) {
        while (const auto frame = from->next_frame()) {
          moved = true;
          EXPECT_LE(frame->payload.size(), max_payload_size);
          if (auto delivery = to->receive(*frame).value()) arrived.push_back(std::move(*delivery));
        }
      }
    }
  }

  Mux sender;
  Mux receiver;
  std::vector<Delivery> arrived;
};

TEST_F(MuxTest, ALargeMessageArrivesWhole) {
  const std::string plan = noise(3'000'000);
  send(Stream::control, plan);
  transfer_all();
  ASSERT_EQ(arrived.size(), 1U);
  EXPECT_EQ(arrived[0].message.bytes.view(), plan);
}

TEST_F(MuxTest, AStreamStopsAtItsWindowAndResumesWhenMessagesAreDropped) {
  send(Stream::output, noise(block), 100);
  std::size_t total = 0;
  for (transfer_all(); !arrived.empty(); transfer_all()) {
    EXPECT_LE(arrived.size(), window_size / block);
    total += std::exchange(arrived, {}).size();
  }
  EXPECT_EQ(total, 100U);
}

TEST_F(MuxTest, EmptyMessagesAreBoundedToo) {
  send(Stream::output, "", 100'000);
  transfer_all();
  EXPECT_EQ(arrived.size(), window_size / cost_of(0));
}

TEST_F(MuxTest, AStalledStreamHoldsUpNoOther) {
  send(Stream::output, noise(block), 100);
  transfer_all();
  send(Stream::chunks, "chunk");
  transfer_all();
  EXPECT_EQ(arrived.back().message.bytes.view(), "chunk");
}

TEST_F(MuxTest, ControlOvertakesEvenAMessageUnderWay) {
  send(Stream::output, noise(3 * max_payload_size));
  EXPECT_FALSE(receiver.receive(*sender.next_frame()).value());
  send(Stream::control, "signal");
  transfer_all();
  ASSERT_EQ(arrived.size(), 2U);
  EXPECT_EQ(arrived[0].stream, Stream::control);
}

TEST_F(MuxTest, RefusesAPeerThatIgnoresItsWindow) {
  send(Stream::output, noise(block));
  const Frame frame = *sender.next_frame();
  for (std::size_t i = 0; i < window_size / block; ++i)
    arrived.push_back(*receiver.receive(frame).value());
  EXPECT_THAT(error_of(receiver.receive(frame)), HasSubstr("without credit"));
  EXPECT_THAT(error_of(receiver.receive({0xff, {}})), HasSubstr("unknown type"));
}

TEST(Shape, SubtreesCoverTheHostsEvenly) {
  EXPECT_THAT(divide({1, 8}, 2), ElementsAre(Range{1, 5}, Range{5, 8}));
  EXPECT_THAT(divide({4, 6}, 16), ElementsAre(Range{4, 5}, Range{5, 6}));
  EXPECT_THAT(divide({3, 3}, 2), IsEmpty());
}

}  // namespace
}  // namespace ramify::tree::net
