#include <csignal>

#include "base/text.h"
#include "launcher/cmd/timeline/model.h"
#include "launcher/eventlog/reader.h"
#include "test/support.h"

namespace ramify::cmd::timeline {
namespace {

using namespace std::chrono_literals;
using testing::EndsWith;
using testing::Not;

TimePoint ms(int count) { return TimePoint(1h) + Duration(count); }

// A file of events in the making.
struct TestLog {
  std::string text;
  eventlog::EventLog log{ms(0), std::chrono::sys_days(2026y / 1 / 2) + 3h + 4min + 5s,
                         [this](const std::string& line) { text += line; }};

  TestLog(const std::string& hosts, std::uint32_t count) {
    log.step_started(ms(0), {"7", "0", hosts, count, 2 * count, {"hello"}});
  }

  // Milliseconds for as many stages as the host reached.
  void host(std::string_view name, const std::vector<int>& times) {
    log.host_linked(ms(times.front()), name, std::nullopt, "tcp");
    for (std::size_t i = 1; i < times.size(); ++i) {
      log.host_reached(ms(times[i]), name, static_cast<eventlog::HostStage>(i));
    }
  }
};

Result<TimelineModel> model_of(std::string_view text) {
  eventlog::Reader reader("f");
  if (const Status fed = reader.feed(text); !fed) return fail(fed.error());
  return std::move(reader).finish().map(make_model);
}

std::string page_of(std::string_view text) {
  const auto model = model_of(text);
  return model ? draw_text(*model) : model.error().message;
}

std::string three_hosts() {
  TestLog file("n[1-3]", 3);
  file.host("n1", {40, 50, 60, 160, 330, 2000});
  file.host("n3", {120, 130, 150, 250, 340, 2100});
  file.host("n2", {50, 70, 80, 320, 335, 2055});
  file.log.step_ended(ms(2130), 0);
  return file.text;
}

TEST(Timeline, MarkersAreInOrderOfTime) {
  TestLog file("n1", 1);
  file.log.signal_sent(ms(251), SIGTERM);
  file.log.failure({.status = 139, .message = "crash", .rank = Rank{1}, .time = ms(250)}, "n1");
  EXPECT_EQ(model_of(file.text).value().markers.front().text, "crash");
}

TEST(EventLog, WritesEveryEventAsDocumented) {
  TestLog file("n[1-2]", 2);
  file.log.host_linked(ms(250), "n1", std::nullopt, "tcp");
  file.log.host_linked(ms(250), "n2", "n1", "pipe");
  file.log.tree_linked(ms(250));
  file.log.host_reached(ms(250), "n2", eventlog::HostStage::fence_entered);
  file.log.signal_received(ms(250), SIGINT);
  file.log.signal_sent(ms(250), SIGTERM);
  file.log.notice(ms(250), "a\n\"\xff");
  file.log.failure({.status = 139,
                    .message = "crash",
                    .reason = EndReason::signaled,
                    .rank = Rank{3},
                    .signal = SIGSEGV,
                    .detail = "died",
                    .time = ms(250)},
                   "n2");
  file.log.failure({.status = 124,
                    .message = "late",
                    .reason = EndReason::io_error,
                    .error = 5,
                    .time = ms(250)},
                   std::nullopt);
  file.log.usage(ms(250), {5'000'000'000, 3, "n2", 1500ms});
  file.log.step_ended(ms(250), 139);

  const auto line = [](std::string_view event, std::string_view fields) {
    return fmt::format(
        R"({{"version":1,"event":"{}","time":"2026-01-02T03:04:05.250000Z","elapsed":0.25{}}})",
        event, fields);
  };
  EXPECT_THAT(
      split(file.text, '\n'),
      ElementsAre(
          R"({"version":1,"event":"step_started","time":"2026-01-02T03:04:05.000000Z",)"
          R"("elapsed":0.0,"job":"7","step":"0","hosts":"n[1-2]","host_count":2,"ranks":4,)"
          R"("programs":["hello"]})",
          line("host_linked", R"(,"host":"n1","parent":null,"link":"tcp")"),
          line("host_linked", R"(,"host":"n2","parent":"n1","link":"pipe")"),
          line("tree_linked", ""), line("host_reached", R"(,"host":"n2","stage":"fence_entered")"),
          line("signal_received", R"(,"signal":"SIGINT")"),
          line("signal_sent", R"(,"signal":"SIGTERM")"),
          line("notice", ",\"message\":\"a\\n\\\"\ufffd\",\"cause\":null"),
          line("failure", R"(,"status":139,"message":"crash","rank":3,"host":"n2",)"
                          R"("cause":"signaled","signal":"SIGSEGV","errno":null,"detail":"died")"),
          line("failure", R"(,"status":124,"message":"late","rank":null,"host":null,)"
                          R"("cause":"io_error","signal":null,"errno":5,"detail":null)"),
          line("usage",
               R"(,"peak_bytes":5000000000,"peak_rank":3,"peak_host":"n2","cpu_seconds":1.5)"),
          line("step_ended", R"(,"status":139)"), ""));
}

TEST(Timeline, BlamesTheHostThatKeptTheOthersWaiting) {
  EXPECT_EQ(page_of(three_hosts()), R"(hello: 6 ranks on 3 hosts (job 7, step 0)
Launched in 340 ms. Ended with status 0 after 2.13 s.

Stage                Median  Slowest  # median  - slowest       Slowest hosts
starting agents     50.0 ms   120 ms  #####-------              n3, n2, n1
preparing           10.0 ms  20.0 ms  #-                        n2, n1, n3
spawning            10.0 ms  20.0 ms  #-                        n3, n1, n2
rank start-up        100 ms   240 ms  ##########--------------  n2, n1, n3
waiting for others  70.0 ms   160 ms  #######---------
first fence         15.0 ms  20.0 ms  ##                        n3, n2, n1
running              1.72 s   1.76 s  #######################>  n3, n2, n1
ending              30.0 ms  30.0 ms  ###
)");
}

TEST(Timeline, ProgramsWithoutMpiHaveNoFence) {
  TestLog file("n1", 1);
  file.host("n1", {24, 30, 32});
  file.log.host_reached(ms(40), "n1", eventlog::HostStage::ranks_ended);
  file.log.step_ended(ms(41), 0);
  EXPECT_EQ(page_of(file.text), R"(hello: 2 ranks on 1 host (job 7, step 0)
Launched in 32.0 ms. Ended with status 0 after 41.0 ms.

Stage                Median  Slowest  # median  - slowest       Slowest hosts
starting agents     24.0 ms  24.0 ms  ########################  n1
preparing            6.0 ms   6.0 ms  ######                    n1
spawning             2.0 ms   2.0 ms  ##                        n1
running              8.0 ms   8.0 ms  ########                  n1
ending               1.0 ms   1.0 ms  #
)");
}

TEST(Timeline, NamesTheHostsThatNeverGotThere) {
  TestLog file("n[1-6]", 6);
  file.host("n1", {10, 20, 30, 40});
  file.host("n2", {10, 20, 30});
  file.host("n4", {10});
  file.log.failure({.status = 124, .message = "time is up", .time = ms(4000)}, std::nullopt);
  file.log.signal_sent(ms(4000), SIGTERM);
  file.log.step_ended(ms(4100), 124);
  EXPECT_THAT(page_of(file.text), HasSubstr("The launch did not finish. Ended with status 124"));
  EXPECT_THAT(page_of(file.text), EndsWith(R"(

3 hosts never linked: n[3,5-6]
1 host never finished preparing: n4
1 host never entered the first fence: n2
1 host waited in the first fence for the others: n1

  4.00 s  failure: time is up
  4.00 s  the ranks were sent SIGTERM
)"));
}

TEST(Timeline, GivesTheCauseOfAFailureIfTheLogHasOne) {
  const auto page_with = [](std::string_view fields) {
    TestLog file("n1", 1);
    file.text +=
        fmt::format(
            R"({{"version":1,"event":"failure","elapsed":1,"status":137,"message":"gone","rank":null{}}})",
            fields) +
        '\n';
    file.log.step_ended(ms(1000), 137);
    return page_of(file.text);
  };
  EXPECT_THAT(page_with(R"(,"cause":"out_of_memory")"),
              HasSubstr("after 1.00 s. Cause: out_of_memory.\n"));
  EXPECT_THAT(page_with(""),
              testing::AllOf(HasSubstr("after 1.00 s.\n"), HasSubstr("failure: gone")));
  EXPECT_EQ(page_with(R"(,"cause":"other")"), page_with(""));
}

TEST(Timeline, StagesNotedOutOfOrderTakeNoTime) {
  TestLog file("n1", 1);
  file.host("n1", {10, 20, 31, 30, 40, 50});
  EXPECT_THAT(page_of(file.text), HasSubstr("rank start-up        0.0 ms   0.0 ms"));
}

TEST(Timeline, TenThousandHostsMakeAShortPage) {
  TestLog file("n[1-10000]", 10'000);
  for (int i = 1; i <= 10'000; i += 2) {
    file.host(fmt::format("n{}", i), {i});
    file.log.notice(ms(i), "slow");
    if (i == 5001)
      file.log.failure({.status = 1, .message = "the cause", .time = ms(i)}, std::nullopt);
  }
  const TimelineModel model = model_of(file.text).value();
  const std::string page = draw_text(model);
  EXPECT_THAT(page, HasSubstr("n9999, n9997, n9995\n"));
  EXPECT_THAT(page, HasSubstr("5000 hosts never linked: n[2,4,6,"));
  EXPECT_THAT(page, HasSubstr("failure: the cause"));
  EXPECT_THAT(page, HasSubstr("Not shown: 4988 of 5001 signals and notices."));
  EXPECT_LT(page.size(), 2000);
  EXPECT_THAT(draw_svg(model), HasSubstr("The 24 slowest of 10000 hosts"));
  EXPECT_LT(draw_svg(model).size(), 20'000);
}

TEST(Timeline, ForeignTextCannotSteerATerminalOrBreakTheSvg) {
  TestLog file("<a&b>", 1);
  file.host("<a&b>", {1});
  file.log.notice(ms(2), "x\x1b[2J\u009by\xef\xbf\xbfz");
  const TimelineModel model = model_of(file.text).value();
  EXPECT_THAT(draw_text(model), EndsWith("  x [2J y z\n"));
  EXPECT_THAT(draw_svg(model), HasSubstr(">&#60;a&#38;b&#62;</text>"));
  EXPECT_THAT(draw_svg(model), Not(HasSubstr("<a&")));
}

TEST(Timeline, TextIsCutBetweenCharacters) {
  EXPECT_EQ(shorten("éééé", 8), "éééé");
  EXPECT_EQ(shorten("éééé", 6), "é...");
}

TEST(EventReader, PiecesMayEndAnywhere) {
  eventlog::Reader reader("f");
  for (const char byte : three_hosts()) ASSERT_TRUE(reader.feed({&byte, 1}));
  EXPECT_EQ(draw_text(make_model(std::move(reader).finish().value())), page_of(three_hosts()));
}

TEST(EventReader, SkipsWhatEditorsAndLaterReleasesAdd) {
  const std::string plain = three_hosts();
  std::string text = "\xef\xbb\xbf\r\n";
  for (const std::string_view line : words(plain, "\n")) {
    text += fmt::format("{{\"new\":[{{}}],{}\r\n \r\n", line.substr(1));
  }
  text += R"({"version":1,"event":"new","elapsed":1,"host":5}
{"version":1,"event":"host_reached","elapsed":1,"host":"n1","stage":"new"})";
  EXPECT_EQ(page_of(text), page_of(plain));
}

TEST(EventReader, ALastLineMayBeCutOff) {
  const std::string whole = three_hosts();
  const std::string page = page_of(whole.substr(0, whole.size() - 9));
  EXPECT_THAT(page, HasSubstr("The events stop at 2.10 s, before the end."));
  EXPECT_THAT(page, EndsWith("\nLine 20 is cut off, and was skipped.\n"));
}

TEST(EventReader, ErrorsNameTheLineAndWhatToDo) {
  const std::string start = TestLog("n1", 1).text;
  const std::string advice = ". Give a file as 'ramify run --events' wrote it";
  for (const auto& [line, why] : std::vector<std::pair<std::string, std::string>>{
           {"{\"version\":1,", "the line is not a JSON object"},
           {"[1]", "the line is not a JSON object"},
           {std::string(1'000'000, '['), "the line is nested over 64 deep"},
           {"{}", "the field 'version' is missing"},
           {R"({"version":-1})", "the field 'version' is not a whole number from 0 to 4294967295"},
           {R"({"version":1,"event":"x","elapsed":1e300})",
            "the field 'elapsed' is not a number of seconds from 0 to 1e9"},
           {R"({"version":1,"event":"host_linked","elapsed":1,"host":1})",
            "the field 'host' is not a string"},
       }) {
    EXPECT_EQ(page_of(start + line + '\n'), fmt::format("f:2: {}{}", why, advice));
  }
  EXPECT_EQ(page_of(""), "f: no step starts in this file" + advice);
  EXPECT_EQ(page_of("hello"), "f:1: the line is not a JSON object" + advice);
  EXPECT_EQ(page_of(start + start),
            "f:2: a second step starts here. Give each step a file of its own");
  EXPECT_EQ(page_of(R"({"version":2})"),
            "f:1: these events have version 2, and this Ramify reads version 1. Use a newer one");
}

}  // namespace
}  // namespace ramify::cmd::timeline
