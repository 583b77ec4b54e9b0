#include "launcher/agent/line_splitter.h"
#include "launcher/step/line_merger.h"
#include "test/support.h"

namespace ramify::overlay {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;

// Three ranks' cutters, feeding one merger.
class Screen {
 public:
  explicit Screen(bool label = false)
      : merger_({.output_label = label ? std::optional(spec::Label()) : std::nullopt},
                [](Rank rank) { return spec::LineOrigin{rank}; }) {}

  void write(int rank, std::string_view bytes) { cutters_[rank].feed(bytes, emit_); }
  void close(int rank) { cutters_[rank].finish(emit_); }
  void say(std::string_view line) {
    merger_.add({step::LineMerger::own_messages, overlay::OutputFragment::Form::lines, line}, now_);
  }

  void prompt(int rank, std::string_view bytes) {
    write(rank, bytes);
    cutters_[rank].pause(emit_);
  }

  // What appears within `time`.
  std::string after(Duration time) {
    merger_.tick(now_ += time);
    return std::exchange(merger_.output(), {});
  }

 private:
  step::LineMerger merger_;
  TimePoint now_{1h};
  std::array<agent::LineSplitter, 3> cutters_{
      {{Rank{0}, false}, {Rank{1}, false}, {Rank{2}, false}}};
  agent::LineSplitter::Emit emit_ = [this](const Bytes& piece) {
    merger_.add(*OutputFragment::decode(piece.view()), now_);
  };
};

TEST(Lines, AreLabelledAndKeptWhole) {
  Screen screen(true);
  screen.write(0, "one\n\nha");
  screen.write(1, "two\n");
  screen.write(0, "lf\n");
  EXPECT_EQ(screen.after(0ms), "0: one\n0: \n1: two\n0: half\n");
}

TEST(Lines, OfOneMebibyteAreKeptWhole) {
  Screen screen;
  const std::string part(max_line_size / 16, 'x');
  for (int i = 0; i < 16; ++i) screen.write(0, part);
  screen.write(1, "short\n");
  screen.write(0, "\n");
  EXPECT_TRUE(screen.after(0ms) == "short\n" + std::string(max_line_size, 'x') + '\n');
}

TEST(Lines, PastTheLimitPassInPiecesAndSpoilNoOtherLine) {
  Screen screen;
  const std::string line(max_line_size + 1, 'x');
  screen.write(0, line);
  screen.write(2, line);
  screen.write(1, "short\n");
  screen.write(0, "y\n");
  EXPECT_TRUE(screen.after(0ms) == line + line + "\nshort\ny\n");
}

TEST(Lines, APromptAppearsAndOthersWaitForItsEnd) {
  Screen screen;
  screen.prompt(0, "name? ");
  EXPECT_EQ(screen.after(0ms), "name? ");
  screen.write(1, "noise\n");
  screen.prompt(2, "age? ");
  EXPECT_EQ(screen.after(1900ms), "");
  screen.write(0, "ada\n");
  EXPECT_EQ(screen.after(50ms), "ada\nnoise\nage? ");
}

TEST(Lines, APromptThatNeverEndsDoesNotSilenceTheOthers) {
  Screen screen(true);
  screen.prompt(0, "name? ");
  EXPECT_EQ(screen.after(1min), "0: name? ");
  screen.write(1, "noise\n");
  EXPECT_EQ(screen.after(2s), "\n1: noise\n");
  screen.write(0, "ada\n");
  EXPECT_EQ(screen.after(0ms), "0: ada\n");
}

TEST(Lines, HeldOutputIsBounded) {
  Screen screen;
  screen.prompt(0, "name? ");
  for (int i = 0; i < 9; ++i) screen.write(1, std::string(max_line_size - 1, 'x') + '\n');
  EXPECT_EQ(screen.after(0ms).size(), 7 + 9 * max_line_size);
}

TEST(Lines, APauseAmidOtherOutputHoldsUpNobody) {
  Screen screen;
  screen.write(1, "a\n");
  screen.prompt(0, "slow ");
  screen.write(1, "b\n");
  screen.write(0, "line\n");
  EXPECT_EQ(screen.after(0ms), "a\nb\nslow line\n");
}

TEST(Lines, TheEndOfAFullStdioBufferIsNoPrompt) {
  Screen screen;
  screen.prompt(0, std::string(4090, 'x') + "\nhalf ");
  EXPECT_EQ(screen.after(1h).size(), 4091U);
}

TEST(Lines, AnUnfinishedLastLineIsEndedOnlyIfAnotherFollows) {
  Screen screen;
  for (const int rank : {0, 1}) {
    screen.write(rank, "end");
    screen.close(rank);
  }
  EXPECT_EQ(screen.after(0ms), "end\nend");
  screen.say("ramify: why\n");
  EXPECT_EQ(screen.after(0ms), "\nramify: why\n");
}

TEST(Lines, BinaryDataGainsNoByte) {
  Screen screen;
  for (const int rank : {0, 1}) {
    screen.write(rank, "a\n\0b"s);
    screen.close(rank);
  }
  EXPECT_EQ(screen.after(0ms), "a\n\0ba\n\0b"s);
}

TEST(Lines, ARawNumberIsBinaryToo) {
  Screen screen;
  for (const int rank : {0, 1}) {
    screen.write(rank, "\x18-DT\xfb!\t@");
    screen.close(rank);
  }
  EXPECT_EQ(screen.after(0ms).size(), 16U);
}

TEST(Lines, TextAfterBinaryDataIsTextAgain) {
  Screen screen;
  screen.write(0, "\0\n"s);
  screen.write(0, "a\nend");
  screen.close(0);
  screen.write(1, "b\n");
  EXPECT_EQ(screen.after(0ms), "\0\na\nend\nb\n"s);
}

}  // namespace
}  // namespace ramify::overlay
