#include "launcher/client/task_indexes.h"

#include <gmock/gmock.h>

#include <map>
#include <random>
#include <set>
#include <string>

#include "launcher/cmd/cluster_command.h"
#include "launcher/controller/range_map.h"
#include "launcher/controller/submission.h"

namespace ramify::controller {
namespace {

using testing::ElementsAre;

// A list in the syntax of --array, and the indexes that it names.
std::pair<std::string, std::set<std::uint32_t>> random_index_list(std::mt19937& random) {
  std::string text;
  std::set<std::uint32_t> indexes;
  for (auto ranges = 1 + random() % 4; ranges > 0; --ranges) {
    const auto first = random() % 30;
    const auto last = first + random() % 20;
    const auto stride = 1 + random() % 4;
    text += fmt::format("{}{}-{}:{}", text.empty() ? "" : ",", first, last, stride);
    for (auto index = first; index <= last; index += stride)
      indexes.insert(static_cast<std::uint32_t>(index));
  }
  return {text, indexes};
}

TEST(TaskIndexes, AgreeWithPlainSets) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    const auto [text, all] = random_index_list(random);
    const auto [wanted_text, wanted] = random_index_list(random);
    const client::TaskIndexes indexes = parse_array(text)->indexes;
    std::vector<std::uint32_t> listed;
    for (client::IndexRange rest : indexes.ranges()) {
      while (rest.count > 0) listed.push_back(rest.take(1).first);
    }
    ASSERT_THAT(listed, testing::ElementsAreArray(all)) << text;
    ASSERT_EQ(parse_array(indexes.to_string())->indexes.to_string(), indexes.to_string());
    RangeSet<JobId> positions;
    for (std::uint32_t i = 0; i < listed.size(); ++i) {
      if (wanted.contains(listed[i])) positions.insert(JobId{i});
    }
    ASSERT_TRUE(std::ranges::equal(indexes.positions_of(parse_array(wanted_text)->indexes),
                                   positions.ranges()))
        << text << " and " << wanted_text;
  }
}

TEST(TaskIndexes, StayShortHoweverManyThereAre) {
  const std::map<std::string, std::string> texts{
      {"0-4000000", "0-4000000"},
      {"1-1000000,5", "1-1000000"},
      {"0-90:3", "0-90:3"},
      {"1-9:2", "1,3,5,7,9"},
      {"0-1999999:2,1-1999:2", "0-2000,2002-1999998:2"},
      {"4294967294-4294967295", "4294967294-4294967295"}};
  for (const auto& [text, shown] : texts) EXPECT_EQ(parse_array(text)->indexes.to_string(), shown);
  EXPECT_THAT(parse_array("0-4000001").error().message, testing::HasSubstr("at most 4000001"));
  EXPECT_THAT(parse_array("0-999999:2,0-999999:3").error().message, testing::HasSubstr("ranges"));
}

TEST(TaskIndexes, ALongListOfTasksStaysOneName) {
  JobSelection selection;
  cmd::name_jobs(selection, std::vector<std::string>{"3,17_[5-900000],18_[1-2]", "19_[1-5:2]"});
  EXPECT_THAT(selection.jobs(), ElementsAre("3", "17_[5-900000]", "18_1", "18_2", "19_[1-5:2]"));
}

TEST(RangeMap, FindsExactlyTheRangesThatOverlap) {
  std::mt19937 random(1);
  const auto any_range = [&] {
    const auto first = static_cast<std::uint32_t>(random() % 200);
    return Range{first, first + 1 + static_cast<std::uint32_t>(random() % (1U << (random() % 8)))};
  };
  RangeMap<int> map;
  std::set<std::pair<std::uint32_t, std::uint32_t>> keys;
  for (int round = 0; round < 200; ++round) {
    const Range key = any_range();
    map[key] = round;
    keys.emplace(key.first, key.end);
    const Range ids = any_range();
    auto expected = keys;
    std::erase_if(expected,
                  [&](auto each) { return each.second <= ids.first || ids.end <= each.first; });
    decltype(keys) found;
    map.for_each_overlapping(ids, [&](Range each, int) { found.emplace(each.first, each.end); });
    ASSERT_EQ(found, expected);
  }
}

}  // namespace
}  // namespace ramify::controller
